"""The runtime's own tests, which are TypeScript: as a plain program, and checked by `tsuba test`."""

from pathlib import Path

import pytest

from tests.modules.support import copy_workspace, needs_node, needs_tsc, passed, tsc
from tests.sources import DEVICES
from tests.workspaces import tsuba

pytestmark = needs_node


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return copy_workspace(Path(__file__).parent / "programs", tmp_path_factory.mktemp("programs") / "work")


@pytest.mark.parametrize("device", DEVICES)
def test_plain(workspace, device):
    assert passed(tsuba("run", workspace, "--device", device).stdout) >= 25


@pytest.mark.parametrize("device", DEVICES)
def test_checked(workspace, device):
    assert passed(tsuba("test", workspace, "--device", device).stdout) >= 25


@needs_tsc
def test_declarations_accept_them(workspace):
    tsuba("build", workspace)
    assert tsc("--skipLibCheck", "false", cwd=workspace).stdout == ""
