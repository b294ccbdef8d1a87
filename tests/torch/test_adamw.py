"""`tsuba.torch.AdamW`, against PyTorch's own."""

import copy
import io

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close

import tsuba
from tests.docs.pages import block
from tests.torch.test_op import BACKENDS, refused
from tsuba.torch.loading import library_on

SHAPES = [(), (0,), (7,), (3, 5), (70, 61), (2, 3, 4, 5)]


def parameters(device, dtype=torch.float32):
    """Every type holds their values. The last is not contiguous."""
    chance = torch.Generator().manual_seed(0)
    *others, last = (torch.randn(shape, generator=chance).bfloat16().to(device, dtype) for shape in SHAPES)
    return [weight.requires_grad_() for weight in (*others, last.to(memory_format=torch.channels_last))]


def optimizer_of(kind, weights, **options):
    groups = [{"params": weights[::2], "weight_decay": 0.3}, {"params": weights[1::2], "betas": (0.5, 0.9), "eps": 0.1}]
    return kind(groups, lr=0.01, **options)


def train(optimizer, weights, steps, factor=1.0, **options):
    for step in steps:
        chance = torch.Generator().manual_seed(step)
        for at, weight in enumerate(weights):
            gradient = torch.randn(weight.shape, generator=chance).bfloat16().to(weight) * factor
            weight.grad = None if (step + at) % 4 == 0 else gradient
        optimizer.step(**options)


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_follows_pytorchs_with_groups_and_a_scheduler(device, dtype):
    ours, theirs = parameters(device, dtype), parameters(device)
    optimizers = optimizer_of(tsuba.torch.AdamW, ours), optimizer_of(torch.optim.AdamW, theirs)
    for optimizer, weights in zip(optimizers, (ours, theirs), strict=True):
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)
        for step in range(9):
            train(optimizer, weights, [step])
            scheduler.step()
    precise = [optimizers[0].state[weight].get("master", weight) for weight in ours]
    assert_close(precise, theirs)
    assert_close([weight.to(dtype) for weight in precise], ours, rtol=0, atol=0)


def test_a_saved_state_goes_on_with_the_same_bits(device):
    weights = parameters(device, torch.bfloat16)
    train(first := optimizer_of(tsuba.torch.AdamW, weights), weights, range(3))
    loaded, (copied, third) = copy.deepcopy(weights), copy.deepcopy((weights, first))
    (second := optimizer_of(tsuba.torch.AdamW, loaded)).load_state_dict(through_a_file(first.state_dict()))
    for optimizer, own in ((first, weights), (second, loaded), (third, copied)):
        train(optimizer, own, range(3, 6))
        assert_close((own, optimizer.state_dict()), (weights, first.state_dict()), rtol=0, atol=0)


@pytest.mark.parametrize("kinds", [(tsuba.torch.AdamW, torch.optim.AdamW), (torch.optim.AdamW, tsuba.torch.AdamW)])
def test_each_loads_the_others_state(device, kinds):
    weights, expected = parameters(device), parameters(device)
    train(optimizer_of(torch.optim.AdamW, expected), expected, range(6))
    first, second = (optimizer_of(kind, weights) for kind in kinds)
    train(first, weights, range(3))
    second.load_state_dict(through_a_file(first.state_dict()))
    train(second, weights, range(3, 6))
    assert_close(weights, expected)


def test_small_steps_add_up_only_in_masters_which_never_undo_a_write(device):
    kept, plain = (torch.ones(2, dtype=torch.bfloat16, device=device, requires_grad=True) for _ in range(2))
    optimizer = tsuba.torch.AdamW(
        [{"params": kept}, {"params": plain, "master_weights": False}], 1e-3, weight_decay=0, fused=True
    )
    kept.grad = plain.grad = torch.ones_like(kept)
    for step in range(125):
        if step == 50:
            kept.data[1] = 0.2
        optimizer.step()
    assert (kept.tolist(), plain.tolist()) == ([0.875, 0.125], [1, 1])


def test_scale_multiplies_the_gradients_and_a_closure_gives_the_loss(device):
    ours, theirs = parameters(device), parameters(device)
    train(optimizer := optimizer_of(tsuba.torch.AdamW, ours), ours, range(3), scale=torch.tensor(0.25))
    train(optimizer_of(torch.optim.AdamW, theirs), theirs, range(3), factor=0.25)
    assert_close(ours, theirs)
    with torch.no_grad():
        assert optimizer.step(lambda: ours[0] * 2).requires_grad


def test_a_step_that_is_refused_changes_nothing(device):
    for options in ({"lr": -1}, {"betas": (0.9, 1)}, {"eps": float("nan")}, {"weight_decay": -1}):
        refused("out-of-range", next(iter(options)), tsuba.torch.AdamW, parameters(device), **options)
    good, wide, sparse = (torch.ones(2, dtype=dtype, device=device) for dtype in (None, torch.float64, None))
    good.grad, wide.grad, sparse.grad = good.clone(), wide.clone(), sparse.to_sparse()
    for match, group in [("float64", [wide]), ("sparse", [sparse]), ("amsgrad", [])]:
        optimizer = tsuba.torch.AdamW([good])
        optimizer.add_param_group({"params": group, "amsgrad": not group})
        refused("type-mismatch", match, optimizer.step)
        assert good.tolist() == [1, 1] and not optimizer.state


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_cannot_capture_a_step():
    optimizer = tsuba.torch.AdamW(parameters("cuda"))
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        refused("launch-config", "cannot capture", optimizer.step)


def test_an_operation_launches_on_lists(device):
    def launch(weights: list[Tensor], gradients: list[Tensor], means: list[Tensor], squares: list[Tensor]) -> None:
        kernel = library_on(torch.device(device)).adamW.f32
        kernel.launch_each(weights, gradients, means, squares, None, None, 0.5, 0.9, 0.99, 0.0, 0.0, 1)

    def lists():
        return [[torch.full([size], value, device=device) for size in (3, 5)] for value in (2.0, 7.0, 0.0, 0.0)]

    descend = tsuba.torch.op(launch)
    assert set(torch.library.opcheck(descend, tuple(lists())).values()) == {"SUCCESS"}
    torch.compile(lambda *given: descend(*given), fullgraph=True, backend=BACKENDS[device])(*(given := lists()))
    assert_close(torch.cat(given[0]), torch.full([8], 1.5, device=device))
    refused("read-only", "`means`", tsuba.torch.op(launch, writes=["weights", "squares"]), *lists())


def test_the_manuals_step(device):
    model, x = torch.nn.Linear(4, 4, device=device), torch.ones(4, dtype=torch.bfloat16, device=device)
    before = model.bias.detach().bfloat16().float()
    exec(block("pytorch.md#adamw python"), names := {"tsuba": tsuba, "model": model, "x": x})
    assert_close(names["optimizer"].state[model.bias]["master"], before - 3e-4 * model.bias.grad.float().sign())
