"""How hosts reach the library, and that it builds for each generation."""

import math

import numpy as np
import pytest

import tsuba
from tests.modules.kernels import running
from tests.modules.support import install, needs_node
from tests.workspaces import contents, write_workspace
from tests.workspaces import tsuba as command
from tsuba import library
from tsuba.build import passes
from tsuba.build.passes import check_unit
from tsuba.build.unit import Unit
from tsuba.diagnostics import Report
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import walk
from tsuba.limits import deep_recursion
from tsuba.resolve import Program
from tsuba.target import Target
from tsuba.workspace import SHIPPED


def test_load_compiles_only_what_is_used_and_only_once(monkeypatch):
    before, compiled, compile_units = contents(SHIPPED / "kernels"), [], library.compile_units

    def counting(*arguments):
        outputs = compile_units(*arguments)
        compiled.extend(kernel["name"] for kernel in outputs[0].manifest["kernels"])
        return outputs

    monkeypatch.setattr(library, "compile_units", counting)
    for _ in range(2):
        kernels, x = tsuba.load("@tsuba/kernels", device="cpu", sm=86), np.zeros(5, np.int32)
        assert "softmax_f32" in kernels and kernels["fill_i32"] is kernels.fill.i32
        kernels.fill.i32.launch(x, -3)
        assert x.tolist() == [-3] * 5
    assert compiled == ["fill_i32"] and contents(SHIPPED / "kernels") == before


def test_a_kernel_runs_only_the_factories_of_its_own_file(monkeypatch):
    kernels, made, check = tsuba.load("@tsuba/kernels", device="cpu", sm=86), [], passes.check_unit

    def watching(*arguments):
        made.extend((checked := check(*arguments)).names)
        return checked

    monkeypatch.setattr(passes, "check_unit", watching)
    kernels.fill.u32.launch(x := np.zeros(2, np.uint32), 3)
    assert x.tolist() == [3, 3] and {name.partition("_")[0] for name in made} == {"fill"}


@pytest.mark.parametrize(
    ("imports", "is_whole"),
    [
        ('import { fill } from "INDEX"; export { type Run } from "INDEX";', False),
        ('import { fill } from "INDEX"; import * as all from "INDEX";', True),
        ('import { fill } from "INDEX"; await import("INDEX");', True),
        ('import { fill, sotr } from "INDEX";', True),
    ],
)
def test_a_program_loads_only_the_parts_that_it_names(imports, is_whole):
    program = Program(None, report := Report())
    program.load_text(imports.replace("INDEX", "@tsuba/kernels/index.js"), "main.ts", is_all=True)
    files = {module.source.name.removeprefix("@tsuba/kernels/src/") for module in program.modules}
    assert "fill.ts" in files and ("sort.ts" in files) == is_whole
    assert [found.help for found in report] == ["did you mean `sort`?"] * ("sotr" in imports)


@pytest.mark.parametrize(("path", "sm"), [("@tsuba/kernel", None), ("@tsuba/kernels", "ninety"), (".", 90)])
def test_wrong_names_are_refused(path, sm):
    with pytest.raises(tsuba.TsubaError) as raised:
        tsuba.load(path, device="cpu", sm=sm)
    assert raised.value.code == "config"


def test_instances_of_a_package_build_for_cuda_and_stay_in_registers(tmp_path):
    source = """
        import type { bf16, f32 } from "@tsuba/gpu/types.js";
        import * as library from "@tsuba/kernels/index.js";
        export const norm = library.makeRmsNorm<bf16>("norm", { items: 8, minBlocks: 4 });
        export const scan = library.makeScan<f32>("scan", library.greater, -Infinity, { items: 8 });
    """
    package = write_workspace(tmp_path, files={"src/main.ts": source}, sm=[75, 120])
    assert "warning" not in command("build", package).stderr
    assert "app_launch_scan" in (package / "generated/app.h").read_text("utf-8")


@needs_node
def test_host_program_needs_no_grid_and_need_not_name_a_kernel(tmp_path):
    install(tmp_path, "koffi", "esbuild")
    source = """
        import { toGpu } from "@tsuba/gpu/host.js";
        import { makeFill, sum, tiledMatmul } from "@tsuba/kernels/index.js";
        const [a, c] = [toGpu(Float32Array.of(1, 2, 3, 4)), toGpu(new Float32Array(4))];
        tiledMatmul.launch({}, a.reshape(2, 2), a.reshape(2, 2), c.reshape(2, 2));
        console.log(String(c.toHost()));
        try {
          tiledMatmul.launch({}, a.reshape(1, 4), a.reshape(2, 2), c.reshape(2, 2));
        } catch (error) {
          console.log((error as Error).message);
        }
        console.log(String(sum(a.reshape(2, 2)).toHost()));

        process.chdir("/");
        process.env.PATH = "";
        const { fill } = await import(["@tsuba/kernels", "fill.js"].join("/")), x = toGpu(new Int32Array(2));
        fill.i32.launch({}, x, 7);
        console.log(String(x.toHost()));
    """
    # The whole library would take longer than the command is given, so `fill` is compiled when it is needed.
    package = write_workspace(tmp_path, files={"src/main.ts": source})
    assert command("run", package, "--device", "cpu").stdout.splitlines() == [
        "7,10,15,22",
        "Kernel `tiled_matmul` expects `a.shape[1] === b.shape[0]`, and got a.shape[1] = 4, b.shape[0] = 2.",
        "3,7",
        "7,7",
    ]


def test_portable_forms_keep_to_what_webgpu_has():
    names = {"sum_f32", "softmax_f32_portable", "transpose_f32", "histogram_u32", "tiled_matmul", "fill_u32"}
    names |= {"two_pass_scan_f32_first", "two_pass_scan_f32_second"}
    target = Target("cpu", 0)

    def load(program):
        program.load_text('import "@tsuba/kernels";', "main.ts")
        return program.modules

    with deep_recursion():
        checked = check_unit(Unit("app", None, load, lambda *_: names), [target])
        kernels = [kernel.variants[target] for kernel in checked.kernels]
    assert {kernel.name for kernel in kernels} == names
    for kernel in kernels:
        used = {getattr(node, "op", "") for node in (*walk.statements(kernel.body), *walk.all_expressions(kernel.body))}
        # WebGPU has shuffles that the whole block reaches, as all those of tiles are.
        assert {op for op in used if op in INTRINSICS and INTRINSICS[op].effect == "warp"} <= {"shflXor"}, kernel.name
        assert "atomicLoad" not in used, kernel.name
        assert math.prod(kernel.block) <= 256 and sum(array.layout.size for array in kernel.shared) <= 16 * 1024


def test_outputs_may_not_share_memory():
    kernels, x, memory = running.library("cpu"), np.ones((2, 4), np.float32), np.zeros(16, np.int32)
    experts, floats = memory[:8].reshape(2, 4), memory.view(np.float32).reshape(4, 4)
    for kernel, arguments in [
        (kernels.moeTopK.f32, (x, experts, floats[1:3])),
        (kernels.rmsNormBackward.f32, (x, x[0], x, floats[:2], floats[:2], 1e-5)),
        (kernels.scan.f32, (x[0], floats[1], memory.view(np.uint64))),
    ]:
        with pytest.raises(tsuba.TsubaError, match="is an output, and overlaps") as raised:
            kernel.launch(*arguments)
        assert raised.value.code == "aliasing" and not memory.any()
    kernels.moeTopK.f32.launch(x, experts, floats[2:])
    assert experts.tolist() == [[0, 1, 2, 3]] * 2 and (floats[2:] == 0.25).all()
