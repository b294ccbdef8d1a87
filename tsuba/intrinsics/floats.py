"""Functions of floats, at their operand's width and with JavaScript's meaning."""

import math
from collections.abc import Callable

from tsuba.intrinsics.record import GLOBAL, Intrinsic, Lowering, Ptx
from tsuba.ir.fold import FLOAT_ARITHMETIC, fused_multiply_add
from tsuba.ir.types import F32, F64

_Function = Callable[..., float]


def _total(function: _Function, poles: dict[int, float] | None = None, *, odd: bool = False) -> _Function:
    """Gives NaN and infinities where Python raises."""

    def evaluate(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.copysign(math.inf, x) if odd else math.inf
        except ValueError:
            return next((value for pole, value in (poles or {}).items() if pole == x), math.nan)

    return evaluate


def _rounding(function: Callable[[float], int]) -> _Function:
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


def _half_up(x: float) -> int:
    return math.floor(x) + (x - math.floor(x) >= 0.5)


def power(base: float, exponent: float) -> float:
    if math.isnan(exponent) or (abs(base) == 1 and math.isinf(exponent)):
        return math.nan
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def _libm(name: str) -> Lowering:
    return {"f32": f"{name}f({{args}})", "f64": f"{name}({{args}})"}


_sqrt, _exp, _exp2 = _total(math.sqrt), _total(math.exp), _total(math.exp2)
_log, _log2, _log10 = (_total(log, {0: -math.inf}) for log in (math.log, math.log2, math.log10))
_sin, _cos = _total(math.sin), _total(math.cos)
_divide = FLOAT_ARITHMETIC["div"]


def _rsqrt(x: float) -> float:
    return _divide(1.0, _sqrt(x))


def _signature(operands: str, of: str = "number") -> str:
    return f"({', '.join(f'{name}: number' for name in operands)}): {of}"


def _float(name: str, operands: str, doc: str, evaluate: _Function, libm: str = "") -> Intrinsic:
    widths = (F32,) * len(operands)
    return Intrinsic(
        name, "float", _signature(operands), doc, params=widths, evaluate=evaluate, cuda=_libm(libm or name)
    )


def _math(name: str, evaluate: _Function, operands: str = "x", doc: str = "", form: str = "float") -> Intrinsic:
    return _float(f"Math.{name}", operands, doc, evaluate, name)._replace(module=GLOBAL, form=form)


_CPU_FAST = {
    **{name: f"{name}f({{0}})" for name in ("exp", "log", "sin", "cos", "tanh")},
    **{name: f"ts::flush({name}f(ts::flush({{0}})))" for name in ("exp2", "log2", "sqrt")},
    "rsqrt": "ts::reciprocal_root(ts::flush({0}))",
    "rcp": "ts::flush(1 / ts::flush({0}))",
    "div": "(({0}) / ({1}))",
}


def _fast(name: str, operands: str, doc: str, evaluate: _Function, cuda: Lowering) -> Intrinsic:
    record = _float(f"fast.{name}", operands, doc, evaluate)
    return record._replace(signature=_signature(operands, "f32"), accepts=(F32,), cuda=cuda, cpu=_CPU_FAST[name])


FLOATS = [
    _float("fma", "abc", "`a * b + c`, rounded once.", lambda a, b, c: fused_multiply_add(a, b, c, F64)),
    _float("rsqrt", "x", "`1 / Math.sqrt(x)`, within 2 units in the last place.", _rsqrt)._replace(
        cpu="ts::reciprocal_root({0})"
    ),
    _float("expf", "x", "`Math.exp`, under CUDA's name.", _exp, "exp"),
    _float("exp2", "x", "2 to the power `x`.", _exp2),
    _float("erf", "x", "The error function.", math.erf),
    _float("erfc", "x", "`1 - erf(x)`, accurate for large `x` too.", math.erfc),
    _float("copysign", "xy", "The size of `x` with the sign of `y`.", math.copysign),
]

FAST = [
    _fast("exp2", "x", "2 to the power `x`, in one instruction.", _exp2, Ptx("ex2.approx.ftz.f32 %0, %1;")),
    _fast("exp", "x", "e to the power `x`. The error grows with the size of `x`.", _exp, "__expf({0})"),
    _fast("log2", "x", "The logarithm to base 2, in one instruction.", _log2, Ptx("lg2.approx.ftz.f32 %0, %1;")),
    _fast("log", "x", "The natural logarithm.", _log, "__logf({0})"),
    _fast("sin", "x", "The sine, good between -π and π.", _sin, "__sinf({0})"),
    _fast("cos", "x", "The cosine, good between -π and π.", _cos, "__cosf({0})"),
    _fast("tanh", "x", "The hyperbolic tangent, to about 11 bits.", math.tanh, Ptx("tanh.approx.f32 %0, %1;")),
    _fast("sqrt", "x", "The square root, in one instruction.", _sqrt, Ptx("sqrt.approx.ftz.f32 %0, %1;")),
    _fast("rsqrt", "x", "`1 / sqrt(x)`, in one instruction.", _rsqrt, Ptx("rsqrt.approx.ftz.f32 %0, %1;")),
    _fast("rcp", "x", "`1 / x`, in one instruction.", lambda x: _divide(1.0, x), Ptx("rcp.approx.ftz.f32 %0, %1;")),
    _fast("div", "xy", "`x / y`, as a product with the reciprocal.", _divide, "__fdividef({args})"),
]

_EXACT = "Directly on an integer quotient it gives the exact integer."

MATH = [
    _math("floor", _rounding(math.floor), doc=_EXACT, form="rounding"),
    _math("ceil", _rounding(math.ceil), doc=_EXACT, form="rounding"),
    _math("trunc", _rounding(math.trunc), doc=_EXACT, form="rounding"),
    _math("round", _rounding(_half_up), doc=f"Sends halves up. {_EXACT}", form="rounding")._replace(
        cuda="ts::round_half_up({0})"
    ),
    _math("sqrt", _sqrt, doc="Rounded correctly."),
    _math("pow", power, "xy", "`x ** y`. A whole constant power from 0 up keeps an integer integer.", "power")._replace(
        cuda="ts::power({args})"
    ),
    _math("hypot", math.hypot, "xy", "Takes any number of values.", "hypot"),
    _math("atan2", math.atan2, "yx"),
    _math("cbrt", math.cbrt),
    _math("exp", _exp),
    _math("expm1", _total(math.expm1)),
    _math("log", _log),
    _math("log2", _log2),
    _math("log10", _log10),
    _math("log1p", _total(math.log1p, {-1: -math.inf})),
    _math("sin", _sin),
    _math("cos", _cos),
    _math("tan", _total(math.tan)),
    _math("asin", _total(math.asin)),
    _math("acos", _total(math.acos)),
    _math("atan", math.atan),
    _math("sinh", _total(math.sinh, odd=True)),
    _math("cosh", _total(math.cosh)),
    _math("tanh", math.tanh),
    _math("asinh", math.asinh),
    _math("acosh", _total(math.acosh)),
    _math("atanh", _total(math.atanh, {1: math.inf, -1: -math.inf})),
    Intrinsic("Math.fround", "fround", "(x: number): f32", "Rounds to f32, and keeps a product from fusing.", GLOBAL),
    *(
        Intrinsic(f"Number.{name}", "classify", "(x: number): bool", "", GLOBAL)
        for name in ("isNaN", "isFinite", "isInteger")
    ),
]
