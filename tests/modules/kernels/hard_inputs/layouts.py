"""Tensors of random shapes and layouts, each among elements that nothing may read or write."""

import random

import torch

from tests.modules.kernels.hard_inputs.support import same

POISON = 99


class Layouts:
    def __init__(self, draw, *seed):
        self.draw, self.random, self._placed = draw, random.Random(repr(seed)), []

    def length(self, most, multiple=8):
        """Short and long ones are as likely, and half are whole vectors."""
        length = round(most ** self.random.random())
        return -(-length // multiple) * multiple if self.random.random() < 0.5 else length

    def leading(self, most, dimensions=3):
        """Up to `dimensions` sizes, whose product is at most about `most`."""
        count = self.random.randint(0, dimensions)
        return [round(max(most, 1) ** (self.random.random() / count)) for _ in range(count)]

    def place(self, values):
        """A copy. Half are contiguous, and the others have gaps, a step, exchanged dimensions or an odd address."""
        chance, shape = self.random.random, values.shape
        order, strides, is_plain = list(range(len(shape))), [0] * len(shape), chance() < 0.5
        if not is_plain and chance() < 0.4:
            self.random.shuffle(order)
        stride = 2 if not is_plain and chance() < 0.2 else 1
        for axis in reversed(order):
            strides[axis] = stride
            stride = stride * shape[axis] + (0 if is_plain else self.random.choice([0, 0, 1, 3, 8]))
        start = 64 + (0 if is_plain else self.random.choice([0, 0, 1, 2, 5]))
        filling = torch.nan if values.is_floating_point() else POISON
        whole = torch.full((start + stride + 64,), filling, dtype=values.dtype, device=values.device)
        placed = whole.as_strided(shape, strides, start)
        self._placed.append((whole, placed))
        return placed.copy_(values)

    def normal(self, *shape):
        return self.place(self.draw.normal(*shape))

    def results(self, routine, inputs, scalars=()):
        """Those of a call, once a launch into other layouts has written the same and nothing else."""
        results = routine(*inputs, *scalars)
        results = results if isinstance(results, tuple) else (results,)
        again = routine(*inputs, *scalars)
        for one, other in zip(results, again if isinstance(again, tuple) else (again,), strict=True):
            assert one.is_contiguous() and torch.equal(one.view(torch.uint8), other.view(torch.uint8))
        outputs = [self.place(torch.zeros_like(result)) for result in results]
        routine.launch(*inputs, *outputs, *scalars)
        for output, result in zip(outputs, results, strict=True):
            # Another layout may add in another order.
            slack = 4 * torch.finfo(result.dtype).eps if result.is_floating_point() else 0
            exact = result.double()
            assert same(output.double(), exact).all() or (output - exact).abs().max() <= slack * exact.abs().max()
        self._assert_neighbours_untouched()
        return results

    def _assert_neighbours_untouched(self):
        for whole, placed in self._placed:
            is_untouched = whole.isnan() if whole.is_floating_point() else whole.long() == POISON
            is_untouched.as_strided(placed.shape, placed.stride(), placed.storage_offset()).fill_(True)
            assert is_untouched.all(), f"a write beside a tensor of {placed.shape} with strides {placed.stride()}"
        self._placed.clear()


def random_rows(place, draw, name, longest=300_000, on_cpu=3000, most_rows=4_000_000):
    """Gives layouts and a shape for each case. The CPU gets few and small ones, and one that is as long as it takes."""
    cases, longest, elements = (40, longest, 4_000_000) if place == "cuda" else (10, min(longest, on_cpu), 6000)
    for case in range(cases):
        layouts = Layouts(draw, name, case)
        columns = layouts.length(longest) if case > 1 else longest - case
        rows = min(max(elements // columns, 2 if case == 1 else 1), most_rows)
        yield layouts, (*layouts.leading(rows), columns)
