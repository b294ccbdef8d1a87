"""Atomic access to global and shared memory. In the IR, each has the options `order` and `scope`."""

from collections.abc import Mapping

from tsuba.intrinsics.record import Intrinsic, Lowering, Ptx
from tsuba.ir.types import BF16, F16, F32, F64, I32, I64, U32, U64, Scalar

_INTEGERS = (I32, U32, I64, U64)
_WORDS = (*_INTEGERS, F32, F64)
_FLOATS = (F16, BF16, F32, F64)
_ATOM = "atom.{order}.{scope}.{space}"


def _atom(operation: str) -> Ptx:
    return Ptx(f"{_ATOM}.{operation} %0, [%1], %2;")


def _extreme(wanted: str, opposite: str, nan: str) -> Lowering:
    # Positive floats are ordered as signed integers, and negative ones in reverse as unsigned. This NaN beats all.
    ordered = Ptx(
        "{{ .reg .pred p; .reg .b32 bits, old; mov.b32 bits, %2;\n"
        f"testp.notanumber.f32 p, %2; @p mov.b32 bits, {nan}; setp.ge.s32 p, bits, 0;\n"
        f"@p {_ATOM}.{wanted}.s32 old, [%1], bits;\n@!p {_ATOM}.{opposite}.u32 old, [%1], bits;\n"
        "mov.b32 %0, old; }}"
    )
    return {"signed": _atom(wanted + ".s{bits}"), "unsigned": _atom(wanted + ".u{bits}"), "f32": ordered}


def _update(
    name: str, does: str, accepts: tuple[Scalar, ...], cuda: Lowering | None, min_sm: Mapping[str, int] | int = 0
) -> Intrinsic:
    return Intrinsic(
        f"atomic{name}",
        "atomic-update",
        "<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T",
        f"{does} Returns the old value. Relaxed and device-wide by default.",
        accepts=accepts,
        min_sm=min_sm,
        effect="memory",
        varies=True,
        cuda=cuda,
        cpu=cuda and f"ts::atomic_{name.lower()}<{{shared}}>({{args}})",
    )


_HALF_ADD = _atom("add.noftz.{type}")

ATOMICS = [
    _update(
        "Add",
        "Adds to what the pointer points to. In global memory the hardware flushes subnormal f32 to zero.",
        _INTEGERS + _FLOATS,
        {"f16": _HALF_ADD, "bf16": _HALF_ADD, "float": _atom("add.{type}"), "*": _atom("add.u{bits}")},
        {"bf16": 90},
    ),
    _update("Sub", "`atomicAdd` of the negated value.", _INTEGERS + _FLOATS, None, {"bf16": 90}),
    _update("Min", "Keeps the lesser value, as `Math.min` does.", (*_INTEGERS, F32), _extreme("min", "max", "-1")),
    _update(
        "Max", "Keeps the greater value, as `Math.max` does.", (*_INTEGERS, F32), _extreme("max", "min", "0x7fffffff")
    ),
    _update("And", "Keeps the bits that are set in both.", _INTEGERS, _atom("and.b{bits}")),
    _update("Or", "Sets the value's bits.", _INTEGERS, _atom("or.b{bits}")),
    _update("Xor", "Flips the value's bits.", _INTEGERS, _atom("xor.b{bits}")),
    _update("Exch", "Stores the value.", _WORDS, _atom("exch.b{bits}")),
    Intrinsic(
        "atomicCAS",
        "atomic-update",
        "<T extends number>(pointer: Atomic<T>, expected: number, value: number, options?: AtomicOptions): T",
        "Stores the value if memory holds the bits of `expected`. Returns the old value. Relaxed and device-wide by "
        "default.",
        accepts=_WORDS,
        effect="memory",
        varies=True,
        cuda=Ptx(_ATOM + ".cas.b{bits} %0, [%1], %2, %3;"),
        cpu="ts::atomic_cas<{shared}>({args})",
    ),
    Intrinsic(
        "atomicLoad",
        "atomic-load",
        "<T extends number>(pointer: Atomic<T> | const_ptr<T>, options?: AtomicOptions): T",
        "Loads a value that another thread may be storing. Acquires, device-wide, by default.",
        accepts=_WORDS,
        effect="memory",
        varies=True,
        cuda=Ptx("ld.{order}.{scope}.{space}.b{bits} %0, [%1];"),
        cpu="ts::atomic_load({0})",
    ),
    Intrinsic(
        "atomicStore",
        "atomic-store",
        "<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): void",
        "Stores a value that another thread may be loading. Releases, device-wide, by default.",
        accepts=_WORDS,
        effect="memory",
        cuda=Ptx("st.{order}.{scope}.{space}.b{bits} [%0], %1;"),
        cpu="ts::atomic_store({args})",
    ),
]
