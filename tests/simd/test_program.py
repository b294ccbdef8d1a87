"""SIMD functions as a host program calls them."""

import json
from pathlib import Path

import pytest

from tests.docs.pages import block, stated
from tests.modules.support import ROOT, install, needs_node, needs_tsc, passed, tsc
from tests.workspaces import tsuba, write_workspace

pytestmark = needs_node

SOURCES = {f"src/{path.name}": path.read_text("utf-8") for path in (Path(__file__).parent / "program").iterdir()}
MANUAL = [block("simd.md#simd-on-the-host ts"), block("simd.md#operations ts")]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("simd")
    install(root)
    return write_workspace(root, files={**SOURCES, "src/main.ts": "\n".join(MANUAL)})


def test_calls(package):
    done = tsuba("test", package, "--device", "cpu")
    assert passed(done.stdout + done.stderr) == SOURCES["src/calls.test.ts"].count("\ntest(")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_manual_runs_whatever_the_device(package, device):
    printed = stated("\n".join(MANUAL))
    assert printed and tsuba("run", package, "--device", device).stdout.splitlines() == printed


def test_a_wrong_level_is_an_error(package):
    assert "error[config]" in tsuba("run", package, "--device", "cpu", status=1, env={"TSUBA_SIMD": "neon"}).stderr


@needs_tsc
def test_tsc_accepts_them(package):
    options = {"paths": {"@tsuba/*": [f"{ROOT}/tsuba/modules/*"]}}
    config = {"extends": str(ROOT / "tsconfig.json"), "compilerOptions": options, "include": ["src"]}
    (package / "tsconfig.json").write_text(json.dumps(config))
    assert tsc(cwd=package).stdout == ""
