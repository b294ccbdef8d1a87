"""Routines under autograd and `torch.compile`, by themselves and inside operations."""

import copy

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx

import tsuba
from tests.routines.test_python import ROUTINES
from tests.runtime.cuda.support import refused

MORE = """
export const firstRows = routine(
  { name: "first_rows", results: (x, o) => ({ out: [Math.min(x.shape[0], ceilDiv(o.most[0], 2)), x.shape[1]] }) },
  (x: const_view<f32, 2>, options: { most: [u32]; by: f32 }, out: view<f32, 2>) => {
    scale.launch({}, x.slice(0, out.shape[0]), out, options.by);
  },
);
"""


@pytest.fixture(scope="module")
def made(device):
    return tsuba.compile(ROUTINES.replace("i32, view }", "i32, u32, view }") + MORE, device=device)


def compiled(function, **options):
    torch._dynamo.reset()
    counter = CompileCounterWithBackend("aot_eager")
    return torch.compile(function, backend=counter, **{"fullgraph": True} | options), counter


def test_calls_compile_once_for_every_size(made, device):
    def function(x, counts):
        turned, total = made.turnAndTotal(made.scale(x, 2.0))
        return turned + total, made.total(counts), made.firstRows(x, {"by": 3.0, "most": (x.shape[1],)})

    run, counter = compiled(function, dynamic=True)
    for rows, columns in [(5, 7), (9, 4), (3, 11)]:
        x = torch.arange(rows * columns, dtype=torch.float32, device=device).reshape(rows, columns)
        counts = torch.ones(rows + 20, dtype=torch.int32, device=device)
        moved, count, first = run(x, counts)
        assert torch.equal(moved, 2 * x.T + 2 * x.sum()) and count.tolist() == [rows + 20]
        assert torch.equal(first, 3 * x[: (columns + 1) // 2])
    assert counter.frame_count == 1


def test_results_without_data_have_the_shapes_of_real_ones(made, device):
    for shape in [(5,), (1, 5), (2, 0, 3), (3, 1, 2)]:
        assert made.scale(torch.empty(shape, device="meta"), 2).shape == shape
    torch.library.opcheck(tsuba.torch.op(made.turnAndTotal), (torch.ones(3, 4, device=device).T,))
    with refused("type-mismatch", "rank up to 3"):
        made.scale(torch.empty(1, 1, 1, 1, device="meta"), 2)
    with refused("launch-config", "`by` is missing"):
        made.scale(torch.empty(1, device="meta"))


def test_a_trace_on_real_tensors_holds_the_call(made, device):
    x = torch.ones(2, 3, device=device)
    made.scale(x, 2.0)
    assert torch.equal(make_fx(lambda x: made.scale(x, 2.0))(x)(3 * x), 6 * x)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_missing_backward_pass_is_an_error_when_it_is_needed(made, device, is_compiled):
    def function(x):
        return made.scale(x, 2.0) + x

    x = torch.ones(2, 3, device=device, requires_grad=True)
    with torch.no_grad():
        assert not function(x).requires_grad
    out = (compiled(function)[0] if is_compiled else function)(x)
    assert torch.equal(out, 3 * x)
    with refused("autograd", "`scale` has no backward pass"):
        out.sum().backward()


def test_a_routine_takes_a_backward_pass(made, device):
    scale = tsuba.torch.op(made.scale, backward=lambda gradient, by: made.scale(gradient, by))
    for function in (scale, compiled(scale)[0]):
        x = torch.ones(2, 3, device=device, requires_grad=True)
        function(x, 4.0).sum().backward()
        assert torch.equal(x.grad, torch.full_like(x, 4))


def test_operations_find_what_routines_write(made, device):
    corner = tsuba.torch.op(made.scaleCorner)

    @tsuba.torch.op
    def total_into(x, out) -> None:
        made.total.launch(made.scale(x, 2.0), out)

    def function(x):
        out, total = torch.zeros_like(x), x.new_zeros(1)
        corner(x, out)
        total_into(out[0], total)
        return total

    assert compiled(function)[0](torch.ones(3, 4, device=device)).tolist() == [12]


def test_what_cannot_be_traced_breaks_the_graph(made, device):
    ones = made.scale.device.upload(torch.ones(3))

    def function(x, out):
        made.total.launch(x + 1, out)
        return made.total(ones), out + 1

    total, out = compiled(function, fullgraph=False)[0](torch.ones(3, device=device), torch.zeros(1, device=device))
    assert tsuba.gather(total).tolist() == [3] and out.tolist() == [7]


def test_a_copy_of_a_model_shares_its_kernels(made):
    model = torch.nn.Module()
    model.parts = [made, made.total, made.scale, made["scale_rows"]]
    assert copy.deepcopy(model).parts == model.parts


def test_wrong_uses_are_named(made, device):
    x = torch.ones(3, device=device, requires_grad=True)
    with refused("type-mismatch", "one of their members"):
        tsuba.torch.op(made.total)
    with refused("autograd", "current stream"):
        made.scale(x, 2.0, stream=made.scale.device.stream())
    with refused("type-mismatch", "Parameter `by`"):
        made.scale(x, "2")
    with refused("autograd", "forward-mode"):
        torch.func.jvp(lambda x: made.scale(x, 2.0), (x.detach(),), (x.detach(),))
