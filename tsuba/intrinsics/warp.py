"""Operations among the 32 lanes of a warp. In the IR, each takes the mask of its lanes as an operand."""

from tsuba.intrinsics.record import Intrinsic
from tsuba.ir.types import BOOL, U32, Scalar


def _shuffle(name: str, operand: str, source: str, function: str) -> Intrinsic:
    """Its operands in the IR are a 32- or 64-bit value, the lane or distance, the mask and the width."""
    return Intrinsic(
        name,
        "shuffle",
        f"<T extends number | boolean>(value: T, {operand}: u32, options?: ShuffleOptions): T",
        f"The value of {source}. `width` cuts the warp into segments, and a lane out of range gives the caller's own "
        "value. All live lanes take part, unless `mask` names others.",
        effect="warp",
        varies=True,
        cuda=f"ts::{function}<{{whole_warps}}>({{args}})",
        cpu=f"ts::{function}(_self, {{site}}, {{args}})",
    )


def _vote(name: str, result: Scalar, doc: str, function: str, tally: str) -> Intrinsic:
    return Intrinsic(
        name,
        "vote",
        f"(condition: bool, options?: VoteOptions): {result}",
        doc,
        params=(BOOL,),
        result=result,
        effect="warp",
        varies=True,
        cuda=f"{function}({{1}}, {{0}})",
        cpu=f"ts::vote<ts::tally::{tally}>(_self, {{site}}, ts::Group::warp, {{0}}, {{1}})",
    )


WARP = [
    _shuffle("shfl", "lane", "the given lane", "shuffle"),
    _shuffle("shflUp", "delta", "the lane `delta` below this one", "shuffle_up"),
    _shuffle("shflDown", "delta", "the lane `delta` above this one", "shuffle_down"),
    _shuffle("shflXor", "laneMask", "the lane whose number is this one's xor `laneMask`", "shuffle_xor"),
    _vote("ballot", U32, "One bit for each lane, set where the condition holds.", "__ballot_sync", "lanes"),
    _vote("warpAll", BOOL, "Whether the condition holds in every lane that takes part.", "__all_sync", "all"),
    _vote("warpAny", BOOL, "Whether the condition holds in any lane that takes part.", "__any_sync", "any"),
    Intrinsic(
        "activeMask",
        "plain",
        "(): u32",
        "One bit for each lane that is running this instruction now. It waits for none.",
        result=U32,
        effect="warp",
        varies=True,
        cuda="__activemask()",
        cpu="ts::vote<ts::tally::lanes>(_self, {site}, ts::Group::converged, true)",
    ),
]
