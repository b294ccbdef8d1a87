"""`NAME.webgpu.js`, its declarations, and the example page."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tsuba
from tests.modules.support import ROOT, needs_node, needs_tsc, node, tsc
from tests.sources import IMPORTS
from tests.workspaces import tsuba as command
from tests.workspaces import write_package, write_workspace

SCRIPT = Path(__file__).parent / "module.js"
KERNELS = """
export const scale = kernel(
  { name: "scale", block: 2, grid: (_x, _y, _by, n) => n / 2, expects: (_x, _y, _by, n) => n % 2 === 0 },
  (x: global_ptr<f32>, y: global_ptr<f32>, by: f32, n: u32) => {
    const i = blockIdxX() * 2 + threadIdxX();
    if (i < n) y[i] = x[i] * by;
  },
);
interface Body { id: u8; at: [f32, f32] }
interface How { by: [f32, f32]; renumber: bool }
export const move = kernel({ name: "move", block: 1 }, (bodies: global_ptr<Body>, how: How) => {
  for (const axis of unroll(2)) bodies[blockIdxX()].at[axis] += how.by[axis];
  if (how.renumber) bodies[blockIdxX()].id += 100;
});
export const pick = kernel({ name: "pick" }, (out: global_ptr<f32>, v: view<f32, 2>, more: const_ptr<f32> | null) => {
  if (threadIdxX() + threadIdxY() === 0) out[0] = v.get(1, 2) + (more ? 100 * more[0] : 0) + 1000 * blockDimX();
});
export const lookup = kernel({ name: "lookup", block: 2 }, (ids: const_ptr<u32>, out: global_ptr<f32>) => {
  out[ids[threadIdxX()]] += 1;
});
export const nested = { all: [scale] };
"""
ODD = 'export const odd = kernel({ name: "</script>\'\\"\\u2028", block: 1 }, (): void => {});'
TYPED = """
import { load, requestGpu, type DeviceBuffer } from "./packages/app/generated/app.webgpu.js";
import { load as loadOther } from "./packages/other/generated/other.webgpu.js";
const gpu = await requestGpu(), { scale, move, pick, nested } = load(gpu);
using x = gpu.toGpu(new Float32Array(4));
const y: DeviceBuffer<"f32"> = gpu.alloc(4, "f32");
nested.all[0].launch({}, x, y, 2, 4);
const copy: Float32Array = await gpu.region(async (own) => own.toGpu([1], "f32").toHost());
const bodies = gpu.toGpu([{ id: 1, at: copy }], move.typeOf("bodies"));
move.launch({ grid: [1, 1] }, bodies, { by: [1, 2], renumber: true });
export const id: number = (await bodies.toHost())[0].id;
pick.launch({ grid: 1, block: 1 }, x, { data: y, shape: [2, 2] }, null);
declare global {
  interface GPUBuffer { readonly size: number }
  var GPUBuffer: { prototype: GPUBuffer };
}
export const size: number = gpu.batch(() => gpu.wrap(y.native, "u8").native.size);
const { total } = loadOther(gpu), integers = gpu.toGpu(new Int32Array(4));
export const sums: [Float32Array, Int32Array] = [await total(x).toHost(), await total(integers).toHost()];
total.i32.launch({}, integers, integers);
// @ts-expect-error
total.launch({}, x, integers);
// @ts-expect-error
scale.launch({}, gpu.toGpu(new Int32Array(4)), y, 2, 4);
// @ts-expect-error
scale.launch({}, copy, y, 2, 4);
// @ts-expect-error
scale.launch({}, x, y, 2);
// @ts-expect-error
move.launch({ grid: 1 }, x, { by: [1, 2], renumber: true });
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("module")
    write_workspace(root, files={"src/main.ts": IMPORTS + KERNELS + ODD})
    routines = (ROOT / "tests/routines/routines.ts").read_text("utf-8")
    write_package(root, name="other", files={"src/routines.ts": routines})
    command("build", root, "--device", "webgpu")
    return root


@pytest.fixture(scope="module")
def script(workspace, browser):
    shutil.copy(SCRIPT, shutil.copytree(workspace, browser.root / "module"))
    return f"/module/{SCRIPT.name}"


@pytest.mark.parametrize("name", re.findall(r"export async function (\w+)", SCRIPT.read_text("utf-8")))
def test_in_chromium(browser, script, name):
    browser.evaluate("await (await import(data.script))[data.name]();", {"script": script, "name": name})


@needs_tsc
def test_declarations(workspace):
    (workspace / "typed.mts").write_text(TYPED)
    options = {"strict": True, "noEmit": True, "target": "es2022", "module": "preserve", "types": []}
    (workspace / "tsconfig.json").write_text(json.dumps({"compilerOptions": options, "files": ["typed.mts"]}))
    assert tsc(cwd=workspace).stdout == ""


@needs_node
def test_without_webgpu_there_is_no_device(workspace):
    module = workspace / "packages/app/generated/app.webgpu.js"
    code = f"(await import({json.dumps(module.as_uri())})).requestGpu().catch((error) => console.log(error.code));"
    assert node("--input-type=module", "-e", code).stdout == "no-device\n"
    assert "</script" not in module.read_text("utf-8")


PICTURE = """
const frame = Object.assign(document.createElement("iframe"), { src: data });
await new Promise((done) => ((frame.onload = done), document.body.append(frame)));
const find = (selector) => frame.contentDocument.querySelector(selector);
while (find("[role=status]").textContent.startsWith("Starting")) await new Promise((done) => setTimeout(done, 50));
return [find("[role=status]").textContent, [...find("canvas").getContext("2d").getImageData(0, 100, 900, 1).data]];
"""


def test_the_example_draws_what_the_cpu_does(browser):
    examples = browser.root / "examples"
    package = shutil.copytree(ROOT / "examples/packages/fractal", examples / "packages/fractal")
    shutil.copy(ROOT / "examples/tsuba.workspace.json", examples)
    command("build", package, "--device", "webgpu")
    status, row = browser.evaluate(PICTURE, "/examples/packages/fractal/")
    assert status.startswith("Zoom 1")
    pixels = np.zeros((540, 900 * 4), "u1")
    tsuba.load(package, device="cpu").render.launch(pixels, 900, 540, {"x": -0.7, "y": 0, "step": 2.4 / 540}, 200)
    assert len(set(row)) > 50
    assert np.mean(abs(np.array(row) - pixels[100]) <= 2) > 0.98
