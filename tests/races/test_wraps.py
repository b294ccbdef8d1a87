"""An index with an annotation is proved as if it had none. Only launches that are about to wrap it are refused."""

import random

import pytest

from tests.ir.support import checked_kernel
from tests.races.test_launches import PARAMS, START, analysed, refusal
from tests.sources import source_of
from tsuba.races.magnitudes import magnitude
from tsuba.races.subject import Subject
from tsuba.races.wraps import unwrapped, wrapping_steps
from tsuba.ranges.algebra import Algebra, value_at

STRIDED = "for (let k: {} = i; k < n; k += gridDimX() * blockDimX()) a[k] = 1;"
ROWS = "const row = blockIdxX(); for (let k: u32 = t; k < m; k += 64) { const at: u32 = row * m + k; a[at] = 1; }"


@pytest.mark.parametrize(
    "body, largest, wrapping",
    [
        (STRIDED.format("u32"), {"n": 2**32 - 192, "grid": (3, 1, 1)}, {"n": 2**32 - 191, "grid": (3, 1, 1)}),
        (STRIDED.format("u32"), {"n": 2**31, "grid": (2**25, 1, 1)}, {"n": 2**31 + 64, "grid": (2**25 + 1, 1, 1)}),
        (STRIDED.format("i32"), {"n": 2**31 - 128}, {"n": 2**31 - 127}),
        (ROWS, {"m": 2**20, "grid": (2**12, 1, 1)}, {"m": 2**20, "grid": (2**12 + 1, 1, 1)}),
    ],
)
def test_only_a_launch_that_wraps_the_index_is_refused(body, largest, wrapping):
    found = analysed(body)
    assert found.verdict == "none"
    assert [refusal(found, **launch) for launch in ({}, {"n": 0, "m": 0}, largest)] == [None] * 3
    assert refusal(found, **wrapping) == "race"


def test_the_refusal_says_how_to_avoid_the_wrap():
    found = analysed(STRIDED.format("u32"))
    assert "too large for its `u32`" in found.causes[0]
    assert "Leave out its annotation" in str(found.checks[0]["message"])


def test_a_race_without_any_wrap_is_still_refused():
    found = analysed("for (let k: u32 = i; k < n; k += blockDimX()) a[k] = 1;")
    assert (refusal(found), refusal(found, grid=(1, 1, 1))) == ("race", None)


@pytest.mark.parametrize(
    "body",
    [
        "const at: u32 = n + i; a[at] = 1;",
        "const at: u32 = i - 1; if (at < n) a[at] = 1;",
    ],
)
def test_a_harmless_wrap_gets_no_limit(body):
    assert [cause for cause in analysed(body).causes if "too large" in cause] == []


def test_a_hash_is_left_to_wrap():
    kernel = checked_kernel(source_of(PARAMS, f"{START} a[((i * 2654435761) as u32) % n] = 1;", 64))
    assert (steps := wrapping_steps(Subject(kernel))) and unwrapped(kernel, steps) is None


def test_a_magnitude_holds_whatever_the_signs():
    dice, algebra = random.Random(0), Algebra()
    a, b = (algebra.fresh("fact", -9, 9).poly for _ in range(2))
    size = algebra.fresh("fact", 1, 99).poly
    index = algebra.fresh("index", 0, 98, None, size).poly
    for _ in range(300):
        value = dice.choice([index, index - 40, index * a])
        for _ in range(dice.randint(1, 3)):
            kind = dice.choice(["floor", "mod", "div", "rem", "rem", "min", "max"])
            value = algebra.remade(kind, [value, dice.choice([a, b, a * b, a * b, size, size * a])])
        bound = magnitude(algebra, value)
        for _ in range(12):
            known = {a.atom: dice.randint(-9, 9), b.atom: dice.randint(-9, 9), size.atom: dice.randint(1, 99)}
            known[index.atom] = dice.randrange(known[size.atom])
            assert abs(value_at(value, dict(known), int)) <= value_at(bound, dict(known), int), (value, known)
