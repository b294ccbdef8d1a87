"""Random numbers, reductions of tuples, vectors and derivatives give on WebGPU what they give elsewhere."""

import numpy as np

from tests.check.test_derivatives import (
    POINTS,
    results_of,
)
from tests.emit.test_vector_atomics import COPY, NUMBERS, assert_vectors_where_aligned
from tests.modules.kernels.test_helpers import assert_known_answers, assert_tuples, floats_on
from tests.sources import probe, run


def test_random_numbers(gpu):
    assert_known_answers(gpu)
    for mine, theirs in zip(floats_on(gpu), floats_on("cpu"), strict=True):
        assert mine.tobytes() == theirs.tobytes()


def test_tuples(gpu):
    assert_tuples(gpu)


def test_vectors_in_the_rows_that_are_aligned(gpu):
    kernel = probe("x: const_view<f32, 2>, out: view<f32, 2>", COPY, 3, device=gpu)
    assert_vectors_where_aligned(kernel, gpu.upload(NUMBERS))


def test_additions_of_vectors(gpu):
    body = "atomicAddVec(addr(floats, 4), [1, 2, 3, 0.5]); atomicAddVec(ints, [-1, threadIdxX() as i32]);"
    kernel = probe("floats: global_ptr<f32>, ints: global_ptr<i32>", body, 8, device=gpu)
    floats, ints = run(kernel, np.zeros(8, "f4"), np.zeros(2, "i4"), grid=2)
    assert (floats.tolist(), ints.tolist()) == ([0, 0, 0, 0, 16, 32, 48, 8], [-16, 56])


def test_derivatives(gpu):
    functions = [
        "x / (1 + fast.exp(-200 * y)) + fast.sqrt(Math.max(x * y, 0))",
        "{ const row = localArray<f32>(2); for (let k = 0; k < 3; k++) row[x > y ? 1 : 0] += x * y; return row[1]; }",
    ]
    expected = results_of(functions, "f32", POINTS, "cpu")
    got = results_of(functions, "f32", POINTS, gpu)
    np.testing.assert_allclose(got[..., 1:3], expected[..., 1:3], rtol=1e-3, atol=1e-3, equal_nan=False)
