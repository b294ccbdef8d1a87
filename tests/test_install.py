"""Tsuba works when it is installed, away from its checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.workspaces import contents, tsuba

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def sources(tmp_path):
    copy = tmp_path / "sources"
    for name in ("tsuba", "workspace-template"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (ROOT / "pyproject.toml", ROOT / ".gitignore", *ROOT.glob("README.md"), *ROOT.glob("LICENSE*")):
        shutil.copy(path, copy)
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_and_build(tmp_path, sources, origin):
    if origin == "wheel":
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, sources)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=Tsuba", "-c", "user.email=tsuba@example.invalid"]
        for arguments in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "All"]):
            run("git", *arguments, cwd=sources)
        requirement = f"git+{sources.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=sources).strip()}"
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, requirement)
    installed = {"env": {**os.environ, "PYTHONPATH": str(site)}, "cwd": tmp_path}
    assert run(sys.executable, "-c", "import tsuba; print(tsuba.__file__)", **installed).startswith(str(site))

    tsuba("init", "work", **installed)
    written = {name for name in contents(tmp_path / "work") if not name.startswith(".tsuba/")}
    assert written == set(contents(sources / "workspace-template"))
    assert (tmp_path / "work/.tsuba/modules/gpu/host.d.ts").is_file()
    pinned = str(requirement).replace("file:///", "file://localhost/")
    assert (f"\ntsuba @ {pinned}\n" in (tmp_path / "work/requirements.txt").read_text()) == (origin == "git")
    tsuba("build", "work", **installed)
    assert len(list((tmp_path / "work").rglob("*.cubin"))) >= 6
    assert "## Fix" in tsuba("explain", "config", **installed).stdout


def test_advice_installs_what_the_extras_list():
    """Tsuba is not on PyPI, and one who has a wheel has no clone, so a message names the dependency itself."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    code = "".join(path.read_text() for path in (ROOT / "tsuba").rglob("*.py"))
    advice = re.findall(r"`\[(\w+)\]` extra: `pip install '(.*?)'`", code)
    assert set(advice) == {(name, "' '".join(extras[name])) for name in ("cuda12", "lsp", "torch", "webgpu")}
    assert not re.search(r"pip install \W?tsuba", code)
