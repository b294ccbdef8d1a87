"""The private environment, with a wheel of the test's own as the only package that there is."""

import os
import signal
import subprocess
import sys
import zipfile

import pytest

from tests.docs.pages import ROOT

PROGRAM = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from pathlib import Path
from tsuba.diagnostics import CompileError
from tsuba.toolchain import environment
environment.COMPILER = ("sample",)
try:
    environment.activate(Path("pins.txt").absolute())
except CompileError as error:
    sys.exit(f"{{error.diagnostic.code}}: {{error}}")
import sample
print(sample.VERSION)
"""


@pytest.fixture
def start(tmp_path):
    folder = tmp_path / "a folder"
    (folder / "bin").mkdir(parents=True)
    for version in ("1.0", "2.0"):
        with zipfile.ZipFile(tmp_path / f"sample-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("sample.py", f"VERSION = {version!r}")
            information = f"sample-{version}.dist-info"
            wheel.writestr(f"{information}/METADATA", f"Metadata-Version: 2.1\nName: sample\nVersion: {version}\n")
            wheel.writestr(f"{information}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{information}/RECORD", "")
    (folder / "pins.txt").write_text("sample==1.0\n")
    env = {"PATH": str(folder / "bin"), "TSUBA_CACHE_DIR": str(folder / "cache")}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_USER": "1"}

    def started():
        command = [sys.executable, "-I", "-S", "-c", PROGRAM]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **streams)

    started.folder = folder
    return started


def test_after_an_interruption_two_that_start_together_fetch_once(start):
    # An installer that has written half of a package when it is killed.
    uv = start.folder / "bin/uv"
    uv.write_text(
        "#!/bin/sh\n/bin/mkdir packages; echo 'half (' > packages/sample.py; echo busy >&2; exec /bin/sleep 60\n"
    )
    uv.chmod(0o755)
    first = start()
    assert "busy\n" in first.stderr
    others = [start(), start()]
    assert all("waiting for another process" in other.stderr.readline() for other in others)
    uv.unlink()
    os.killpg(first.pid, signal.SIGKILL)
    first.communicate()
    printed, progress = zip(*(other.communicate() for other in others), strict=True)
    assert printed == ("1.0\n", "1.0\n")
    assert "".join(progress).count("tsuba: fetching") == 1
    assert sorted(path.suffix for path in (start.folder / "cache/environments").iterdir()) == ["", ".lock"]
    assert start().communicate() == ("1.0\n", "")


def test_a_failure_leaves_nothing(start):
    (start.folder / "pins.txt").write_text("sample==3.0\n")
    assert start().communicate()[1].endswith("toolchain: the compiler's Python packages could not be fetched\n")
    assert [path.suffix for path in (start.folder / "cache/environments").iterdir()] == [".lock"]


def test_a_cache_that_cannot_be_written(start):
    (start.folder / "cache").write_text("")
    assert start().communicate()[1].startswith("output: cannot write the compiler's Python packages")
