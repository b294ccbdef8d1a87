import subprocess
import sys

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close

import tsuba

# Inductor takes a minute to build its C++ for the CPU, so that device stops at the traced graph.
BACKENDS = {"cpu": "aot_eager", "cuda": "inductor"}


def doubles(device, count=2, size=5):
    return [torch.randn(size, dtype=torch.float64, device=device, requires_grad=True) for _ in range(count)]


def refused(code, match, function, *arguments, **named):
    with pytest.raises(tsuba.TsubaError, match=match) as caught:
        function(*arguments, **named)
    assert caught.value.code == code


@pytest.fixture(scope="module")
def product(kernels):
    def forward(a: Tensor, b: Tensor, by: float = 1.0) -> Tensor:
        out = a.new_empty(a.shape)
        kernels.multiply.launch(a.contiguous(), b.contiguous(), out, by, a.numel())
        return out

    def backward(gradient, by, b, a):
        return forward(gradient, b, by), forward(gradient, a, by)

    return tsuba.torch.op(forward, backward=backward)


def test_function_passes_pytorchs_checks(product, device):
    a, b = doubles(device)
    assert_close(product(a, b, by=3), a * b * 3)
    assert set(torch.library.opcheck(product, (a, b, 3.0)).values()) == {"SUCCESS"}
    assert torch.autograd.gradcheck(product, (a, b, 3.0))
    assert torch.autograd.gradcheck(product, (a.detach(), b))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_forward_mode_is_refused(product, device):
    a, b = (each.detach() for each in doubles(device))
    refused("autograd", "forward-mode", torch.func.jvp, product, (a, b), (a, b))
    assert_close(product(a, b), a * b)


def test_compiles_as_one_graph_of_any_size(product, device):
    compiled = torch.compile(
        lambda a, b: product(a.sin(), b, 2.0).sum(), fullgraph=True, dynamic=True, backend=BACKENDS[device]
    )
    for size in (5, 100):
        a, b = doubles(device, size=size)
        assert_close(torch.autograd.grad(compiled(a, b), (a, b)), (2 * a.cos() * b, 2 * a.sin()))


def test_kernel_is_an_operation_that_writes_what_its_manifest_says(kernels, device):
    multiply = tsuba.torch.op(kernels.multiply, name="tests::multiply")
    assert str(multiply._opoverload._schema).endswith("(Tensor a, Tensor b, Tensor(a2!) out, float by, SymInt n) -> ()")
    a, b, out = (each.detach() for each in doubles(device, 3))
    assert set(torch.library.opcheck(multiply, (a, b, out, 2.0, 5)).values()) == {"SUCCESS"}

    def twice(a, out):
        multiply(a, a + 1, out, 2.0, a.numel())
        return out * 2

    assert_close(torch.compile(twice, fullgraph=True, backend=BACKENDS[device])(a, out), 4 * a * (a + 1))
    assert_close(out, 2 * a * (a + 1))


def test_a_plain_launch_bumps_the_version(kernels, device):
    weight, a, out = doubles(device, 3)
    loss = (weight * out).sum()
    for count in (1, 2, 3):
        kernels.multiply.launch(a, a, out, 1.0, 5)
        assert (a._version, out._version) == (0, count)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        fresh = torch.empty_like(a)
    kernels.multiply.launch(a, a, fresh, 1.0, 5)
    assert_close(fresh, a * a)


def test_writing_bumps_the_version(kernels, device):
    multiply = tsuba.torch.op(kernels.multiply)
    weight, a, out = doubles(device, 3)
    a, out = a.detach(), out.detach()
    loss = (weight * out).sum()
    multiply(a, a, out, 1.0, 5)
    assert (a._version, out._version) == (0, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    for arguments in ((a, a, weight), (weight, a, out)):
        refused("autograd", "no_grad", multiply, *arguments, 1.0, 5)
    for version, mode in enumerate((torch.no_grad, torch.inference_mode), 1):
        with mode():
            multiply(a, a, weight, 1.0, 5)
        assert weight._version == version


def test_records_tuples_views_and_nulls_are_flattened(kernels, device):
    refused("launch-config", "grid=", tsuba.torch.op, kernels.shift)
    shift = tsuba.torch.op(kernels.shift, grid=lambda source, *_: (len(source) + 63) // 64)
    x = torch.arange(6.0, device=device)
    out = torch.zeros(3, 2, device=device)
    shift(x[::2], out[:, 1], 0.5, True, None)
    assert out.tolist() == [[0, 0.5], [0, 2.5], [0, 4.5]]
    assert (x._version, out._version) == (0, 1)


def test_what_a_function_writes_is_found_through_views_and_helpers(kernels, device):
    def square_into(out, x):
        kernels.multiply.launch(x, x, out.view(-1), 1.0, x.numel())

    @tsuba.torch.op
    def square(x, out, count):
        square_into(out, x)
        count.add_(1)

    x, out, count = (each.detach() for each in doubles(device, 3))
    assert set(torch.library.opcheck(square, (x, out, count)).values()) == {"SUCCESS"}
    square(x, out, count)
    assert_close(out, x * x)
    assert x._version == 0 and out._version > 0 and count._version > 0


def test_a_write_that_was_not_foreseen_is_refused_before_it_happens(kernels, device):
    def square(x: Tensor, out: Tensor) -> None:
        if x.numel() == 5:
            kernels.multiply.launch(x, x, out, 1.0, 5)

    x, out = (each.detach() for each in doubles(device))
    square(x, torch.empty_like(x))  # So that the launcher for tensors is in place.
    before = out.clone()
    refused("read-only", r'writes=\["out"\]', tsuba.torch.op(square), x, out)
    assert torch.equal(out, before)
    tsuba.torch.op(square, writes=["out"])(x, out)
    assert_close(out, x * x)


def test_backward_takes_several_outputs_and_may_give_none_or_what_it_got(device):
    def backward(first, second, _index, output, *, by):
        return first + second * output[1] * by, first, None

    @tsuba.torch.op(backward=backward)
    def several(
        x: Tensor, y: Tensor, unused: Tensor | None = None, *, by: float = 2.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        return x + y, (x * by).exp(), x.argmax()

    x, y, unused = doubles(device, 3)
    assert torch.autograd.gradcheck(lambda x, y: several(x, y, by=3.0)[:2], (x, y))
    assert set(torch.library.opcheck(several, (x, y), {"by": 3.0}).values()) == {"SUCCESS"}
    several(x, y, unused)[0].sum().backward()
    assert unused.grad is None and y.grad.tolist() == [1] * 5


def test_fake_stands_in_where_forward_needs_data():
    scaled = tsuba.torch.op(lambda x: x * x.max().item(), fake=torch.empty_like)
    assert torch.compile(lambda x: scaled(x) + 1, fullgraph=True, backend="aot_eager")(torch.ones(2) * 3).tolist() == [
        10,
        10,
    ]


def test_operations_of_one_name_stay_apart():
    first, second = (tsuba.torch.op(lambda x, by=by: x * by, name="apart") for by in (2, 3))
    assert (first(torch.ones(1)).item(), second(torch.ones(1)).item(), torch.ops.tsuba.apart(torch.ones(1)).item()) == (
        2,
        3,
        2,
    )


def test_mistakes_are_told(kernels, product, device):
    def with_dict(x: Tensor, options: dict) -> Tensor: ...

    op, (a, b) = tsuba.torch.op, doubles(device)
    refused("type-mismatch", "takes a function", op, 3)
    refused("type-mismatch", "options", op, with_dict)
    refused("type-mismatch", "namespace::name", op, lambda x: x + 1, name="a b")
    refused("type-mismatch", "absent", op, lambda x: x + 1, writes="absent")
    refused("type-mismatch", "any of `x`, `output`", op, lambda x: x + 1, backward=lambda gradient, y: gradient)
    refused("type-mismatch", "0 outputs and for `out`", op, kernels.multiply, backward=lambda: None)
    refused(
        "autograd", "each of `x`, `y`", op(lambda x, y: x + y, backward=lambda gradient: gradient)(a, b).sum().backward
    )
    refused("type-mismatch", "Parameter `a`", product, a.float(), b.float())
    (gradient,) = torch.autograd.grad(product(a, b).sum(), a, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        gradient.sum().backward()


@pytest.mark.gpu
def test_cuda_graph_replays_both_passes(product, device):
    if device != "cuda":
        pytest.skip("needs the kernels for a GPU")
    graphed = torch.cuda.make_graphed_callables(lambda a, b: product(a, b, 2.0), tuple(doubles(device)))
    for _ in range(2):
        a, b = doubles(device)
        result = graphed(a, b)
        assert_close((result, *torch.autograd.grad(result.sum(), (a, b))), (2 * a * b, 2 * b, 2 * a))


def test_without_pytorch_the_extra_is_named():
    script = (
        "import sys, tsuba\nsys.modules['torch'] = None\ntry: tsuba.torch.op\nexcept ImportError as e: print(e.code, e)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("toolchain") and "`[torch]` extra" in done.stdout
