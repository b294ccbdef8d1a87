"""The messages of a kernel's faults, and the source lines that they name. The manifest carries both to the hosts."""

from __future__ import annotations

from collections.abc import Sequence

from tsuba import manifest
from tsuba.diagnostics import Position, Span
from tsuba.ir.nodes import Effect

_ACTOR = "thread {thread} of block {block}"
_OTHER = "thread {other_thread} of block {other_block}"
_HERE = "\n{trace}\nhelp: "
_BOTH = f"\nThe {{what}}, by {_ACTOR}:\n{{trace}}\nThe earlier {{other_what}}, by {_OTHER}:\n{{other_trace}}\nhelp: "
_APART = f"{_ACTOR} is at one {{what}}, while {_OTHER} is at another place:\n{{trace}}\nand\n{{other_trace}}\nhelp: "
_EVERY_THREAD = "every thread of a block must reach the same barrier, the same number of times"
_MASK = "let every lane run it, with a neutral value where it has none, or name the lanes in `{ mask }`"

FAULTS: dict[str, tuple[str, str]] = {
    "out_of_bounds": (
        "out-of-bounds",
        f"{{what}} at index {{index}} of {{object}}, whose length is {{length}}, by {_ACTOR}{_HERE}"
        "guard the access with a test of the index, or pass a larger buffer",
    ),
    "null_pointer": (
        "out-of-bounds",
        f"{{what}} at index {{index}} of {{object}}, which is null or empty, by {_ACTOR}{_HERE}"
        "compare the pointer with null first, or pass a buffer",
    ),
    "index_overflow": (
        "out-of-bounds",
        f"{{what}} at index {{index}} of {{object}}, by {_ACTOR}, through a row that is itself outside{_HERE}"
        "keep each index within its own dimension",
    ),
    "misaligned": (
        "misaligned",
        f"{{what}} at index {{index}} of {{object}}, by {_ACTOR}, is not aligned for its size{_HERE}"
        "the address must be a multiple of the size: for a vector, the index a multiple of its count",
    ),
    "assertion": ("assertion", f"{{what}}, in {_ACTOR}\n{{trace}}"),
    "division_by_zero": (
        "division-by-zero",
        f"integer {{what}} by zero, in {_ACTOR}{_HERE}test the divisor first",
    ),
    "race": (
        "race",
        f"nothing orders two accesses to index {{index}} of {{object}}, whose length is {{length}}{_BOTH}"
        "put `syncthreads()` between them, make both atomic, or order them by a release and an acquire; "
        "a copy or a `wgmma` must be waited for first",
    ),
    "race_of_scopes": (
        "race",
        f"the scope of an atomic on index {{index}} of {{object}} leaves out a thread that uses it too{_BOTH}"
        'give both the scope "device"',
    ),
    "uninitialized": (
        "uninitialized",
        f"{{what}} at index {{index}} of {{object}}, whose length is {{length}}, by {_ACTOR}, "
        f"before anything was written there{_HERE}"
        "shared memory and new buffers hold no values: write it first",
    ),
    "barrier_missed": (
        "divergent-barrier",
        f"{_ACTOR} is at a {{what}} that {_OTHER} has ended without reaching{_HERE}{_EVERY_THREAD}",
    ),
    "barrier_differs": ("divergent-barrier", _APART + _EVERY_THREAD),
    "not_uniform": (
        "divergent-barrier",
        f"`uniform` has one value in {_ACTOR}, and another in thread {{other_thread}}{_HERE}"
        "vouch only for a value that every thread of the block has",
    ),
    "warp_differs": ("divergent-warp", _APART + _MASK),
    "lane_not_in_mask": (
        "divergent-warp",
        f"the mask of a {{what}} leaves out lane {{index}}, which runs it as {_ACTOR}{_HERE}"
        "set the lane's bit in the mask, or keep the lane out with an `if`",
    ),
    "lane_absent": (
        "divergent-warp",
        f"a {{what}} in {_ACTOR} takes the value of lane {{index}}, which takes no part in it{_HERE}{_MASK}"
        "; if the block lacks that lane, give it whole warps, or use a smaller `width`",
    ),
    "deadlock": (
        "deadlock",
        f"{_ACTOR} waits for ever: none of the {{length}} running threads can change what it waits for{_HERE}"
        "look for a flag that is never set, a lock or a stage that is never released, a barrier before the awaited "
        "write, or an mbarrier or a `pipeline` with the wrong count",
    ),
    "outside_row": (
        "out-of-bounds",
        f"{{what}} at index {{index}} of an array of length {{length}} inside {{object}}, by {_ACTOR}{_HERE}"
        "keep each index within its own dimension",
    ),
    "outside_view": (
        "out-of-bounds",
        f"index {{index}} is outside {{what}}, whose length is {{length}}, in {_ACTOR}{_HERE}"
        "compare the index with the length first",
    ),
    "no_such_block": (
        "out-of-bounds",
        f"a {{what}} in {_ACTOR} names the block of rank {{index}}, in a cluster of {{length}}{_HERE}"
        "keep ranks below the size of the spec's `cluster`",
    ),
    "extra_arrival": (
        "race",
        f"{_ACTOR} arrives at an mbarrier whose phase has had its {{length}} arrival(s), and is {{index}} bytes "
        f"from its end{_HERE}expect exactly the bytes that the copies bring, and arrive once for each phase",
    ),
    "unfenced": (
        "race",
        f"no proxy fence orders two accesses to index {{index}} of {{object}}, whose length is {{length}}{_BOTH}"
        "call `fenceProxyAsync()` after the earlier one. The compiler should have added it, so please report this",
    ),
    "operands_differ": (
        "divergent-warp",
        f"a {{what}} in {_ACTOR} has other tiles or options than in its warpgroup's first thread{_HERE}"
        "make them from `warpgroupId()`, not from the thread or the warp",
    ),
    "block_ended": (
        "race",
        f"block {{other_block}} may have ended when a {{what}} in {_ACTOR} reaches its shared memory{_HERE}"
        "wait for every copy to land, and end a kernel whose blocks reach each other with `clusterSync()`",
    ),
    "overflow": (
        "overflow",
        f"the true value of this {{what}} needs more than 64 bits, in {_ACTOR}{_HERE}"
        "compute it as a float, or say that it wraps with `as u64` or an annotation",
    ),
    "negative_exponent": (
        "out-of-range",
        f"an integer is raised to the power {{index}}, which gives a fraction, in {_ACTOR}{_HERE}"
        "make the base a float, as in `2.0 ** k`",
    ),
    "not_contiguous": ("not-contiguous", f"{{what}}, in {_ACTOR}{_HERE}pass a contiguous copy"),
    "misaligned_operand": ("misaligned", f"{{what}}, in {_ACTOR}\n{{trace}}"),
    "outside_operand": ("out-of-bounds", f"{{what}}, in {_ACTOR}\n{{trace}}"),
}
"""In the order of `ts::Fault`."""

KINDS = {name: number for number, name in enumerate(FAULTS, 1)}

_OF_AN_INDEX = ("out_of_bounds", "index_overflow", "outside_row", "outside_view")
_FLOAT_INDEX = "\nnote: an index of about -9223372036854775808 stands for a float that is NaN, infinite or huge"
_LONGEST_EXCERPT = 160


def kind_of(requirement: Effect) -> int:
    """The fault of a `require` that does not hold."""
    by_code = {
        "misaligned": "misaligned_operand",
        "not-contiguous": "not_contiguous",
        "out-of-bounds": "outside_operand",
    }
    return KINDS[by_code.get(str(requirement.options["code"]), "assertion")]


class Sites:
    def __init__(self, *, has_float_indices: bool = False) -> None:
        self._has_float_indices = has_float_indices
        self._numbers: dict[tuple[Position, str, tuple[str, ...]], int] = {}
        self._objects: dict[object, tuple[int, str]] = {}

    def number(self, at: Position, what: str, parts: Sequence[str] = ()) -> int:
        return self._numbers.setdefault((at, what, tuple(parts)), len(self._numbers))

    def object(self, name: str, identity: object = None) -> int:
        """The number of an array. Without an identity, those of one name share it."""
        return self._objects.setdefault(name if identity is None else identity, (len(self._objects), name))[0]

    def checks(self) -> manifest.Checks:
        return {
            "faults": [
                {"code": code, "message": self._explained(name, message)} for name, (code, message) in FAULTS.items()
            ],
            "sites": [_site(*site) for site in self._numbers],
            "objects": [name for _, name in self._objects.values()],
        }

    def _explained(self, fault: str, message: str) -> str:
        return message + _FLOAT_INDEX * (self._has_float_indices and fault in _OF_AN_INDEX)


def _site(at: Position, what: str, parts: Sequence[str]) -> manifest.Site:
    at = at.outside_library() or at
    span = at.span
    trace = "\n".join([_frame("at", span), *(_frame("called from", call) for call in at.callers())])
    site = manifest.Site(file=span.source.name, line=span.line, column=span.column, what=what, trace=trace)
    if parts:
        site["parts"] = list(parts)
    return site


def _frame(words: str, span: Span) -> str:
    line, column = span.source.locate(span.start)
    start = max(0, column - _LONGEST_EXCERPT)
    excerpt = span.source.line_text(line)[start : start + 2 * _LONGEST_EXCERPT].strip()
    shown = "".join(character if character.isprintable() else " " for character in excerpt)
    return f"  {words} {span.source.name}:{line}:{column}: {shown}"
