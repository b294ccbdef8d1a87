"""A tensor map takes a plain tensor from Node and from C."""

import subprocess
from pathlib import Path

import pytest

from tests.modules.support import copy_workspace, needs_node, needs_tsc, tsc
from tests.modules.test_glue import COMPILERS, compile_c
from tests.sources import DEVICES
from tests.workspaces import tsuba


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = copy_workspace(Path(__file__).parent / "hosts", tmp_path_factory.mktemp("maps") / "work")
    tsuba("build", root)
    return root


@needs_node
@pytest.mark.parametrize("device", DEVICES)
def test_node(workspace, device):
    assert tsuba("run", workspace, "--device", device).stdout == "copied\n"


@needs_node
@needs_tsc
def test_declarations_accept_it(workspace):
    assert tsc("--skipLibCheck", "false", cwd=workspace).stdout == ""


@pytest.mark.parametrize("command", COMPILERS, ids=["c", "c++"])
def test_header_compiles(workspace, command):
    compile_c(command, workspace / "program.c", "-fsyntax-only")


@pytest.mark.gpu
def test_header_launches(workspace, tmp_path):
    compile_c(COMPILERS[0], workspace / "program.c", "-o", tmp_path / "program", "-l:libcuda.so.1")
    assert subprocess.run([tmp_path / "program"], capture_output=True).stdout == b"8 19\n"
