"""`addDot`'s options for 8-bit floats, in the forms that the library does not use."""

import torch

import tsuba
from tests.modules.kernels.quantized.support import assert_sums, places

SOURCE = """
import type { f8e4m3, f8e5m2 } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, view } from "@tsuba/gpu/types.js";
import { full, store, stream, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";

export const wide = tileKernel(
  { name: "wide", tile: [64, 256], over: (_a, _b, c) => c.shape },
  (a: const_view<f8e5m2, 2>, b: const_view<f8e4m3, 2>, c: view<f32, 2>) => {
    const [sums, scales] = [zeros(c), [1, 2, 4, 8].map((scale) => full([64, 1], scale))];
    stream(ceilDiv(a.shape[1], 64), (step) => [
      tileOf(a, [0, step * 64], [64, 64]),
      tileOf(b, [0, step * 64], [256, 64]),
    ]).forEach(([x, y]) => sums.addDot(x, y.transposed(), { scales }));
    store(c, sums);
  },
);
"""


@places(["f32"], usual_sm=None)
def test_a_wide_product_goes_in_halves_and_each_part_has_its_scale(place):
    wide = tsuba.compile(SOURCE, device=place.device, sm=place.sm, checked=place.device == "cpu").wide
    torch.manual_seed(1)
    a, b = torch.randn(60, 208).to(torch.float8_e5m2), torch.randn(252, 208).to(torch.float8_e4m3fn)
    c = torch.empty(60, 252, device=place.device)
    wide.launch(a.to(place.device), b.to(place.device), c)
    assert_sums(c, a, b.double().T * 2 ** (torch.arange(252) // 64), slack=2**-11)
