"""Routines under `tsuba run`, in the glue for Node and browsers, and as tsc sees them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.modules.support import ROOT, install, needs_node, needs_tsc, node, passed, tsc
from tests.sources import DEVICES
from tests.workspaces import tsuba, write_workspace

HERE = Path(__file__).parent
pytestmark = needs_node


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("routines")
    names = {"main.ts": "program.ts", "routines.ts": "routines.ts", "facts.ts": "facts.ts"}
    package = write_workspace(root, files={f"src/{to}": (HERE / name).read_text() for to, name in names.items()}, sm=90)
    for name in ("package.json", "tsconfig.json"):
        shutil.copy(ROOT / "workspace-template" / name, root)
    install(root)
    return package


@pytest.mark.parametrize("device", DEVICES)
def test_a_program(package, device):
    assert passed(tsuba("run", package, "--device", device).stdout) == 11


def test_prove_takes_a_routine_for_its_kernels(package):
    proved = json.loads(tsuba("prove", package, "--filter", "turn_and", "--format", "json").stdout)
    assert [found["kernel"] for found in proved] == ["scale_rows", "total_f32_rows"]


def test_the_glue(package):
    table = [line.split() for line in tsuba("build", package, "--device", "cpu").stdout.splitlines()]
    assert ["turn_and_total", "sm_90", "2", "1"] in table
    script = """
        const { load, toGpu } = await import("./generated/app.js"), { total, scale } = load({ device: "cpu" });
        const x = toGpu(new Float32Array(800).fill(2));
        console.log(total(scale(x, 3)).toHost()[0], total.f32(x).toHost()[0], total.i32.typeOf("out"));
    """
    assert node("--input-type=module", "-e", script, cwd=package).stdout == "4800 1600 i32\n"


@needs_tsc
def test_types(package):
    tsuba("build", package, "--device", "cpu")
    root = package.parents[1]
    shutil.copy(HERE / "typed.ts", package)
    files = ["packages/app/src/main.ts", "packages/app/typed.ts"]
    (root / "typed.json").write_text(json.dumps({"extends": "./tsconfig.json", "include": files}))
    assert tsc("-p", "typed.json", cwd=root).stdout == ""
