"""Atomic access to global and shared memory. In the IR, each has the options `order` and `scope`."""

from collections.abc import Mapping

from tsuba.intrinsics.floats.fast import FLUSH
from tsuba.intrinsics.integers import EXTREMES
from tsuba.intrinsics.record import LOWERED, Helpers, Intrinsic, Lowering, Ptx
from tsuba.intrinsics.vector_atomics import add_vector
from tsuba.ir.types import BF16, F16, F32, F64, I32, I64, U32, U64, Scalar

_INTEGERS = (I32, U32, I64, U64)
_WORDS = (*_INTEGERS, F32, F64)
_FLOATS = (F16, BF16, F32, F64)
_DEFAULTS = "By default the order is `relaxed` and the scope is `device`."
_ATOM = "atom.{order}.{scope}.{space}"

_CPU_ATOMICS = """
    template <int Size> struct word { using type = u64; };
    template <> struct word<2> { using type = unsigned short; };
    template <> struct word<4> { using type = unsigned; };

    template <class T> __device__ inline T atomic_load(const T* at) {
      return bit_cast<T>(__atomic_load_n((const typename word<sizeof(T)>::type*)at, __ATOMIC_SEQ_CST));
    }

    template <class T> __device__ inline void atomic_store(T* at, T value) {
      using Word = typename word<sizeof(T)>::type;
      __atomic_store_n((Word*)at, bit_cast<Word>(value), __ATOMIC_RELEASE);
    }

    // One core runs a whole cluster, so an update of shared memory needs no lock.
    template <bool Shared, class T, class Change> __device__ inline T atomic_update(T* at, Change change) {
      using Word = typename word<sizeof(T)>::type;
      if constexpr (Shared || checked) {
        const T old = *at;
        *at = change(old);
        return old;
      }
      Word old = __atomic_load_n((Word*)at, __ATOMIC_RELAXED);
      while (!__atomic_compare_exchange_n((Word*)at, &old, bit_cast<Word>(change(bit_cast<T>(old))), true,
                                          __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {}
      return bit_cast<T>(old);
    }

    template <bool Shared, class T> __device__ inline T atomic_add(T* at, T value) {
      if constexpr (!Shared && !checked) return __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST);
      return atomic_update<Shared>(at, [=](T old) { return T(u64(old) + u64(value)); });
    }
    template <bool Shared> __device__ inline float atomic_add(float* at, float value) {
      const auto add = [=](float old) { return Shared ? old + value : flush(flush(old) + flush(value)); };
      return atomic_update<Shared>(at, add);
    }
    template <bool Shared> __device__ inline double atomic_add(double* at, double value) {
      return atomic_update<Shared>(at, [=](double old) { return old + value; });
    }
    template <bool Shared> __device__ inline half atomic_add(half* at, half value) {
      return atomic_update<Shared>(at, [=](half old) { return to_half(to_float(old) + to_float(value)); });
    }
    template <bool Shared> __device__ inline bfloat16 atomic_add(bfloat16* at, bfloat16 value) {
      return atomic_update<Shared>(at, [=](bfloat16 old) { return to_bfloat16(to_float(old) + to_float(value)); });
    }

    template <bool Shared, class T, class... Ts> __device__ inline void atomic_add_vector(T* at, Ts... values) {
      (atomic_add<Shared>(at++, T(values)), ...);
    }

    template <bool Shared, class T> __device__ inline T atomic_min(T* at, T value) {
      return atomic_update<Shared>(at, [=](T old) { return T(0.5) ? min_or_nan(old, value) : min(old, value); });
    }

    template <bool Shared, class T> __device__ inline T atomic_max(T* at, T value) {
      return atomic_update<Shared>(at, [=](T old) { return T(0.5) ? max_or_nan(old, value) : max(old, value); });
    }

    template <bool Shared, class T> __device__ inline T atomic_and(T* at, T value) {
      return atomic_update<Shared>(at, [=](T old) { return old & value; });
    }

    template <bool Shared, class T> __device__ inline T atomic_or(T* at, T value) {
      return atomic_update<Shared>(at, [=](T old) { return old | value; });
    }

    template <bool Shared, class T> __device__ inline T atomic_xor(T* at, T value) {
      return atomic_update<Shared>(at, [=](T old) { return old ^ value; });
    }

    template <bool Shared, class T> __device__ inline T atomic_exch(T* at, T value) {
      return atomic_update<Shared>(at, [=](T) { return value; });
    }

    template <bool Shared, class T> __device__ inline T atomic_cas(T* at, T expected, T value) {
      using Word = typename word<sizeof(T)>::type;
      const Word wanted = bit_cast<Word>(expected);
      return atomic_update<Shared>(at, [=](T old) { return bit_cast<Word>(old) == wanted ? value : old; });
    }
"""
_HELPERS = Helpers(cpu="\n".join([FLUSH, EXTREMES.cpu, _CPU_ATOMICS]))


def _atom(operation: str) -> Ptx:
    return Ptx(f"{_ATOM}.{operation} %0, [%1], %2;")


def _extreme(wanted: str, opposite: str, nan: str) -> Lowering:
    # PTX has no such atomic on floats. The bits of positive floats sort as signed integers do, and those of negative
    # floats in reverse as unsigned integers. A NaN is replaced by `nan`, whose bits win against any others.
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
        f"{does} Returns the old value. {_DEFAULTS}",
        accepts=accepts,
        min_sm=min_sm,
        effect="memory",
        varies=True,
        cuda=cuda,
        cpu=cuda and f"ts::atomic_{name.lower()}<{{shared}}>({{args}})",
        wgsl=f"atomic{'Exchange' if name == 'Exch' else name}({{args}})",
        helpers=_HELPERS,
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
    Intrinsic(
        "atomicAddVec",
        "atomic-add-vector",
        "<T extends number>(pointer: Atomic<T>, values: Indexable<number>): void",
        "Adds up to 16 bytes of values to neighbouring elements, whose address must be a multiple of their size. Each "
        "element's addition is a relaxed atomic of its own. From sm_90 on, floats of up to 32 bits in global memory "
        "take one instruction. Elsewhere 16-bit floats go in pairs, and bf16 below sm_90 by compare-and-swap.",
        accepts=_INTEGERS + _FLOATS,
        effect="memory",
        cuda=Ptx(add_vector),
        cpu="ts::atomic_add_vector<{shared}>({args})",
        wgsl=LOWERED,
        helpers=_HELPERS,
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
        f"Stores the value if memory holds the bits of `expected`. Returns the old value. {_DEFAULTS}",
        accepts=_WORDS,
        effect="memory",
        varies=True,
        cuda=Ptx(_ATOM + ".cas.b{bits} %0, [%1], %2, %3;"),
        cpu="ts::atomic_cas<{shared}>({args})",
        wgsl="atomicCompareExchangeWeak({args})",
        helpers=_HELPERS,
    ),
    Intrinsic(
        "atomicLoad",
        "atomic-load",
        "<T extends number>(pointer: Atomic<T> | const_ptr<T>, options?: AtomicOptions): T",
        "Loads a value that another thread may be storing. By default the order is `acquire` and the scope is "
        "`device`.",
        accepts=_WORDS,
        effect="memory",
        varies=True,
        cuda=Ptx("ld.{order}.{scope}.{space}.b{bits} %0, [%1];"),
        cpu="ts::atomic_load({0})",
        wgsl="atomicLoad({args})",
        helpers=_HELPERS,
    ),
    Intrinsic(
        "atomicStore",
        "atomic-store",
        "<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): void",
        "Stores a value that another thread may be loading. By default the order is `release` and the scope is "
        "`device`.",
        accepts=_WORDS,
        effect="memory",
        cuda=Ptx("st.{order}.{scope}.{space}.b{bits} [%0], %1;"),
        cpu="ts::atomic_store({args})",
        wgsl="atomicStore({args})",
        helpers=_HELPERS,
    ),
]
