"""What the compiler adds to a kernel so that it can be checked, or stopped. No source can name these.

A guard that fails records a fault and ends its thread. Otherwise it gives its first operand back.
`{faults}` is where the back end keeps the record.
"""

from typing import Literal

from tsuba.intrinsics.record import LOWERED, Intrinsic
from tsuba.ir.types import Scalar

PLACE = Scalar("place", 8)
"""A pointer with its bounds, which only these operations look into: `ts::place` of `places.h`."""

CUDA_CHECKS = "tsubaChecks"
"""The global of a checked CUDA kernel that holds its fault record and its buffers."""

_FAULT_WORDS = 10


def cuda_checks(buffers: int) -> str:
    return f'extern "C" {{ __device__ unsigned long long {CUDA_CHECKS}[{_FAULT_WORDS + 3 * buffers}]; }}'


def _own(name: str, cuda: str | None, cpu: str | None = None, effect: Literal["none", "debug"] = "none") -> Intrinsic:
    return Intrinsic(name, "", "", "", module=None, effect=effect, cuda=cuda, cpu=cpu)


def _guard(name: str) -> Intrinsic:
    return _own(name, f"ts::{name.replace('.', '_')}({{faults}}, {{args}})")


_REQUIREMENTS = [
    # The condition. Its options are the error's `code` and `message`.
    _own("require", LOWERED, effect="debug"),
    # The index and the length. Its option `message` says what has that length.
    _own("require.index", LOWERED, effect="debug"),
    # The number of elements from a pointer on.
    _own("length", LOWERED),
    # How many bytes a pointer argument lies past a multiple of 16.
    _own("skew", "((unsigned)(unsigned long long)({0}) & 15u)"),
]
"""What the elaborator asks for. Lowering proves each, leaves it to the launch, or makes it one of the guards below."""

_GUARDS = [
    # index, start, length, scale, size, per, kind, site, object. With `at = start + index * scale`, the `size` units
    # from `at` on must lie from 0 up to `length`. A report counts in elements of `per` units. `start` and `length` are
    # i64, the index has any type of 32 or 64 bits, and the others are constant u32.
    _guard("guard.element"),
    # The same, never inlined.
    _guard("guard.apart"),
    # The first five of those. It says whether that guard would pass.
    _own("inside", "ts::is_inside({args})"),
    # index, start, scale, multiple, per, site, object. That `at` must be a multiple of a power of two.
    _guard("guard.aligned"),
    # The value and the site.
    _guard("guard.divisor"),
    _guard("guard.exponent"),
    # Two operands of the result's type, which is i64, u64 or i128, and the site. The true result must fit 64 bits.
    _guard("fit.add"),
    _guard("fit.sub"),
    _guard("fit.mul"),
    # The same, with an exponent of u64.
    _guard("fit.power"),
    # A u64 or an i128, and the site. It gives the same value as an i64.
    _guard("fit.signed"),
    # The condition. Its options are `kind` and `site`.
    _own("guard.require", "ts::guard_require({faults}, {0}, {kind}, {site})", effect="debug"),
    # The index and the length, as i64. Its option is `site`.
    _own("guard.index", "ts::guard_index({faults}, {args}, {site})", effect="debug"),
    _own("loop.stop", "ts::heed_stop({faults})", effect="debug"),
    _own("loop.poll", None, "ts::poll(_self, {site})", "debug"),
]

_PLACES = [
    # The condition, and as i64 the values that its message shows. Its options are `kind` and `site`.
    _own("guard.assert", "ts::guard_assert({faults}, {kind}, {site}, {args})", effect="debug"),
    _own("place.in", "ts::place_in({args})"),
    _own(
        "place.argument",
        f"ts::place_of_argument({{0}}, ::{CUDA_CHECKS} + {_FAULT_WORDS}, {{1}}, {{2}})",
        "ts::place_of_argument({0}, _self.block->grid->buffers, {1}, {2})",
    ),
    _own("place.advance", "ts::advance({args})"),
    _own("place.narrow", "ts::narrow({args})"),
    _own("place.seal", "ts::seal({args})"),
    _own("place.widen", "ts::widen({args})"),
    _own("place.address", "ts::address_at({0})"),
    # The place, the size, the alignment, the bits of `ts::Use` and the site.
    _own("place.access", "ts::access({faults}, {0}, {1}, {2}, {4})", "ts::access({faults}, {args})"),
]
"""A checked run follows every pointer with these, whatever the compiler could prove."""

# On WebGPU, `emit/wgsl/passes/guards.py` turns the guards into statements.
GUARDS = [*(record._replace(wgsl=LOWERED) for record in (*_REQUIREMENTS, *_GUARDS)), *_PLACES]
