"""What the tests of attention share. The CPU runs all of them only with TSUBA_TEST_EVERY_TARGET=1."""

import os

import pytest
import torch

from tests.modules.kernels import running
from tests.modules.kernels.test_matmul import library as library_for
from tsuba.torch import attention


def is_thorough(device):
    return device == "cuda" or bool(os.environ.get("TSUBA_TEST_EVERY_TARGET"))


def only_if_thorough(device):
    if not is_thorough(device):
        pytest.skip("compiles more kernels than the CPU has time for")


@pytest.fixture
def library(device, monkeypatch):
    """On the CPU it is checked, and shares its kernels with the library's own tests."""
    loaded = library_for("cpu", "90a") if device == "cpu" else running.library("cuda")
    monkeypatch.setattr(attention, "library_on", lambda _: loaded)
    torch.manual_seed(0)
    return loaded


def drawn(device, *shapes, dtype=torch.float16):
    return [torch.randn(shape).to(device, dtype) for shape in shapes]


def weighed(scores, v):
    """The result and the log-sum-exp. A query that sees no key gives zeros, and no NaN in a gradient."""
    sees = (scores > -torch.inf).any(-1, keepdim=True)
    scores = scores.masked_fill(~sees, 0)
    return scores.softmax(-1) * sees @ v, scores.logsumexp(-1).masked_fill(~sees[..., 0], -torch.inf)


def outcome(function, inputs, with_gradients):
    leaves = [given.detach().requires_grad_(with_gradients) for given in inputs]
    results = function(*leaves)
    results = list(results) if isinstance(results, tuple) else [results]
    if not with_gradients:
        return results
    generator = torch.Generator().manual_seed(1)
    slopes = [torch.randn(result.shape, generator=generator).bfloat16().to(result) for result in results]
    return [*(result.detach() for result in results), *torch.autograd.grad(results, leaves, slopes)]


def assert_agrees(ours, theirs, inputs, with_gradients, case=None):
    """Theirs runs in f64. An error may be two units in the last place of the greatest element, or of 1."""
    exact = outcome(theirs, [given.double() for given in inputs], with_gradients)
    for number, (found, wanted) in enumerate(zip(outcome(ours, inputs, with_gradients), exact, strict=True)):
        largest = max([1.0, *wanted[wanted.isfinite()].abs().topk(min(wanted.isfinite().sum(), 1))[0].tolist()])
        allowed = 1e-4 if found.dtype == torch.float32 else 2 * torch.finfo(found.dtype).eps
        named = lambda message, number=number: f"{case}, tensor {number}: {message}"  # noqa: E731
        torch.testing.assert_close(found.double(), wanted, atol=allowed * largest, rtol=0, msg=named)
