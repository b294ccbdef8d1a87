"""Hopper's kernels for products, on edges that their routine reaches only at sizes too large for the CPU device."""

import numpy as np
import pytest

import tsuba
from tests.modules.kernels.running import TYPES, Blank, assert_equal, devices, library, placed


def small_integers(*shape):
    return np.random.default_rng(sum(shape)).integers(-1, 2, shape).astype(TYPES["bf16"])


@devices
@pytest.mark.parametrize(
    ("form", "sizes", "grid"),
    [
        ("rounds_256x128_nt_unaligned", [(300, 203, 72), (5, 7, 0)], 3),
        ("rounds_160x128_tn", [(200, 136, 72)], 3),
        ("parts_128x192_nt_2", [(136, 203, 136), (8, 8, 8)], None),
    ],
)
def test_tiles_at_the_edges_store_only_their_own_results(place, form, sizes, grid):
    """A checked run reports a second store of a result as a race, and a missing one when it is read."""
    if place == "cuda" and tsuba.device(place).capability[0] != 9:
        pytest.skip("needs an sm_90 card")
    kernel = library(place)[f"product_bf16_{form}"]
    for m, n, k in sizes:
        a, b, bias = small_integers(2, m, k), small_integers(1, k, n), small_integers(n)
        left, right = (a.swapaxes(1, 2), b) if "_tn" in form else (a, b.swapaxes(1, 2))
        arguments = [
            placed(kernel.device, given) for given in (left.copy(), right.copy(), bias, Blank((2, m, n), "bf16"))
        ]
        kernel.launch(*arguments, grid=grid)
        assert_equal(arguments[-1], (a.astype("f4") @ b.astype("f4") + bias.astype("f4")).astype(TYPES["bf16"]))
