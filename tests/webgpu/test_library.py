"""The library's portable kernels, under both compilers of WGSL."""

import numpy as np
import pytest

import tsuba
from tests.workspaces import tsuba as command
from tests.workspaces import write_workspace

RANDOM = np.random.default_rng(0)
RUN = RANDOM.integers(0, 200, 20011).astype("f4")
ROWS, COLUMNS = RANDOM.random((37, 70), "f4"), RANDOM.random((70, 45), "f4")


def zeros(*shape, of="f4"):
    return np.zeros(shape, of)


# Each kernel's arguments, what to make of the last afterwards, and what that must be.
CASES = {
    "sum_f32": ([RUN, zeros(3)], np.sum, RUN.sum()),
    "two_pass_scan_f32_first": ([RUN, zeros(1)], np.sum, RUN.sum()),
    "two_pass_scan_f32_second": ([RUN, RUN.sum(keepdims=True), zeros(len(RUN))], np.ravel, RUN.cumsum()),
    "softmax_f32": ([ROWS, zeros(37, 70)], np.asarray, np.exp(ROWS) / np.exp(ROWS).sum(1, keepdims=True)),
    "transpose_f32": ([ROWS, zeros(70, 37)], np.asarray, ROWS.T),
    "histogram_u8": ([RUN.astype("u1"), zeros(200, of="u4")], np.asarray, np.bincount(RUN.astype("u1"))),
    "tiled_matmul": ([ROWS, COLUMNS, zeros(37, 45)], np.asarray, ROWS @ COLUMNS),
}
PACKAGE = """
import type { f32, u8 } from "@tsuba/gpu/types.js";
import * as library from "@tsuba/kernels/index.js";
export const all = [
  library.makeReduce<f32>("sum_f32", library.plus, 0),
  library.makeTwoPassScan<f32>("two_pass_scan_f32", library.plus, 0),
  library.makeSoftmax<f32>("softmax_f32"),
  library.makeTranspose<f32>("transpose_f32"),
  library.makeHistogram<u8>("histogram_u8"),
  library.makeTiledMatmul("tiled_matmul"),
];
"""
LAUNCH = """
const module = await import(data.module), gpu = (window.gpu ??= await module.requestGpu());
const placed = data.arrays.map(([values, type]) => gpu.toGpu(values, type));
module.loadByName(gpu)[data.name].launch({}, ...placed);
return [...(await placed.at(-1).subarray().toHost())];
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory, browser):
    package = write_workspace(tmp_path_factory.mktemp("library"), files={"src/main.ts": PACKAGE})
    command("build", package, "--device", "webgpu")
    return browser.serve((package / "generated/app.webgpu.js").read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_in_chromium(browser, module, name):
    arrays, summary, want = CASES[name]
    sent = [(each.tolist(), f"{each.dtype.kind}{8 * each.itemsize}") for each in arrays]
    got = browser.evaluate(LAUNCH, {"module": module, "name": name, "arrays": sent})
    np.testing.assert_allclose(summary(np.reshape(got, arrays[-1].shape)), want, rtol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_on_wgpu(gpu, name):
    arrays, summary, want = CASES[name]
    placed = [gpu.upload(each) for each in arrays]
    tsuba.load("@tsuba/kernels", device=gpu)[name].launch(*placed)
    np.testing.assert_allclose(summary(tsuba.gather(placed[-1])), want, rtol=1e-4)
