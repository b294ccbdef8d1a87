"""The examples' own tests and programs. `training` and `fractal` run with the tests of tensors and of WebGPU."""

import re
import shutil

import pytest

from tests.modules.support import ROOT, install, needs_node, needs_tsc, passed, tsc
from tests.sources import DEVICES
from tests.workspaces import tsuba

pytestmark = needs_node

EXAMPLES = ROOT / "examples"
PACKAGES = sorted(path.parent.name for path in EXAMPLES.glob("packages/*/tsuba.json"))

# A program's arguments, and a pattern for what it prints.
PROGRAMS = {
    "vector-add": ([], "11 22 33\n"),
    "matmul": ([], "58 64\n139 154\n"),
    "reduction": ([], "terms from 1 down to 1e-10 give π ≈ 3.1416\n"),
    "stencil": ([], "wrote edges.png\n"),
    "sort": ([], "1 1 3 4 5\n2 3 5 6 9\nquartiles of a sine: -0.71 -?0.00 0.71\n"),
    "ray-tracer": (["small.png", 32, 18], "wrote small.png\n"),
    "n-body": ([], r"(.*\n){3}after 4/4 of a year the first planet is at 1.00, -?0.0\d\n"),
    "moe": ([], r"512 tokens made 1024 choices, by expert:( \d+){8}\n"),
}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    root = tmp_path_factory.mktemp("examples") / "examples"
    shutil.copytree(EXAMPLES, root, ignore=shutil.ignore_patterns("node_modules", "generated"))
    install(root)
    return root / "packages"


def test_the_table_has_every_package():
    assert (
        sorted(re.findall(r"^\| \[(.+?)\]\(packages/", (EXAMPLES / "README.md").read_text("utf-8"), re.M)) == PACKAGES
    )


@needs_tsc
def test_tsc_accepts_them():
    assert tsc(cwd=EXAMPLES).stdout == ""


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_own_tests_pass(packages, name, device):
    assert passed(tsuba("test", packages / name, "--device", device).stdout) > 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_runs(packages, name, device, tmp_path):
    arguments, pattern = PROGRAMS[name]
    output = tsuba("run", packages / name, "--device", device, "--", *arguments, cwd=tmp_path).stdout
    assert re.fullmatch(pattern, output), output
    if output.startswith("wrote"):
        assert (tmp_path / output.split()[1]).read_bytes().startswith(b"\x89PNG")
