"""Kernels that write a page's own textures."""

import numpy as np
import pytest

from tests.sources import IMPORTS
from tests.workspaces import tsuba as command
from tests.workspaces import write_workspace

WIDTH, HEIGHT = 5, 3
KERNELS = """
const spec = (name: string) => ({ name, block: 15, grid: () => 1 });
const copying = <T extends number>(name: string, count: number) =>
  kernel(spec(name), (x: const_ptr<T>, out: global_ptr<T>) => {
    const at = count * threadIdxX();
    if (count === 1) out[at] = x[at];
    else storeVec(out, at, unroll(count).map((part) => x[at + part]));
  });
export const copies = [copying<u8>("u8", 4), copying<f16>("f16", 4), copying<f32>("f32", 4), copying<u32>("u32", 2)];
export const single = copying<i32>("i32", 1);
export const rows = kernel(spec("rows"), (x: const_ptr<f32>, out: view<f32, 2>, same: view<f32, 2>) => {
  const t = threadIdxX(), row = t / out.shape[1], column = t % out.shape[1];
  if (t % 2 === 0) out.set(row, column, x[t]);
  else same.set(row, column, x[t]);
});
export const scatter = kernel(spec("scatter"), (x: const_ptr<u32>, out: global_ptr<u32>) => {
  out[x[threadIdxX()]] = threadIdxX();
});
export const reading = kernel(spec("reading"), (x: const_ptr<u32>, out: global_ptr<u32>) => {
  out[threadIdxX()] += x[0];
});
"""
PAINT = """
const module = await import(data.module), gpu = (window.painter ??= await module.requestGpu()), device = gpu.native;
const { STORAGE_BINDING, COPY_SRC } = GPUTextureUsage, { format, size, usage = STORAGE_BINDING | COPY_SRC } = data;
const texture = device.createTexture({ format, size, usage }), copy = gpu.alloc([size[1], 256], "u8");
try {
  const pixels = gpu.wrap(texture, data.type), encoder = device.createCommandEncoder();
  const given = [gpu.toGpu(data.values, data.type), pixels];
  if (data.kernel === "rows") given.push(gpu.wrap(texture, "f32"));
  gpu.batch(() => module.loadByName(gpu)[data.kernel].launch({}, ...given), { encoder });
  encoder.copyTextureToBuffer({ texture }, { buffer: copy.native, bytesPerRow: 256 }, size);
  device.queue.submit([encoder.finish()]);
  return (await copy.toHost()).map((row) => [...row]);
} catch ({ code, message }) {
  return `${code}: ${message}`;
}
"""


@pytest.fixture(scope="module")
def paint(tmp_path_factory, browser):
    package = write_workspace(tmp_path_factory.mktemp("textures"), files={"src/main.ts": IMPORTS + KERNELS})
    command("build", package, "--device", "webgpu")
    module = browser.serve((package / "generated/app.webgpu.js").read_bytes())

    def paint(kernel, format, values, **more):
        of = f"{values.dtype.kind}{8 * values.itemsize}"
        given = {"kernel": kernel, "format": format, "type": of, "values": values.ravel().tolist()}
        got = browser.evaluate(PAINT, {"module": module, "size": [WIDTH, HEIGHT], **given, **more})
        return got if isinstance(got, str) else np.uint8(got)[:, : values.nbytes // HEIGHT].tobytes()

    return paint


@pytest.mark.parametrize(
    ("kernel", "format", "of", "count"),
    [
        ("u8", "rgba8unorm", "u1", 4),
        ("u8", "bgra8unorm", "u1", 4),
        ("f16", "rgba16float", "f2", 4),
        ("f32", "rgba32float", "f4", 4),
        ("u32", "rg32uint", "u4", 2),
        ("i32", "r32sint", "i4", 1),
        ("rows", "r32float", "f4", 1),
    ],
)
def test_formats(paint, kernel, format, of, count):
    values = np.random.default_rng(0).uniform(0 if of[0] == "u" else -256, 256, (HEIGHT, WIDTH, count)).astype(of)
    stored = values[..., [2, 1, 0, 3]] if format == "bgra8unorm" else values
    assert paint(kernel, format, values) == stored.tobytes()


def test_guards_and_refusals(paint):
    order = np.random.default_rng(0).permutation(15).astype("u4")
    assert paint("scatter", "r32uint", order) == np.argsort(order).astype("u4").tobytes()
    assert paint("scatter", "r32uint", order + 1).startswith("out-of-bounds")
    assert paint("u32", "r32uint", np.tile(order, 2)).startswith("out-of-bounds")
    assert paint("reading", "r32uint", order).startswith("capability: Parameter `out` of kernel `reading` is a texture")
    assert "store 8 bytes or more" in paint("scatter", "rg32uint", order)
    assert 'takes the type "u8" or "u32"' in paint("f16", "rgba8unorm", order.astype("f2"))
    assert 'takes the type "f32"' in paint("scatter", "r32float", order)
    assert 'takes the type "u32"' in paint("scatter", "r32uint", order, type="r32uint")
    assert "cannot write the format r8unorm" in paint("scatter", "r8unorm", order, usage=1)
    assert "STORAGE_BINDING" in paint("scatter", "r32uint", order, usage=1)
