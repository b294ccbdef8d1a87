"""The code of the page on tiles computes what that says."""

import numpy as np
import pytest

import tsuba
from tests.docs.pages import block
from tests.sources import DEVICES, run
from tests.tensorcore.support import product, whole_numbers

pytestmark = pytest.mark.parametrize("device", DEVICES)


def test_layer(device):
    kernel, bias = tsuba.compile(block("tiles.md#tiles ts"), device=device).layer, whole_numbers(136, "f32")
    x, weights, out = (whole_numbers(shape, "f16") for shape in [(5, 72), (136, 72), (5, 136)])
    found = run(kernel, x, weights, bias, out, grid=None)[3]
    np.testing.assert_array_equal(found, np.maximum(product(x, weights.T) + bias, 0))


def test_parts(device):
    source = f"""
    import {{ tuned }} from "@tsuba/gpu/lang.js";
    import type {{ f32, view }} from "@tsuba/gpu/types.js";
    import {{ forRowsWhere, load, productTiles, store, sum, tileKernel }} from "@tsuba/tiles/index.js";
    {block("tiles.md#tuning ts")}
    export const made = tileKernel({{ name: "made", tile: [rows / 16, columns], over: (x) => x.shape }},
    (x: view<f32, 2>) => {{
      const sums = load(x), totals = sum(sums, 1);
      {block("tiles.md#skipping-work ts")}
      {block("tiles.md#dropping-to-threads ts")}
      store(x, sums);
    }});"""
    x = np.array([[1, 2], [2**15, 2**15]], np.float32)
    assert run(tsuba.compile(source, device=device).made, x, grid=None)[0].tolist() == [[2, 2], [0.5, 1.5]]


def test_started_products(device):
    source = f"""
    import type {{ const_view, f16, f32, view }} from "@tsuba/gpu/types.js";
    import {{ fetch, startDot, store, tileKernel, zeros }} from "@tsuba/tiles/index.js";
    export const made = tileKernel({{ name: "made", tile: [16, 16], over: (x) => x.shape }},
    (x: const_view<f16, 2>, out: view<f32, 2>) => {{
      const [keys, sums] = [fetch(x), zeros(out)], [queries, values, gradients] = [keys, keys, keys];
      {block("tiles.md#products ts")}
      store(out, sums);
    }});"""
    x = np.eye(16, dtype=np.float16)
    found = run(tsuba.compile(source, device=device).made, x, np.zeros((16, 16), np.float32), grid=None)[1]
    np.testing.assert_allclose(found, np.e * np.eye(16), rtol=1e-3)
