"""How WGSL holds the language's scalars, and which names it leaves free.

A narrow integer is an i32 or u32 within its own range, a 16-bit float is its bits, and a 64-bit integer is a `vec2u`
with the low word first.
"""

from __future__ import annotations

import math
import struct

from tsuba.emit.c.names import Names, spell
from tsuba.ir.fold import bits_of
from tsuba.ir.nodes import Number
from tsuba.ir.types import ALL_SCALARS, BOOL, F32, I32, U32, Scalar
from tsuba.scalars import SCALAR_TYPES

TYPES = {ALL_SCALARS[name]: row.wgsl for name, row in SCALAR_TYPES.items() if row.wgsl}
WORKGROUP_ALIGN = 16
"""WebGPU counts each workgroup variable in multiples of this."""

_RESERVED = """
    alias break case const const_assert continue continuing default diagnostic discard else enable false fn for if let
    loop override requires return struct switch true var while
    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become binding_array cast
    catch class co_await co_return co_yield coherent column_major common compile compile_fragment concept const_cast
    consteval constexpr constinit crate debugger decltype delete demote demote_to_helper do dynamic_cast enum explicit
    export extends extern external fallthrough filter final finally friend from fxgroup get goto groupshared highp impl
    implements import inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent noperspective null nullptr of
    operator package packoffset partition pass patch pixelfragment precise precision premerge priv protected pub public
    readonly ref regardless register reinterpret_cast require resource restrict self set shared sizeof smooth snorm
    static static_assert static_cast std subroutine super target template this thread_local throw trait try type typedef
    typeid typename typeof union unless unorm unsafe unsized use using varying virtual volatile wgsl where with
    writeonly yield
    array atomic bool f16 f32 f64 i16 u16 i32 u32 i64 u64 ptr sampler vec2 vec3 vec4 vec2f vec4f vec4i vec2u vec3u vec4u
    function private read read_write storage uniform workgroup write
    abs acos acosh all any asin asinh atan atan2 atanh bitcast ceil clamp cos cosh countLeadingZeros countOneBits dot
    exp exp2 extractBits floor fma insertBits inverseSqrt log log2 max min pow select sign sin sinh sqrt tan tanh trunc
    atomicAdd atomicAnd atomicCompareExchangeWeak atomicExchange atomicLoad atomicMax atomicMin atomicOr atomicStore
    atomicXor storageBarrier workgroupBarrier workgroupUniformLoad
    textureDimensions textureStore texture_storage_2d unpack4x8unorm rgba8unorm bgra8unorm rgba16float
    r32float r32uint r32sint rg32float rg32uint rg32sint rgba32float rgba32uint rgba32sint
    pack2x16float unpack2x16float subgroupBallot subgroupBroadcastFirst subgroupShuffle subgroup_size subgroup_span
    Params params Fault fault Faults faults run_thread
    grid_dim first_block thread_idx thread_rank group_idx block_idx block_dim block_size
"""


class _Names(Names):
    def __init__(self) -> None:
        super().__init__()
        self._taken.update(_RESERVED.split())

    def fresh(self, wanted: str) -> str:
        """Names that start with `ts_` are kept for helpers."""
        return super().fresh(f"v_{wanted}" if spell(wanted).partition("_")[0] == "ts" else wanted)


def wgsl_names() -> Names:
    return _Names()


def is_packed(of: Scalar) -> bool:
    return of.size < 4


def bits(value: Number, of: Scalar) -> int:
    return bits_of(value, of) if of.is_float else int(value) % (1 << of.bits)


def has_literal(value: Number, of: Scalar) -> bool:
    """WGSL's constants must be finite, and may lose a zero's sign or a subnormal."""
    return of is not F32 or bits(value, of) == 0 or (math.isfinite(value) and abs(value) >= 2.0**-126)


def literal(value: Number, of: Scalar) -> str:
    if not has_literal(value, of):
        return late(value, of)
    if of is BOOL:
        return "true" if value else "false"
    if of is F32:
        return _shortest(value) + "f"
    if of.bits == 64:
        return f"vec2u({_word(bits(value, of) & U32.max)}, {_word(bits(value, of) >> 32)})"
    if of.signed:
        return "i32(-2147483648)" if value == I32.min else f"{value}i"
    return _word(bits(value, of))


def late(value: Number, of: Scalar) -> str:
    """A constant as a run-time value, since WGSL refuses constant arithmetic that overflows or is undefined."""
    word = f"ts_late({_word(bits(value, of) & U32.max)})"
    return f"vec2u({word}, {_word(bits(value, of) >> 32)})" if of.bits == 64 else from_word(word, of)


def _word(value: int) -> str:
    return f"{value}u" if value < 1 << 24 else f"{value:#x}u"


def _shortest(value: float) -> str:
    """The fewest digits that give this f32. The largest ones keep all their digits, as fewer could be out of range."""
    for digits in range(1, 10) if abs(value) < 3e38 else ():
        if struct.unpack("f", struct.pack("f", short := float(f"{value:.{digits}g}")))[0] == value:
            return repr(short)
    return repr(value)


def from_word(word: str, to: Scalar) -> str:
    """The scalar in the low bits of a u32."""
    return word if to is U32 else f"ts_low_{'u16' if to.is_float else to}({word})" if is_packed(to) else _cast(word, to)


def to_word(value: str, of: Scalar) -> str:
    """A u32 whose low bits are the scalar's."""
    return value if TYPES[of] == "u32" else f"u32({value})" if of is BOOL else _cast(value, U32)


def _cast(value: str, to: Scalar) -> str:
    return f"bitcast<{to}>({value})"
