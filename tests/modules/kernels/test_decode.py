"""Attention for one new token."""

import numpy as np
import pytest

from tests.modules.kernels.running import Blank, assert_close, assert_refused, launch, library, random


def attention(q, k, v, lengths, scale):
    out, group = np.zeros(q.shape), q.shape[1] // k.shape[1]
    for batch, head in np.ndindex(q.shape[:2]):
        keys, values = (cache[batch, head // group, : max(lengths[batch], 0)].astype(np.float64) for cache in (k, v))
        powers = np.exp(keys @ q[batch, head].astype(np.float64) * scale)
        out[batch, head] = powers @ values / (powers.sum() or 1)
    return out


@pytest.mark.parametrize(
    ("place", "kind", "size"),
    [
        ("cpu", "f16", 128),
        *(pytest.param("cuda", *form, marks=pytest.mark.gpu) for form in [("f16", 128), ("bf16", 64)]),
    ],
)
@pytest.mark.parametrize(
    ("heads", "key_heads", "keys", "lengths", "splits"),
    [
        (8, 2, 100, [100, 33, 1, 0, -1, 500], 3),
        (22, 2, 48, [48], 1),
        (1, 1, 20, [20], 40),
        (2, 1, 0, [0], 2),
        (2, 1, 4, [], 2),
    ],
)
def test_decode(place, kind, size, heads, key_heads, keys, lengths, splits):
    decode, batch, lengths = library(place).decode[kind][size], len(lengths), np.array(lengths, np.int32)
    q = random((batch, heads, size), kind)
    k, v = (random((batch, key_heads, keys, size), kind, seed) for seed in (1, 2))
    for sequence, length in enumerate(lengths):
        k[sequence, :, max(length, 0) :] = v[sequence, :, max(length, 0) :] = np.nan
    parts = launch(decode.split, q, k, v, lengths, Blank((batch, heads, splits, size + 4)), 0.2)[4]
    expected = attention(q, k, v, lengths, 0.2)
    assert_close(launch(decode.merge, parts, Blank(q.shape, kind))[1], expected, kind)
    assert_close(launch(decode.whole, q, k, v, lengths, Blank(q.shape, kind), 0.2)[4], expected, kind)
    assert_close(library(place).decode(*map(decode.whole.device.upload, (q, k, v, lengths)), 0.2), expected, kind)


def test_heads_must_come_in_whole_groups():
    q, k, parts = random((1, 3, 128), "f16"), random((1, 2, 4, 128), "f16"), Blank((1, 3, 1, 132))
    split = library("cpu").decode.f16[128].split
    assert_refused("hasWholeGroups(q, k)", split, q, k, k, np.ones(1, np.int32), parts, 1.0)
