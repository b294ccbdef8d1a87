import pytest

import tsuba
from tests.sources import DEVICES

pytest.importorskip("torch")

SOURCE = """
import type { bool, const_ptr, const_view, f32, f64, global_ptr, u32, view } from "@tsuba/gpu/types.js";
import { kernel, threadIdxX } from "@tsuba/gpu/lang.js";

export const multiply = kernel(
  { name: "multiply", block: 64, grid: () => 1 },
  (a: const_ptr<f64>, b: const_ptr<f64>, out: global_ptr<f64>, by: f64, n: u32): void => {
    for (let i = threadIdxX(); i < n; i += 64) out[i] = a[i] * b[i] * by;
  },
);

export const shift = kernel(
  { name: "shift it", block: 64 },
  (self: { from: const_view<f32, 1>; to: view<f32, 1> }, lambda: [f32, bool], extra: global_ptr<f32> | null): void => {
    const i = threadIdxX();
    if (i < self.to.shape[0]) self.to.set(i, self.from.get(i) + (lambda[1] ? lambda[0] : 0) + (extra ? extra[0] : 0));
  },
);
"""


@pytest.fixture(scope="package", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="package")
def kernels(device):
    return tsuba.compile(SOURCE, device=device)
