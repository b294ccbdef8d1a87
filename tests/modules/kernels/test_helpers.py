"""The helpers that kernels import: random numbers, and reductions and scans of tuples and records."""

import math

import numpy as np
import pytest

from tests.sources import DEVICES, probe, run

RANDOM = 'import { normalsFrom, philox, uniformFrom } from "@tsuba/kernels/random.js";'
# Random123's known answers: the counter's four words, the key's two, and the result.
KNOWN = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
EDGES = [0, 1, 2, 255, 2**30 - 1, 2**30, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]


def assert_known_answers(device):
    body = "const i = threadIdxX(); storeVec(out, 4 * i, philox(given[3 * i + 2], given[3 * i], given[3 * i + 1]));"
    words = np.array([[int(word, 16) for word in line.split()] for line in KNOWN], "u4")
    kernel = probe("given: const_ptr<u64>, out: global_ptr<u32>", body, 3, RANDOM, device)
    _, got = run(kernel, words[:, :6].copy().view("u8"), np.zeros((3, 4), "u4"))
    assert got.tolist() == words[:, 6:].tolist()


def floats_on(device):
    """Random words and the edge cases, with the uniform and the normal floats that they give."""
    body = """const i = 2 * (blockIdxX() * 100 + threadIdxX()), pair = [words[i], words[i + 1]];
        storeVec(uniforms, i, pair.map(uniformFrom)); storeVec(normals, i, normalsFrom(pair));"""
    words = np.random.default_rng(0).integers(0, 2**32, (20_000, 2), "u4")
    words[:100] = [(one, other) for one in EDGES for other in EDGES]
    params = "words: const_ptr<u32>, uniforms: global_ptr<f32>, normals: global_ptr<f32>"
    return run(probe(params, body, 100, RANDOM, device), words, *np.zeros((2, *words.shape), "f4"), grid=200)


@pytest.mark.parametrize("device", DEVICES)
def test_philox_gives_the_published_answers(device):
    assert_known_answers(device)


def test_floats_follow_their_distributions():
    words, uniforms, normals = floats_on("cpu")
    assert (uniforms == (words >> 8) / 2**24).all()
    squares, angles = -2 * np.log((words[:, 0] | 1) / 2**32), (words[:, 1] % 2**30 + 0.5) / 2**31 * math.pi
    signs = 1 - 2.0 * np.stack([words[:, 1] >> 31, words[:, 1] >> 30 & 1], 1)
    expected = np.sqrt(squares)[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1) * signs
    np.testing.assert_allclose(normals[squares > 1e-3], expected[squares > 1e-3], atol=3e-6, rtol=0)
    np.testing.assert_allclose(normals, expected, atol=2e-4, rtol=0)
    sample = np.sort(normals[100:].ravel())
    below = np.array([0.5 + math.erf(x / math.sqrt(2)) / 2 for x in sample])
    assert abs(below - np.linspace(0, 1, len(sample))).max() < 1.6 / math.sqrt(len(sample))


@pytest.mark.gpu
def test_cuda_gives_the_same_floats():
    for mine, theirs in zip(floats_on("cuda"), floats_on("cpu"), strict=True):
        assert mine.tobytes() == theirs.tobytes()


COLLECTIVES = 'import { blockReduce, blockScan, warpReduce } from "@tsuba/kernels/collectives.js";'
TUPLES = """const i = threadIdxX(), x = values[i];
    const [most, where] = blockReduce([x, i], (a, b) => (b[0] > a[0] || (b[0] === a[0] && b[1] < a[1]) ? b : a), 96);
    const moments = blockReduce({ count: 1, sums: [x, x * x], any: x > 8 }, (a, b) => ({
      count: a.count + b.count, sums: a.sums.map((sum, k) => sum + b.sums[k]), any: a.any || b.any }), 96);
    // Each thread's step is h => h * sign + x, and steps do not commute.
    const step = [i % 3 ? 1.0 : -1.0, x];
    const { before, total } = blockScan(step, (a, b) => [a[0] * b[0], a[1] * b[0] + b[1]], [1, 0], 96);
    [most, where, moments.count, ...moments.sums, moments.any ? 1 : 0, before[1], total[1]]
      .forEach((result, k) => (out[i * 8 + k] = result));"""


def assert_tuples(device, checked=False):
    values = np.random.default_rng(1).integers(-9, 10, 96).astype("f4")
    kernel = probe("values: const_ptr<f32>, out: global_ptr<f32>", TUPLES, 96, COLLECTIVES, device, checked)
    _, got = run(kernel, values, np.zeros((96, 8), "f4"))
    states = [0]
    for index, value in enumerate(values):
        states.append(states[-1] * (1 if index % 3 else -1) + value)
    whole = [values.max(), values.argmax(), 96, values.sum(), (values**2).sum(), (values > 8).any()]
    assert got.tolist() == [[*whole, state, states[-1]] for state in states[:-1]]


@pytest.mark.parametrize("device", DEVICES)
def test_tuples_and_records_are_reduced_and_scanned(device):
    assert_tuples(device, checked=device == "cpu")
