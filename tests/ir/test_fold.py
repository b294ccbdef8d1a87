"""Folding agrees with NumPy, which shares no code with it."""

import math
import struct

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsuba.ir import fold
from tsuba.ir.types import BF16, F16, F32, F64, I32, U16, U32, U64

seeded = settings(derandomize=True, deadline=None, max_examples=300)


@seeded
@given(st.floats(allow_nan=False))
def test_rounding_a_double(value):
    with np.errstate(over="ignore"):
        assert repr(fold.round_to(value, F32)) == repr(float(np.float32(value)))
        assert repr(fold.round_to(value, F16)) == repr(float(np.float16(value)))


@seeded
@given(st.floats(width=32, allow_nan=False))
def test_rounding_to_bf16(value):
    assert repr(fold.round_to(value, BF16)) == repr(float(np.float32(value).astype(ml_dtypes.bfloat16)))


@seeded
@given(st.floats(allow_nan=False))
def test_bits_go_both_ways(value):
    (bits,) = struct.unpack("<Q", struct.pack("<d", value))
    assert fold.fold("bitcast", [value], F64, U64) == bits
    assert repr(fold.fold("bitcast", [bits], U64, F64)) == repr(value)


def test_every_half():
    for bits, value in enumerate(np.arange(1 << 16, dtype=np.uint16).view(np.float16).tolist()):
        assert repr(fold.fold("bitcast", [bits], U16, F16)) == repr(None if math.isnan(value) else value)


def test_an_integer_rounds_once():
    assert fold.convert(2**53 + 2**29 + 1, F32) == 2**53 + 2**30


@pytest.mark.parametrize(
    "op, values, of, want",
    [
        ("div", (-(2**31), -1), I32, -(2**31)),
        ("rem", (-7, 3), I32, -1),
        ("div", (1, 0), U32, None),
        ("shl", (1, 33), U32, 2),
        ("shr", (-8, 1), I32, -4),
        ("div", (-1.0, 0.0), F32, -math.inf),
    ],
)
def test_edges(op, values, of, want):
    assert fold.fold(op, values, of, of) == want
