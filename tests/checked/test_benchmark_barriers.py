"""The benchmarks' kernels are clean as they are, and have a race without any one of their barriers."""

import re

import numpy as np
import pytest

import tsuba
from tests.modules.support import ROOT
from tests.sources import run

BARRIER = "syncthreads();"
TEXTS = {name: (ROOT / f"benchmarks/suites/{name}.ts").read_text("utf-8") for name in ("parity", "streaming", "webgpu")}
X = np.random.default_rng(0).random((64, 64), np.float32)


def parity(kernels):
    np.testing.assert_allclose(run(kernels.matmul, X, X, X * 0, 64)[2], X @ X, rtol=1e-5)
    rows = X.reshape(8, 512)
    shares = np.exp(rows) / np.exp(rows).sum(1, keepdims=True)
    np.testing.assert_allclose(run(kernels.softmax, rows, rows * 0, 512, grid=8)[1], shares, rtol=1e-5)
    bodies, nbody = X.reshape(-1, 4)[:512], kernels.nbody
    apart = bodies[None, :, :3].astype("f8") - bodies[:, None, :3]
    pulls = (apart * (bodies[:, 3] * (np.square(apart).sum(2) + 0.01) ** -1.5)[..., None]).sum(1)
    found = run(nbody, bodies.view(nbody.dtype("bodies")), np.zeros(512, nbody.dtype("accelerations")), 512, grid=2)[1]
    np.testing.assert_allclose(found.view("f4").reshape(512, 3), pulls, atol=0.01)


def total(kernels):
    assert run(kernels.sum, X, np.zeros(1, "f4"), X.size)[1] == pytest.approx(X.sum(), rel=1e-5)


def verify(name, text):
    (parity if name == "parity" else total)(tsuba.compile(text, device="cpu", checked=True))


@pytest.mark.parametrize("name", TEXTS)
def test_intact_kernels_are_clean(name):
    verify(name, TEXTS[name])


@pytest.mark.parametrize(
    ("name", "at"),
    [(name, found.start()) for name, text in TEXTS.items() for found in re.finditer(re.escape(BARRIER), text)],
)
def test_every_removal_is_reported(name, at):
    with pytest.raises(tsuba.TsubaError) as caught:
        verify(name, TEXTS[name][:at] + TEXTS[name][at + len(BARRIER) :])
    assert caught.value.code == "race", caught.value
