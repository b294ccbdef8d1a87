"""Values that real models meet, and the rule that holds a kernel's result to PyTorch's."""

import os
import zlib

import pytest
import torch

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i32": torch.int32}
FLOATS = ["f32", "f16", "bf16"]
LONG = 70_001
"""Past the 65,535 blocks that a grid has along y and z."""
EPSILON = 1e-5


def shapes_for(place, usual, long=None):
    """`usual` with each axis in turn at 0 and 1, and on a GPU at LONG too, beside the sizes of `long`."""
    changes = [(usual, 0), (usual, 1), *([(long or usual, LONG)] if place == "cuda" else [])]
    return [(*shape[:axis], size, *shape[axis + 1 :]) for shape, size in changes for axis in range(len(usual))]


def places(on_cpu, on_gpu=FLOATS, portable=()):
    """Gives a test `place` and `kind`. Compiling for the CPU is slow, so only a GPU runs every kind."""
    cases = [*(("cpu", kind) for kind in on_cpu), *(("portable", kind) for kind in portable)]
    cases += [pytest.param("cuda", kind, marks=pytest.mark.gpu) for kind in on_gpu]
    return pytest.mark.parametrize(("place", "kind"), cases)


def sweep(on_cpu, on_gpu=FLOATS):
    """As `places`, but TSUBA_TEST_EVERY_TARGET=1 has the CPU run every kind too."""
    return places(on_gpu if os.environ.get("TSUBA_TEST_EVERY_TARGET") else on_cpu, on_gpu)


class Draw:
    """Makes tensors of one type for one place. The same seed always gives the same ones."""

    def __init__(self, place, kind, *seed):
        self.device, self.dtype = "cuda" if place == "cuda" else "cpu", DTYPES[kind]
        self.generator = torch.Generator(self.device).manual_seed(zlib.crc32(repr((kind, seed)).encode()))

    def normal(self, *shape):
        return self.hard("normal", *shape)

    def integers(self, low, high, *shape):
        return torch.randint(low, high, shape, generator=self.generator, device=self.device, dtype=torch.int32)

    def blank(self, *shape, kind=None):
        """An output. It starts with a value that no test expects."""
        return torch.full(shape, -123, device=self.device, dtype=DTYPES.get(kind, self.dtype))

    def hard(self, name, *shape):
        """Values of the sort that `name`, a key of HARD, says. Those that vary by row do so along the last axis."""
        x, chance = (
            draw(shape, generator=self.generator, device=self.device, dtype=torch.float64)
            for draw in (torch.randn, torch.rand)
        )
        values = HARD[name](x, chance, torch.finfo(self.dtype)).to(self.dtype)
        return with_any_nans(values, chance < 0.5)


def with_any_nans(values, are_negative):
    """Gives the NaNs both signs, and two payloads."""
    bits = {2: torch.int16, 4: torch.int32}[values.element_size()]
    quiet = torch.tensor(torch.nan, dtype=values.dtype).abs().view(bits).item()
    nans = torch.where(are_negative, quiet + torch.iinfo(bits).min, quiet | 1).to(bits)
    return torch.where(values.isnan(), nans, values.view(bits)).view(values.dtype)


def rarely(x, chance, value):
    """Puts `value` in about two places of each row, in half of the rows."""
    is_chosen = (chance * 1000 % 1 < 2 / max(x.shape[-1], 1)) & (
        chance[..., :1] * 100 % 1 < 0.5 if x.ndim > 1 else True
    )
    return torch.where(is_chosen, value, x)


FINITE = {
    "normal": lambda x, chance, info: x,
    "wide": lambda x, chance, info: 30 * x,
    "positive": lambda x, chance, info: chance,
    "huge": lambda x, chance, info: x * min(info.max / 8, 1e15),
    "near the limit": lambda x, chance, info: x * (info.max / 8),
    "tiny": lambda x, chance, info: x * max(info.tiny, 1e-25),
    "zero": lambda x, chance, info: 0 * x,
    "constant": lambda x, chance, info: 0 * x + x[..., :1],
    "huge constant": lambda x, chance, info: 0 * x + x[..., :1] * (info.max / 8),
    "a mean of 5": lambda x, chance, info: x + 5,
    "a large mean": lambda x, chance, info: x + 1 / (8 * info.eps),
    "outliers": lambda x, chance, info: rarely(x, chance, 3000.0),
    "ties": lambda x, chance, info: x.round(),
}
HARD = {
    **FINITE,
    "a mask": lambda x, chance, info: torch.where(chance < 0.7, -torch.inf, x),
    "the lowest as a mask": lambda x, chance, info: torch.where(chance < 0.7, info.min, x),
    "masked rows": lambda x, chance, info: torch.where(chance[..., :1] < 0.5, -torch.inf, x),
    "infinity": lambda x, chance, info: rarely(x, chance, torch.inf),
    "both infinities": lambda x, chance, info: rarely(x, chance, x * torch.inf),
    "nan": lambda x, chance, info: rarely(x, chance, torch.nan),
}
SUMMABLE = [name for name in HARD if name not in ("near the limit", "huge constant", "the lowest as a mask")]
"""With the others, whether a partial sum overflows depends on the order of adding."""


def same(a, b):
    return (a == b) | (a.isnan() & b.isnan())


def assert_accurate(found, operation, *inputs, case=None, size=0.0):
    """`operation` is PyTorch's. The greatest error may be twice that of PyTorch in the inputs' type.

    PyTorch is sometimes exact by luck, so its error counts as at least one rounding of the greatest result. In f32
    that is two roundings, as the steps before the last are no more precise than the result. Where terms cancel, `size`
    says how large they are, and counts as a result.

    Where the result in f64 is NaN or too large for the type, `found` must have that, or what PyTorch has.
    """
    exact = operation(*(given.double() if given.is_floating_point() else given for given in inputs))
    theirs = operation(*inputs)
    assert found.shape == exact.shape and found.dtype == theirs.dtype, case
    rounded = exact.to(found.dtype)
    is_finite = rounded.isfinite()
    assert (is_finite | same(found, rounded) | same(found, theirs)).all(), f"{case}: a NaN or an infinity is missing"
    is_compared = is_finite & theirs.isfinite()
    if not is_compared.any():
        return
    error, their_error = ((result.double() - exact)[is_compared].abs().max().item() for result in (found, theirs))
    info = torch.finfo(found.dtype)
    rounding = max(exact[is_compared].abs().max().item(), float(size), info.tiny) * info.eps / 2
    assert error <= 2 * max(their_error, rounding * (2 if found.dtype == torch.float32 else 1)), (
        f"{case}: off by {error:.3g}, where PyTorch is off by {their_error:.3g} and a rounding is {rounding:.3g}"
    )


def assert_same_bits(found, expected, case=None):
    assert found.shape == expected.shape and found.dtype == expected.dtype, case
    bits = {2: torch.int16, 4: torch.int32}[found.element_size()]
    assert torch.equal(found.view(bits), expected.view(bits)), case
