"""The kernels of the pages on unions, classes and vectors compute what those say."""

import numpy as np
import pytest

import tsuba
from tests.docs.pages import block
from tests.sources import DEVICES, run

pytestmark = pytest.mark.parametrize("device", DEVICES)


def test_unions(device):
    kernel = tsuba.compile(block("language.md#unions ts"), device=device).leastRoot
    _, out = run(kernel, np.float32([[1, 1], [2, 3], [0, 1]]), np.zeros(3, np.float32))
    np.testing.assert_array_equal(out, [-1, -3, np.nan])


def test_classes(device):
    kernel = tsuba.compile(block("language.md#classes ts"), device=device).smooth
    assert run(kernel, np.float32([2, 5]), np.zeros(1, np.float32))[1] == 4


def test_vectors_and_matrices(device):
    kernel = tsuba.compile(block("math.md#vectors-and-matrices ts"), device=device).turnNormals
    random = np.random.default_rng(0)
    normals, columns = random.standard_normal((20, 3)).astype("f4"), random.standard_normal((3, 3))
    turned = normals @ np.linalg.inv(columns.T)
    found, _ = run(kernel, normals, columns.tolist())
    np.testing.assert_allclose(found, turned / np.linalg.norm(turned, axis=1, keepdims=True), atol=1e-5)
