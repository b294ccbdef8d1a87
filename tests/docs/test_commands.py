"""The manual's shell commands, its configuration files, and the output that it shows."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from benchmarks.suites._cuda import cuda_include
from tests.docs.pages import HERE, ROOT, block, stated
from tests.docs.support import shell, template
from tests.launch.fixture import fake_driver
from tests.modules.support import needs_node, needs_tsc, passed
from tests.workspaces import NVRTC, contents, tsuba

AMPLIFY = """\
import type { f32, global_ptr } from "@tsuba/gpu/types.js";
import { kernel, threadIdxX } from "@tsuba/gpu/lang.js";

const gain = 2;

function amplify(x: f32): f32 {
  return x * gian;
}

export const louder = kernel({ name: "louder", block: 32 }, (x: global_ptr<f32>) => {
  const i = threadIdxX();
  x[i] = 1 + amplify(x[i]);
});
"""


def listed(tree):
    """The paths in a drawing of a folder, from inside it."""
    paths, folders = [], []
    for line in tree.splitlines()[1:]:
        depth = (len(line) - len(line.lstrip())) // 2 - 1
        names = re.match(r" *((?:\S+, )*\S+)", line)[1].split(", ")
        paths += ["".join(folders[:depth]) + name for name in names]
        folders[depth:] = names[:1]
    return paths


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """The workspace that the README makes."""
    root = tmp_path_factory.mktemp("readme")
    assert "Built hello" in shell(block("README.md#from-python sh"), root)
    return root / "work"


def test_the_folders_are_as_drawn(work):
    assert [path for path in listed(block("workspace.md#the-workspace text")) if not (work / path).exists()] == []
    drawing, written = block("commands.md#the-generated-folder text"), contents(work / "packages/hello/generated")
    drawn = {*listed(drawing), *re.findall(r"tsuba\.mjs|tsuba\.d\.ts|package\.json", drawing)}
    assert drawn == {path for path in written if "/" not in path or path.startswith("sm_80/add.")}


@pytest.mark.parametrize("driver", ["fake", pytest.param("real", marks=pytest.mark.gpu)])
def test_c(work, driver, tmp_path):
    if not shutil.which("cc") or not cuda_include():
        pytest.skip("needs a C compiler, and cuda.h")
    (tmp_path / "packages").symlink_to(work / "packages")
    asks, unload = block("c.md#when-a-kernel-stops c"), "  hello_unload("
    (tmp_path / "main.c").write_text(block("c.md#c-and-c c").replace(unload, asks + unload))
    command = block("c.md#c-and-c sh").strip().replace("/usr/local/cuda/include", str(cuda_include()))
    command, env = command.replace("-lcuda", "-l:libcuda.so.1") + " -std=c99 -Wall -Werror", os.environ
    if driver == "fake":
        command, env = f"{command} -L. {HERE}/scaling_driver.c", fake_driver(tmp_path)
    assert shell(f"{command}\n./a.out", tmp_path, env=env).splitlines() == stated(block("c.md#c-and-c c"))


@needs_node
@needs_tsc
def test_host_programs(tmp_path):
    output = shell(block("host.md#host-programs-in-typescript sh"), tmp_path)
    assert "adds up to 1001000" in output and passed(output) == 9


@needs_node
def test_examples(tmp_path):
    leave_out = shutil.ignore_patterns("node_modules", "generated")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=leave_out)
    assert passed(shell(block("examples/README.md#examples sh"), tmp_path)) > 0
    assert (tmp_path / "spheres.png").read_bytes().startswith(b"\x89PNG")


def test_a_diagnostic_looks_as_shown(tmp_path):
    template(tmp_path, {"main.ts": AMPLIFY})
    assert tsuba("check", cwd=tmp_path, status=1).stderr.startswith(block("commands.md#diagnostics text"))


def test_a_proof_looks_as_shown(tmp_path):
    template(tmp_path, {"main.ts": block("commands.md#what-is-proved ts")})
    assert tsuba("prove", "--filter", "gather", cwd=tmp_path).stdout == block("commands.md#what-is-proved text")


def test_configuration(tmp_path):
    package = template(tmp_path)
    workspace = block("workspace.md#tsubaworkspacejson jsonc")
    (tmp_path / "tsuba.workspace.json").write_text(workspace.replace("13.0.88", NVRTC))
    (package / "tsuba.json").write_text(block("workspace.md#tsubajson jsonc"))
    assert json.loads(tsuba("build", "--format", "json", cwd=tmp_path).stdout) == []
    assert sorted(path.name for path in package.glob("generated/sm_*")) == ["sm_80", "sm_90a"]
    schemas = Path(shell(block("workspace.md#tsubajson sh"), tmp_path).strip())
    assert sorted(os.listdir(schemas)) == ["package.schema.json", "workspace.schema.json"]
