"""The rest of a layer under autograd, `torch.compile` and CUDA graphs."""

from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tests.docs.pages import block
from tests.modules.kernels import running
from tests.modules.kernels.hard_inputs.test_layers import rotated
from tests.runtime.cuda.support import refused
from tsuba.torch import layers

close = partial(torch.testing.assert_close, rtol=2e-2, atol=2e-2, check_dtype=False)
exactly = partial(torch.testing.assert_close, rtol=0, atol=0)


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setattr(layers, "library_on", lambda device: running.library(device.type))


@pytest.fixture
def draw(device):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.bfloat16: torch.randn(shape, device=device, dtype=dtype, requires_grad=True)


def compiled(function, device, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager", **options)


def labels_for(logits, classes):
    labels = torch.randint(classes, logits.shape[:-1], device=logits.device)
    labels.view(-1)[1] = -100
    return labels


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("upstream", [1.0, -3.0])
def test_cross_entropy_is_right_for_any_upstream_gradient(device, draw, reduction, upstream):
    logits = draw(2, 3, 16)
    labels, wide = labels_for(logits, 13), logits.detach().double().requires_grad_()
    theirs = 0.5 * functional.cross_entropy(wide[..., :13].mT, labels, reduction=reduction)
    gradient = upstream * (torch.randn_like(theirs) if reduction == "none" else torch.ones_like(theirs))
    ours = partial(layers.cross_entropy, reduction=reduction, classes=13, scale=0.5)
    (expected,) = torch.autograd.grad(theirs, wide, gradient)
    for function in [ours, *[compiled(ours, device, dynamic=True)] * (upstream < 0 or device == "cuda")]:
        loss = function(logits, labels)
        close(loss, theirs, rtol=1e-5, atol=1e-5)
        close(*torch.autograd.grad(loss, logits, gradient.float()), expected, rtol=1e-2, atol=1e-6)
    with torch.no_grad():
        close(ours(logits, labels), theirs, rtol=1e-5, atol=1e-5)


def test_cross_entropy_computes_its_gradient_once_and_again_for_a_second_pass(device, draw, monkeypatch):
    logits, calls, with_gradient = draw(5, 16), [], layers._with_gradient
    monkeypatch.setattr(layers, "_with_gradient", lambda *given: calls.append(with_gradient(*given)) or calls[-1])
    labels = labels_for(logits, 16)
    for function in (compiled(layers.cross_entropy, device), layers.cross_entropy):
        calls.clear()
        loss = function(logits, labels)
        (first,) = torch.autograd.grad(loss, logits, retain_graph=function is layers.cross_entropy)
        assert len(calls) == 1 and first.data_ptr() == calls[0][1].data_ptr()
    kept = first.clone()
    first.zero_()
    exactly(*torch.autograd.grad(loss, logits), kept)


def test_cross_entropy_of_nothing_and_of_wrong_arguments(device, draw):
    logits, labels = draw(3, 8), torch.full([3], -100, device=device)
    loss = layers.cross_entropy(logits, labels)
    assert loss.isnan() and not torch.autograd.grad(loss, logits)[0].any()
    assert layers.cross_entropy(logits[:0], labels[:0], reduction="sum") == 0
    with refused("expects"):
        layers.cross_entropy(logits, labels[:2])
    with refused("out-of-range"):
        layers.cross_entropy(logits, labels, classes=9)
    with refused("type-mismatch"):
        layers.cross_entropy(logits, labels, reduction="average")


def test_dropout_follows_the_seed_and_makes_its_mask_again(device, draw):
    x = draw(40, 50)
    for function in (layers.dropout, compiled(layers.dropout, device)):
        torch.manual_seed(1)
        first, second = function(x, 0.5), function(x, 0.5)
        torch.manual_seed(1)
        exactly(function(x, 0.5), first)
        assert 0.4 < ((first == 0) != (second == 0)).double().mean() < 0.6
        gradient = draw(50, 40).T
        exactly(*torch.autograd.grad(first, x, gradient), 2 * gradient * (first != 0))
    assert layers.dropout(x, 0.5, training=False) is x
    out = checkpoint(lambda x: layers.dropout(x).square(), x, use_reentrant=False)
    close(*torch.autograd.grad(out.sum(), x), 8 * x * (out != 0))


@pytest.mark.gpu
@pytest.mark.parametrize("how", ["captured", "reduce-overhead"])
def test_each_replay_of_a_graph_has_a_new_mask_and_its_own_gradient(how):
    x = torch.rand(64, 40_000, device="cuda", dtype=torch.bfloat16).add(1).requires_grad_()
    labels, factor = labels_for(x, 40_000), torch.ones((), device="cuda")

    def forward():
        dropped = layers.dropout(x, 0.5)
        return factor * layers.cross_entropy(dropped, labels), dropped.detach()

    def step(forward):
        loss, dropped = forward()
        return dropped, *torch.autograd.grad(loss, x)

    if how == "captured":
        with torch.cuda.stream(torch.cuda.Stream()):
            step(forward)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            results = step(forward)
    replay = (
        partial(step, compiled(forward, "cuda", mode=how)) if how != "captured" else lambda: graph.replay() or results
    )
    masks = []
    for value in (1, 1, 1, 3, 1):
        factor.fill_(value)
        dropped, gradient = (result.clone() for result in replay())
        wide = dropped.double().requires_grad_()
        (expected,) = torch.autograd.grad(value * functional.cross_entropy(wide, labels), wide)
        close(gradient, 2 * expected * (dropped != 0), atol=1e-9)
        assert not any(torch.equal(dropped != 0, mask) for mask in masks)
        masks.append(dropped != 0)


def test_the_forms_have_gradients(device, draw):
    library, indices = running.library(device), torch.tensor([3, 0, 3, 1, 3], device=device)
    cos, sin = draw(2, 4, 8, dtype=torch.float32).detach()

    def ours(table, gate, x, residual, weight, bias):
        turned = library.rotary(library.embedding(table, indices)[:, None], cos, sin, indices, True)[:, 0]
        losses = library.crossEntropy(library.swiglu(gate, library.tanhGelu(turned)), indices, 0)
        summed, out = library.residualLayerNorm(x, residual, weight, bias, 1e-5)
        return losses.sum() + (summed * out).sum()

    def theirs(table, gate, x, residual, weight, bias):
        turned = rotated(table[indices][:, None], cos.double(), sin.double(), indices, True)[:, 0]
        logits = functional.silu(gate) * functional.gelu(turned, approximate="tanh")
        out = functional.layer_norm(x + residual, [16], weight, bias)
        return functional.cross_entropy(logits, indices, ignore_index=0, reduction="sum") + ((x + residual) * out).sum()

    wide = partial(draw, dtype=torch.float32)
    inputs = [draw(4, 16), draw(5, 16), wide(3, 16), wide(3, 16), wide(16), wide(16)]
    exact = [given.detach().double().requires_grad_() for given in inputs]
    expected = torch.autograd.grad(theirs(*exact), exact)
    for function in (ours, compiled(ours, device, dynamic=True)):
        close(torch.autograd.grad(function(*inputs), inputs), expected, rtol=4e-2, atol=4e-2)
    with refused("autograd"):
        library.rotary(draw(1, 1, 16), cos.clone().requires_grad_(), sin, None, False)


def test_the_manual(device, draw):
    table, tokens = draw(9, 16), torch.arange(4, device=device).view(2, 2)
    names = {"library": running.library(device), "table": table, "tokens": tokens, "labels": tokens + 1}
    exec(block("layers.md#the-rest-of-a-layer python"), names)
    close(names["loss"], functional.cross_entropy((names["x"] @ table.T).mT, tokens + 1))
    assert table.grad.isfinite().all() and table.grad.any()
