"""The gradients of the library's plain forms, against PyTorch's own in f64."""

from functools import partial
from itertools import product
from types import SimpleNamespace

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import tsuba
from tests.docs.pages import block
from tests.modules.kernels import running
from tests.runtime.cuda.support import refused
from tests.torch.test_routines import compiled
from tsuba.torch.derivatives import DERIVATIVES
from tsuba.torch.derivatives.kinds import OwnForward


def sort(keys, *values):
    ordered, order = keys.sort(stable=True)
    return (ordered, values[0].gather(-1, order)) if values else ordered


def layer_norm(x, weight, bias, epsilon):
    return functional.layer_norm(x, weight.shape, weight, bias, epsilon)


def gelu_with_slopes(x, weights, bias, is_tanh):
    sums = functional.linear(x, weights, bias)
    return functional.gelu(sums), torch.ops.aten.gelu_backward(torch.ones_like(sums), sums)


PLAIN = SimpleNamespace(
    matmul=lambda a, b: torch.atleast_2d(a) @ torch.atleast_2d(b),
    linear=functional.linear,
    linearGelu=lambda *given: functional.gelu(functional.linear(*given)),
    linearGeluWithSlopes=gelu_with_slopes,
    softmax=lambda x: x.softmax(-1),
    rmsNorm=lambda x, weight, epsilon: functional.rms_norm(x, weight.shape, weight, epsilon),
    layerNorm=layer_norm,
    sum=lambda x: x.sum(-1, keepdim=True),
    max=lambda x: x.amax(-1, keepdim=True),
    min=lambda x: x.amin(-1, keepdim=True),
    scan=lambda x: x.cumsum(-1),
    transpose=lambda x: torch.atleast_2d(x).mT,
    sort=sort,
)
"""The same forms in PyTorch."""
ROWS = (2, 3, 8)
CALLS = [
    ("softmax", [ROWS]),
    ("rmsNorm", [ROWS, (8,), 1e-3]),
    ("layerNorm", [ROWS, (8,), (8,), 1e-3]),
    ("matmul", [(2, 1, 5, 8), (3, 8, 7)]),
    ("linear", [ROWS, (7, 8), (7,)]),
    ("linearGelu", [ROWS, (7, 8), None]),
    *((name, [ROWS]) for name in ("sum", "max", "min", "scan", "transpose", "sort")),
    ("sort", [ROWS, ROWS]),
]
ODD_SHAPES = [
    *(
        ("matmul", shapes)
        for shapes in product([(5, 4), (4,), (2, 5, 4), (3, 1, 0, 4)], [(4, 3), (1, 4, 3), (2, 4, 3)])
    ),
    ("matmul", [(5, 1), (3,)]),
    ("matmul", [(2, 5, 0), (0, 3)]),
    *((name, [x, (3, 4), *bias]) for name in ("linear", "linearGelu") for x in [(4,), (0, 4)] for bias in ([], [(3,)])),
    *((name, [(5,)]) for name in ("sum", "max", "scan", "transpose", "sort")),
]


def drawn(given, **options):
    """Rounding gives some equal elements."""
    chance = torch.Generator().manual_seed(0)
    return [
        (torch.randn(each, generator=chance).mul(4).round() / 4).to(**options) if isinstance(each, tuple) else each
        for each in given
    ]


def outcome(function, inputs):
    """Its results, and the gradients of a sum of them in which each element has another weight."""
    inputs = [each.detach().requires_grad_() if torch.is_tensor(each) else each for each in inputs]
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    weights = [drawn([tuple(result.shape)], dtype=result.dtype, device=result.device)[0] + 1 for result in results]
    return [*results, *torch.autograd.grad(results, list(filter(torch.is_tensor, inputs)), weights)]


def assert_like_pytorch(got, function, inputs, tolerance):
    expected = outcome(function, [each.cpu().double() if torch.is_tensor(each) else each for each in inputs])
    torch.testing.assert_close([each.cpu().double() for each in got], expected, rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def library(device):
    return running.library(device)


@pytest.mark.parametrize(("name", "given"), CALLS)
def test_gradients(library, device, name, given):
    if device == "cpu" and name not in ("layerNorm", "matmul", "scan", "sort"):
        pytest.skip("its kernels are slow to compile, and the tests below have its gradient")
    for dtype in [torch.float32, *[torch.bfloat16] * (device == "cuda" and name not in ("scan", "sort"))]:
        inputs = drawn(given, dtype=dtype, device=device)
        got = outcome(library[name], inputs)
        assert_like_pytorch(got, getattr(PLAIN, name), inputs, 1e-4 if dtype is torch.float32 else 0.1)


def test_each_gradient_alone_on_odd_shapes():
    """PyTorch stands in for the kernels here, so that many shapes are quick to try."""
    for name, given in [*CALLS[3:], *ODD_SHAPES]:
        function = getattr(PLAIN, name)
        for wanted in (at for at, shape in enumerate(given) if shape):
            inputs = drawn(given, dtype=torch.float64)
            output = function(*inputs[:wanted], inputs[wanted].requires_grad_(), *inputs[wanted + 1 :])
            results = output if isinstance(output, tuple) else (output,)
            gradients = [torch.randn_like(result) for result in results]
            total = sum((result * gradient).sum() for result, gradient in zip(results, gradients, strict=True))
            entry = DERIVATIVES[name]
            *_, saved, backward = (
                entry.record(PLAIN, *inputs) if isinstance(entry, OwnForward) else entry(PLAIN, output, *inputs)
            )
            expected = torch.autograd.grad(total, inputs[wanted])[0]
            torch.testing.assert_close(backward(*gradients, *saved)[wanted], expected, msg=f"{name} {given} {wanted}")


@pytest.mark.gpu
@pytest.mark.parametrize(("tokens", "dtype"), [(5, torch.float32), (2100, torch.bfloat16)])
def test_a_last_layer_with_its_loss(tokens, dtype):
    x, weights = drawn([(tokens, 24), (1088, 24)], dtype=dtype, device="cuda")
    inputs, labels = [x / 4, weights], torch.randint(1088, [tokens], generator=torch.Generator().manual_seed(0))
    labels[1] = -100
    library, on_gpu = running.library("cuda"), labels.cuda()

    def ours(x, weights):
        return library.linearCrossEntropy(x, weights, on_gpu, -100)

    def plain(x, weights):
        return functional.cross_entropy(x @ weights.T, labels, reduction="none")

    for function in (ours, compiled(ours, dynamic=True)[0]):
        assert_like_pytorch(outcome(function, inputs), plain, inputs, 1e-4 if dtype is torch.float32 else 0.05)


@pytest.mark.parametrize(("name", "given"), CALLS)
def test_tracing_a_gradient_fixes_no_size(library, device, name, given):
    def gradients(*inputs):
        results = library[name](*inputs)
        results = results if isinstance(results, tuple) else (results,)
        return torch.autograd.grad(results, list(filter(torch.is_tensor, inputs)), list(map(torch.ones_like, results)))

    inputs = drawn(given, dtype=torch.float32, device=device)
    tensors = [each.requires_grad_() for each in inputs if torch.is_tensor(each)]
    trace = make_fx(lambda *tensors: gradients(*tensors, *inputs[len(tensors) :]), tracing_mode="symbolic")(*tensors)
    for node, tensor in zip(trace.graph.output_node().args[0], tensors, strict=True):
        sizes = zip(node.meta["val"].shape, tensor.shape, strict=True)
        assert all(size == 1 or not symbol.node.expr.is_number for symbol, size in sizes)


def test_the_manuals_model_compiles_once_for_every_size(library, device, monkeypatch):
    def model(library, compile):
        monkeypatch.setattr(tsuba, "load", lambda name: library)
        names = {"tsuba": tsuba, "torch": SimpleNamespace(compile=lambda fullgraph: compile)}
        exec(block("pytorch.md#the-library python"), names)
        return names["probabilities"]

    run, counter = model(library, partial(compiled, dynamic=True))
    for batch, rows in [(2, 3), (5, 4)]:
        inputs = drawn([(batch, rows, 8), (8,), (7, 8)], dtype=torch.float32, device=device)
        assert_like_pytorch(outcome(run, inputs), model(PLAIN, lambda function: function), inputs, 1e-3)
    assert counter.frame_count == 1


def test_a_gradient_that_the_library_lacks_is_an_error(library, device):
    x = torch.ones(ROWS, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(library.softmax.f32(x).square().sum(), x, create_graph=True)
    with refused("autograd", "`softmaxBackward` has no backward pass"):
        gradient.sum().backward()
