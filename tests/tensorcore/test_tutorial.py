"""The kernels of docs/fast-matmul.md, as they stand there."""

import numpy as np
import pytest

import tsuba
from tests.docs.pages import HERE, block, filled
from tests.sources import DEVICES, run
from tests.tensorcore.support import need_hopper, product, whole_numbers

SOURCE = filled(HERE / "kernels/fast-matmul.ts")


@pytest.mark.parametrize("device", DEVICES)
def test_each_step_multiplies(device):
    need_hopper(device)
    steps = tsuba.compile(SOURCE, sm="90a", device=device, checked=device == "cpu")
    a, b, c = whole_numbers((64, 128), "bf16"), whole_numbers((128, 128), "bf16", 1), whole_numbers((64, 128), "bf16")
    exact = product(a, b)
    for step in (steps.naive, steps.withMma, steps.withWgmma):
        np.testing.assert_array_equal(run(step, a, b, c, grid=None)[2], exact.astype(c.dtype))
    fused = run(steps.scaledRelu, a, b, 0.5, c, grid=None)[3]
    np.testing.assert_array_equal(fused, np.maximum(exact / 2, 0).astype(c.dtype))


@pytest.mark.parametrize("device", DEVICES)
def test_tiles_multiply_any_sizes(device):
    kernel = tsuba.compile(block("fast-matmul.md#with-tiles ts"), device=device).scaledRelu
    a, b, c = whole_numbers((70, 40), "bf16"), whole_numbers((40, 24), "bf16", 1), whole_numbers((70, 24), "bf16")
    found = run(kernel, a, b, 0.5, c, grid=None)[3]
    np.testing.assert_array_equal(found, np.maximum(product(a, b) / 2, 0).astype(c.dtype))
