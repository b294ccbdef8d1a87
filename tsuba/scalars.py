"""The table of scalar types, with each one's spelling in every language and library that Tsuba talks to.

The compiler and the Python runtime read it directly. `python -m tools.scalars` writes the TypeScript tables from it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FloatFormat:
    precision: int
    """The bits of the significand, its leading one included."""
    bias: int
    has_infinity: bool = True
    """Without infinities, the top exponent holds ordinary numbers, and only its last value is NaN."""

    @property
    def least_exponent(self) -> int:
        """The smallest subnormal is 2 to this power."""
        return 2 - self.bias - self.precision

    @property
    def largest_bits(self) -> int:
        """The encoding of the largest finite value."""
        per_exponent = 1 << (self.precision - 1)
        return (2 * self.bias + 1) * per_exponent - 1 if self.has_infinity else (2 * self.bias + 2) * per_exponent - 2

    @property
    def largest(self) -> float:
        return self.magnitude(self.largest_bits)

    def magnitude(self, bits: int) -> float:
        """The value of an encoding that is finite and has no sign."""
        biased, fraction = divmod(bits, 1 << (self.precision - 1))
        significand = fraction + ((biased > 0) << (self.precision - 1))
        return math.ldexp(significand, max(biased - 1, 0) + self.least_exponent)


@dataclass(frozen=True)
class ScalarType:
    name: str
    kind: Literal["bool", "signed", "unsigned", "float"]
    bits: int
    cpp: str
    """Its type in generated CUDA and C++."""
    c: str
    """Its type in a generated C header."""
    wgsl: str | None
    """The WGSL type that holds a value of it, or None if WebGPU lacks it."""
    numpy: str
    """Its name in NumPy (or ml_dtypes) and in PyTorch."""
    struct: str
    """Its code in Python's `struct`. A float that `struct` lacks is packed as its bits."""
    javascript: str
    """The name in the typed array and the `DataView` methods that hold its bits, as in `Uint16Array`."""
    dlpack: int
    """Its `DLDataTypeCode`."""
    libtorch: int
    """Its `c10::ScalarType`."""
    safetensors: str
    format: FloatFormat | None = None

    @property
    def size(self) -> int:
        return self.bits // 8

    @property
    def min(self) -> int:
        """An integer's least value."""
        return -(1 << (self.bits - 1)) if self.kind == "signed" else 0

    @property
    def max(self) -> int:
        """An integer's greatest value."""
        return self.min + (1 << self.bits) - 1

    @property
    def is_narrow_float(self) -> bool:
        return self.kind == "float" and self.bits < 32


_E4M3, _E5M2 = FloatFormat(4, 7, has_infinity=False), FloatFormat(3, 15)
_HALF, _BRAIN, _SINGLE, _DOUBLE = FloatFormat(11, 15), FloatFormat(8, 127), FloatFormat(24, 127), FloatFormat(53, 1023)

_ROWS = (
    ScalarType("bool", "bool", 8, "bool", "bool", "bool", "bool", "?", "Uint8", 6, 11, "BOOL"),
    ScalarType("i8", "signed", 8, "signed char", "int8_t", "i32", "int8", "b", "Int8", 0, 1, "I8"),
    ScalarType("i16", "signed", 16, "short", "int16_t", "i32", "int16", "h", "Int16", 0, 2, "I16"),
    ScalarType("i32", "signed", 32, "int", "int32_t", "i32", "int32", "i", "Int32", 0, 3, "I32"),
    ScalarType("i64", "signed", 64, "long long", "int64_t", "vec2u", "int64", "q", "BigInt64", 0, 4, "I64"),
    ScalarType("u8", "unsigned", 8, "unsigned char", "uint8_t", "u32", "uint8", "B", "Uint8", 1, 0, "U8"),
    ScalarType("u16", "unsigned", 16, "unsigned short", "uint16_t", "u32", "uint16", "H", "Uint16", 1, 27, "U16"),
    ScalarType("u32", "unsigned", 32, "unsigned", "uint32_t", "u32", "uint32", "I", "Uint32", 1, 28, "U32"),
    ScalarType(
        "u64", "unsigned", 64, "unsigned long long", "uint64_t", "vec2u", "uint64", "Q", "BigUint64", 1, 29, "U64"
    ),
    ScalarType("f32", "float", 32, "float", "float", "f32", "float32", "f", "Float32", 2, 6, "F32", _SINGLE),
    ScalarType("f64", "float", 64, "double", "double", None, "float64", "d", "Float64", 2, 7, "F64", _DOUBLE),
    ScalarType(
        "f8e4m3", "float", 8, "ts::e4m3", "uint8_t", None, "float8_e4m3fn", "B", "Uint8", 10, 24, "F8_E4M3", _E4M3
    ),
    ScalarType(
        "f8e5m2", "float", 8, "ts::e5m2", "uint8_t", None, "float8_e5m2", "B", "Uint8", 12, 23, "F8_E5M2", _E5M2
    ),
    ScalarType("f16", "float", 16, "ts::half", "uint16_t", "u32", "float16", "e", "Uint16", 2, 5, "F16", _HALF),
    ScalarType(
        "bf16", "float", 16, "ts::bfloat16", "uint16_t", "u32", "bfloat16", "H", "Uint16", 4, 15, "BF16", _BRAIN
    ),
)

SCALAR_TYPES = {row.name: row for row in _ROWS}

ALIASES = {"isize": "i64", "usize": "u64"}
"""Other names that users may write."""

TYPED_ARRAYS = {
    f"{row.javascript}Array": row.name for row in _ROWS if row.kind != "bool" and not row.is_narrow_float
} | {"Float16Array": "f16"}
"""The scalar that each of JavaScript's typed arrays holds."""


def number_text(value: float) -> str:
    """As JavaScript's `String` gives it."""
    if isinstance(value, bool):
        return str(value).lower()
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if value == int(value) and abs(value) < 1e21:
        return str(int(value))
    digits, _, exponent = repr(float(value)).partition("e")
    if exponent and -7 < int(exponent) < 0:
        sign, zeros = "-" * (value < 0), "0" * (-int(exponent) - 1)
        return f"{sign}0.{zeros}{digits.lstrip('-').replace('.', '')}"
    return f"{digits}e{int(exponent):+d}" if exponent else digits
