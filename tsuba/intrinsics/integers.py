"""Operations on integers and their bits, and those that keep integers integer."""

import math

from tsuba.intrinsics.record import GLOBAL, LANG, Intrinsic
from tsuba.ir.types import I32, U32


def _quotient(name: str, function: str, sign: int, half: int) -> Intrinsic:
    """What a rounding function means directly on an integer quotient."""
    return Intrinsic(
        name,
        "quotient",
        "",
        "",
        module=None,
        divides=True,
        evaluate=lambda a, b: sign * ((2 * sign * a + half * b) // (2 * b)),
        cuda=f"ts::{function}({{args}})",
    )


def _extreme(pick_greater: bool, left: float, right: float) -> float:
    if left != left or right != right:
        return math.nan
    return (max if pick_greater else min)(left, right, key=lambda value: (value, math.copysign(1, value)))


INTEGERS = [
    _quotient("ceilDiv", "ceil_div", -1, 0)._replace(
        module=LANG,
        signature="(dividend: number, divisor: number): Integer",
        doc="The quotient of two integers, rounded up, without overflow. It is also a global.",
    ),
    _quotient("floorDiv", "floor_div", 1, 0),
    _quotient("roundDiv", "round_div", 1, 1),
    Intrinsic(
        "clamp",
        "clamp",
        "(value: number, low: number, high: number): number",
        "`Math.min(Math.max(value, low), high)`.",
    ),
    Intrinsic(
        "popcount",
        "count-bits",
        "(value: number): u32",
        "How many bits of an integer are set.",
        evaluate=int.bit_count,
        cuda={"u32": "(unsigned)__popc({0})", "u64": "(unsigned)__popcll({0})"},
        cpu="(unsigned)__builtin_popcountll({0})",
    ),
    Intrinsic(
        "mulHi",
        "high-product",
        "(a: number, b: number): Integer",
        "The upper half of the full product of two 32-bit or two 64-bit integers of one signedness.",
        cuda={
            "i32": "__mulhi({args})",
            "u32": "__umulhi({args})",
            "i64": "__mul64hi({args})",
            "u64": "__umul64hi({args})",
        },
        cpu="ts::high_product({args})",
    ),
    Intrinsic(
        "bitcast",
        "bitcast",
        "<T>(value: number | Indexable<number>): T",
        "The same bits as another type of the same size. Either may be a tuple, which starts with the lowest bits.",
    ),
]

MATH = [
    Intrinsic(
        "Math.abs",
        "magnitude",
        "(x: number): number",
        "Keeps an integer integer.",
        module=GLOBAL,
        evaluate=abs,
        cuda={"f32": "fabsf({0})", "f64": "fabs({0})", "signed": "ts::wrap_abs({0})"},
    ),
    Intrinsic(
        "Math.sign",
        "magnitude",
        "(x: number): number",
        "Keeps an integer integer.",
        module=GLOBAL,
        evaluate=lambda x: 1 if x > 0 else -1 if x < 0 else x,
        cuda="ts::sign_of({0})",
    ),
    *(
        Intrinsic(
            f"Math.{name}",
            "extreme",
            "(...values: number[]): number",
            "Passes NaN on, and keeps integers integer.",
            module=GLOBAL,
            evaluate=evaluate,
            cuda={"float": f"ts::{name}_or_nan({{args}})", "*": f"{name}({{args}})"},
        )
        for name, evaluate in (
            ("min", lambda a, b: _extreme(False, a, b)),
            ("max", lambda a, b: _extreme(True, a, b)),
        )
    ),
    Intrinsic(
        "Math.imul", "word", "(a: number, b: number): i32", "The low 32 bits of the product.", GLOBAL, (I32, I32), I32
    ),
    Intrinsic(
        "Math.clz32",
        "word",
        "(x: number): u32",
        "The leading zeros of the low 32 bits.",
        module=GLOBAL,
        params=(U32,),
        result=U32,
        evaluate=lambda x: 32 - x.bit_length(),
        cuda="(unsigned)__clz({0})",
        cpu="ts::leading_zeros({0})",
    ),
]
