"""The lists of the slices that a mask leaves, against a look at every pair."""

import os
from functools import cache

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES

DOCUMENTS = np.stack([np.arange(700) // 90, np.arange(700) // 333]).astype(np.int32)
MASKS = {
    "window": ("k <= q && q < k + 50", lambda b, h, q, k: (k <= q) & (q < k + 50), 1),
    "documents": ("ids.get(b, q) === ids.get(b, k)", lambda b, h, q, k: DOCUMENTS[b, q] == DOCUMENTS[b, k], 2),
    "lonely": (
        "h === 2 ? q === 37 && k === 601 : q !== 37 || k !== 601",
        lambda b, h, q, k: (h == 2) == ((q == 37) & (k == 601)),
        3,
    ),
}
"""Each has its source, the same in NumPy, and how many of the 2 batches and 3 heads differ."""


@cache
def kernel_for(device, mask):
    source = f"""
    import {{ makeLister }} from "@tsuba/kernels/attention/blocks.js";
    import type {{ const_view, i32 }} from "@tsuba/gpu/types.js";
    export const made = makeLister<const_view<i32, 2>>("made", {{ mask: (b, h, q, k, ids) => {mask} }}).listing;
    """
    return tsuba.compile(source, device=device).made


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("by_keys", [False, True])
def test_lists_are_exact_and_shared_where_they_can_be(device, name, by_keys):
    if device == "cpu" and name != "documents" and not os.environ.get("TSUBA_TEST_EVERY_TARGET"):
        pytest.skip("compiling for the CPU is slow")
    source, mask, planes = MASKS[name]
    kernel = kernel_for(device, source)
    seen = np.broadcast_to(mask(*np.ogrid[:2, :3, :70, :700]), (2, 3, 70, 700))
    seen = seen.swapaxes(2, 3) if by_keys else seen
    tops, lefts = range(0, seen.shape[2], 64), range(0, seen.shape[3], 16)
    lists = kernel.device.upload(np.zeros((2, 3, len(tops), 1 + len(lefts)), np.uint32))
    # This grid is enough only if planes that cannot differ share their work.
    kernel.launch(lists, 70, 700, by_keys, 64, 16, kernel.device.upload(DOCUMENTS), grid=planes * len(tops))
    for (batch, head, tile), _ in np.ndenumerate(np.empty(lists.shape[:3])):
        parts = [seen[batch, head, tops[tile] :][:64, left : left + 16] for left in lefts]
        wanted = [2 * number + (not part.all()) for number, part in enumerate(parts) if part.any()]
        assert tsuba.gather(lists)[batch, head, tile, : 1 + len(wanted)].tolist() == [len(wanted), *wanted]
