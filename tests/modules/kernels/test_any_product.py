"""The matrix products on random shapes, strides and batches. Values are small integers, so every sum is exact."""

import ctypes
import math
import random

import numpy as np
import pytest
import torch

import tsuba
from tests.modules.kernels.hard_inputs.support import DTYPES
from tsuba.runtime.python.courses import Passed, RoutinePlan

UNTOUCHED = 77


def laid_out(chance, shape, dtype, device, may_repeat=True):
    """A tensor of that shape inside a larger one, which is given too."""
    order, steps, spare = list(range(len(shape))), [1] * len(shape), [0] * len(shape)
    for change in chance.choices(["none", "turn", "pad", "align", "shuffle", "skip"], [6, 3, 1, 2, 1, 0.5], k=2):
        if change == "turn":
            order[-2:] = order[-2:][::-1]
        elif change == "pad":
            spare[order[-1]] = chance.randint(1, 9)
        elif change == "align":
            spare[order[-1]] = -shape[order[-1]] % 8
        elif change == "shuffle":
            chance.shuffle(order)
        elif change == "skip":
            steps[chance.choice(order)] = 2
    strides, size = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = 0 if may_repeat and chance.random() < 0.04 else size * steps[axis]
        size *= shape[axis] * steps[axis] + spare[axis]
    start = chance.choice([64, 64, 64, 64, 65])
    whole = torch.full((size + 200,), UNTOUCHED, dtype=dtype, device=device)
    return whole.as_strided(shape, strides, start), whole


def draw_case(chance, dtype, device, most_work):
    """The operation's name, its arguments, the memory around its result, and the right result."""

    def size():
        rough = int(2 ** chance.uniform(0, 14))
        return chance.choices([rough, -(-rough // 8) * 8, -(-rough // 128) * 128, 1, 0], [3, 8, 3, 1, 0.2])[0]

    def operand(*shape):
        part, whole = laid_out(chance, shape, dtype, device)
        whole.copy_(torch.randint(-1, 2, whole.shape, device=device))
        return part

    while True:
        m, n, k = size(), size(), size()
        batch = [chance.choice([1, 2, 3, 5]) for _ in range(chance.choice([0, 0, 0, 1, 1, 2, 4]))]
        if math.prod(batch) * max(m * n * k, 100 * (m * n + n * k + m * k)) <= most_work:
            break
    out, whole = laid_out(chance, (*batch, m, n), dtype, device, may_repeat=False)
    if chance.random() < 0.4:
        x, weights, bias = operand(*batch, m, k), operand(n, k), [operand(n)] * (chance.random() < 0.7)
        return "linear", [x, weights, *bias, out], whole, x.float() @ weights.float().T + sum(bias)
    fewer = chance.choice([batch, [], [chance.choice([1, size]) for size in batch]])
    left, right = (batch, fewer) if chance.random() < 0.7 else (fewer, batch)
    a, b = operand(*left, m, k), operand(*right, k, n)
    return "matmul", [a, b, out], whole, a.float() @ b.float()


def assert_only_the_result_is_written(arguments, whole, exact):
    case = [
        (tuple(tensor.shape), tensor.stride(), tensor.storage_offset()) for tensor in arguments if tensor is not None
    ]
    assert torch.equal(arguments[-1], exact.to(whole.dtype)), case
    arguments[-1].fill_(UNTOUCHED)
    assert (whole == UNTOUCHED).all(), case


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "count"), [("bf16", 400), ("f16", 20), ("f32", 40)])
def test_on_a_gpu(kind, count):
    library, chance = tsuba.load("@tsuba/kernels"), random.Random(kind)
    for _ in range(count):
        name, arguments, whole, exact = draw_case(chance, DTYPES[kind], "cuda", 2e10)
        for _ in range(2):  # A repeated call takes another path.
            getattr(library, name).launch(*arguments)
            assert_only_the_result_is_written(arguments, whole, exact)


def views_of(call, read, scratch):
    """A launch's arguments, as NumPy sees them."""
    numbers = [read.values[given.position] if isinstance(given, Passed) else given for given in call.arguments]
    starts = [at for at, given in enumerate(numbers) if isinstance(given, tuple)]
    for start, end in zip(starts, [*starts[1:], len(numbers)], strict=True):
        (array, offset), rank = numbers[start], (end - start) // 2
        dtype = np.dtype("f4" if rank == 4 else "f2")
        address = offset + (
            read.values[array] if array < len(read.values) else scratch[array - len(read.values)].data_ptr()
        )
        first = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(address or 256), dtype)
        strides = [stride * dtype.itemsize for stride in numbers[start + 1 + rank : end]]
        yield np.lib.stride_tricks.as_strided(first, numbers[start + 1 : start + 1 + rank], strides)


def is_aligned(view):
    apart = (
        stride % 16 == 0 and stride > 0 for size, stride in zip(view.shape[:-1], view.strides, strict=False) if size > 1
    )
    has_rows = view.shape[-1] == 1 or view.strides[-1] == view.itemsize
    return not view.size or (view.ctypes.data % 16 == 0 and has_rows and all(apart))


def stand_in(name, views):
    """Does what the kernel of this name does, and insists on the layouts that it needs."""
    *inputs, out = views
    if name.startswith("copy"):
        out[...] = inputs[0]
        return
    bias = np.zeros(1) if name.endswith("split") or not inputs[-1].size else inputs[-1]
    if name.endswith("join"):
        sums = inputs[0].sum(1)[..., : out.shape[-1]]
    else:
        kind, _, turns = name.split("_")[2:5]
        is_copied_out = kind in ("wide", "rounds") and not name.endswith("unaligned")
        assert kind == "loose" or all(map(is_aligned, [*inputs[:2], *[out] * is_copied_out])), name
        a, b = (torch.tensor(view.astype("f4")) for view in inputs[:2])
        sums = ((a.mT if turns[0] == "t" else a) @ (b.mT if turns[1] == "t" else b)).numpy()
    if name.endswith("split"):
        out[...] = 0
        out = out[:, 0]
    out[..., : sums.shape[-1]] = sums + bias[: sums.shape[-1]]


@pytest.mark.parametrize(
    ("sm", "multiprocessors", "kinds"), [("90a", 6, {"wide", "rounds", "parts"}), (80, 108, {"wide", "split"})]
)
def test_the_plan_with_stand_ins_for_its_kernels(sm, multiprocessors, kinds):
    """Hundreds of cases reach dozens of kernels, which would take minutes to compile."""
    library, chance, used = tsuba.load("@tsuba/kernels", device="cpu", sm=sm), random.Random(sm), set()
    plans = {
        name: RoutinePlan(name, routine._variants[0], multiprocessors)
        for name, routine in [("matmul", library.matmul.f16), ("linear", library.linear.f16)]
    }
    for _ in range(150):
        name, arguments, whole, exact = draw_case(chance, torch.float16, "cpu", 6e7)
        if name == "linear" and len(arguments) == 3:
            arguments.insert(2, None)
        plan = plans[name]
        course = plan.follow(read := plan.read(arguments, tsuba.device("cpu"), 0))
        scratch = [torch.full((size,), 255, dtype=torch.uint8) for size in course.scratch]
        for call in course.calls:
            stand_in(call.kernel, list(views_of(call, read, scratch)))
            used.update(call.kernel.split("_"))
        assert_only_the_result_is_written(arguments, whole, exact)
    assert used >= {"vector", "loose", "copy", "nn", "nt", "tn", "tt"} | kinds
