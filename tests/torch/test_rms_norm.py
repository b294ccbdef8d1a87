"""The worked example."""

import pytest
import torch
from torch.testing import assert_close

from examples.python import rms_norm as example
from examples.python.rms_norm import rms_norm
from tests.modules.kernels import running


@pytest.fixture(autouse=True)
def checked_library(device, monkeypatch):
    """Other tests compile these kernels too."""
    if device == "cpu":
        monkeypatch.setattr(example, "library", lambda _: running.library("cpu"))


def reference(x, weight):
    return torch.nn.functional.rms_norm(x, x.shape[-1:], weight, 1e-6)


@pytest.mark.parametrize("shape", [(2, 3, 40), (1, 4100), (0, 8)])
def test_results_and_gradients_are_pytorchs(device, shape):
    x, weight = (torch.randn(size, device=device, requires_grad=True) for size in (shape, shape[-1:]))
    ours, theirs = rms_norm(x, weight), reference(x, weight)
    gradient = torch.randn_like(ours)
    found, wanted = ((each, *torch.autograd.grad(each, (x, weight), gradient)) for each in (ours, theirs))
    assert_close(found, wanted, rtol=1e-4, atol=1e-5)


def test_passes_opcheck(device):
    x, weight = (torch.randn(size, device=device, requires_grad=True) for size in ((8, 3), (8,)))
    assert set(torch.library.opcheck(rms_norm, (x.t(), weight)).values()) == {"SUCCESS"}
