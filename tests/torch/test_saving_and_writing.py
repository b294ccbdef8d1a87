"""Operations whose backward pass gets tensors that are no outputs, or that work in place."""

import gc
import weakref
from functools import partial

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close

import tsuba
from tests.docs.pages import block
from tests.sources import SLOW_DEVICES
from tests.torch.test_op import BACKENDS, doubles, refused


def product(kernels, a, b, by=1.0):
    out = a.new_empty(a.shape)
    kernels.multiply.launch(a.contiguous(), b.contiguous(), out, by, a.numel())
    return out


@pytest.fixture(scope="module")
def cube(kernels):
    def backward(gradient, square, by):
        return product(kernels, gradient, square, 3 * by)

    @tsuba.torch.op(backward=backward, saves="square")
    def cube(x: Tensor, *, by: float = 1.0) -> tuple[Tensor, Tensor]:
        square = product(kernels, x, x)
        return product(kernels, square, x, by), square

    return cube


@pytest.fixture(scope="module")
def multiply_in_place(kernels):
    """`x *= y`, which also gives the sum of the squares of the new `x`."""

    def backward(of_total, of_x, y, old, new_x):
        gradient = of_x + 2 * of_total * new_x
        return product(kernels, gradient, y), product(kernels, gradient, old)

    @tsuba.torch.op(backward=backward, writes="x", saves="old")
    def multiply_in_place(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        old = x.clone()
        kernels.multiply.launch(old, y.contiguous(), x, 1.0, x.numel())
        return x.square().sum(), old

    return multiply_in_place


def outcome(function, *inputs):
    result = function(*inputs)
    return result, *torch.autograd.grad(result.sin().sum(), inputs)


def test_a_saved_tensor_reaches_only_the_backward_pass(cube, device):
    (x,) = doubles(device, 1)
    assert_close(cube(x.detach(), by=2), 2 * x**3)
    assert torch.autograd.gradcheck(cube, x) and torch.autograd.gradcheck(lambda x: cube(x, by=2.0), x)
    assert set(torch.library.opcheck(cube, (x,), {"by": 2.0}).values()) == {"SUCCESS"}
    compiled = torch.compile(lambda x: cube(x.cos()), fullgraph=True, dynamic=True, backend=BACKENDS[device])
    for size in (5, 100):
        (x,) = doubles(device, 1, size)
        assert_close(outcome(compiled, x), outcome(lambda x: x.cos() ** 3, x))


def test_saved_tensors_are_freed_with_the_graph():
    seen = []

    @tsuba.torch.op(backward=lambda gradient, twice: gradient * twice, saves="twice")
    def square(x: Tensor) -> tuple[Tensor, Tensor]:
        assert not (torch.is_grad_enabled() and x.requires_grad)
        return x * x, 2 * x

    def note(tensor):
        seen.append(weakref.ref(tensor))
        return tensor

    gc.disable()
    try:
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            total = square(*doubles("cpu", 1)).sum()
        assert [saved() is None for saved in seen] == [False]
        total.backward()
        assert [saved() is None for saved in seen] == [True]
    finally:
        gc.enable()


def test_autograd_follows_a_write(multiply_in_place, device):
    def ours(a, b):
        x = a + 1
        before = x[1:]
        return multiply_in_place(x, b) / 9 + x + before.sum()

    def theirs(a, b):
        x = (a + 1) * b
        return x.square().sum() / 9 + x + x[1:].sum()

    a, b = doubles(device)
    assert torch.autograd.gradcheck(ours, (a, b)) and torch.autograd.gradcheck(ours, (a.detach(), b))
    assert set(torch.library.opcheck(multiply_in_place, (a.detach().clone(), b)).values()) == {"SUCCESS"}
    for function in (ours, torch.compile(ours, fullgraph=True, dynamic=True, backend=BACKENDS[device])):
        assert_close(outcome(function, a, b), outcome(theirs, a, b))


def test_a_compiled_function_may_write_its_own_argument(multiply_in_place, device):
    compiled = torch.compile(lambda x, y: multiply_in_place(x, y), fullgraph=True, backend=BACKENDS[device])

    def through(operation):
        return lambda a, b: operation(x := a + 1, b) / 9 + x

    a, b = doubles(device)
    assert_close(outcome(through(compiled), a, b), outcome(through(multiply_in_place), a, b))
    assert_close(*(outcome(partial(through(operation), a.detach()), b) for operation in (compiled, multiply_in_place)))
    with pytest.raises(Exception, match="a leaf"):
        compiled(a, b)


@pytest.mark.parametrize("place", SLOW_DEVICES)
def test_inductor_reads_the_old_values_before_a_write(place):
    @tsuba.torch.op(backward=lambda gradient, new_x: gradient * new_x, writes="x")
    def exp_in_place(x: Tensor) -> None:
        x.exp_()

    def through(operation):
        def function(x):
            written = x * 2
            before, turned = written + 1, written.T * 3
            operation(written)
            return written + before + turned

        return function

    compiled, (x,) = torch.compile(through(exp_in_place), fullgraph=True), doubles(place, 1, (3, 3))
    assert_close(outcome(compiled, x), outcome(through(Tensor.exp_), x))
    assert_close(compiled(x.detach()), through(Tensor.exp_)(x.detach()))


def test_a_kernel_that_fills_an_array_takes_a_backward_pass(kernels, device):
    multiply = tsuba.torch.op(
        kernels.multiply, backward=lambda of_out, a, b, by: (of_out * b * by, of_out * a * by, None)
    )

    def into_part_of_a_graph(a, b):
        multiply(a, b, out := a.exp().clone(), 2.0, 5)
        return out

    assert torch.autograd.gradcheck(into_part_of_a_graph, doubles(device))


def test_a_write_that_autograd_cannot_follow_is_refused_before_it_happens(multiply_in_place, device):
    a, b = doubles(device)
    x, plain = a * 1, a.detach().clone()
    for match, arguments in [
        ("got a leaf", (a, b)),
        ("got a view", (x[:], b)),
        ("got a view", (plain[:], b)),
        ("overwrites `y`", (x, x)),
        ("overwrites `y`", (x, x.detach())),
    ]:
        refused("autograd", match, multiply_in_place, *arguments)
    assert torch.equal(x, a) and torch.equal(plain, a) and x._version == plain._version == a._version == 0
    with torch.no_grad():
        multiply_in_place(a[:], b)
    assert_close(a, plain * b)


def test_a_backward_pass_that_would_be_wrong_is_refused(multiply_in_place, cube, device):
    a, b = doubles(device)
    first = multiply_in_place(x := a * 1, b)
    multiply_in_place(x, b)
    refused("autograd", "multiply_in_place.* saved .* modified", first.backward)
    refused("autograd", "no second derivative", torch.autograd.grad, cube(a).sum(), a, create_graph=True)


def test_mistakes_in_a_definition_are_told():
    def pair(x: Tensor) -> tuple[Tensor, Tensor]: ...

    def optional(x: Tensor | None) -> None: ...

    op = tsuba.torch.op
    refused("type-mismatch", "goes with a `backward`", op, pair, saves="kept")
    refused("type-mismatch", "no output", op, pair, saves=["one", "other"], backward=lambda gradient: gradient)
    for name in ("x", "output", "a b"):
        refused("type-mismatch", "unused name", op, pair, saves=name, backward=lambda gradient: gradient)
    refused("type-mismatch", "`x`, `kept`, `output`", op, pair, saves="kept", backward=lambda gradient, kep: gradient)
    refused("type-mismatch", "always a tensor", op, optional, writes="x", backward=lambda gradient: gradient)
    refused("autograd", "Take `new_x`", op, lambda x: None, writes="x", backward=lambda gradient, x: gradient)


def test_the_manuals_operations():
    names = {"tsuba": tsuba, "torch": torch}
    exec(block("pytorch.md#an-operation-with-a-backward-pass python 2"), names)
    exec(block("pytorch.md#an-operation-with-a-backward-pass python 3"), names)
    (x,) = doubles("cpu", 1)
    assert torch.autograd.gradcheck(names["normalize"], x)
    assert torch.autograd.gradcheck(lambda x: names["exp_in_place"](y := x * 2) or y, x)
