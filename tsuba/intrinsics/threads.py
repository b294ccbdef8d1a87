"""Where a thread is, and how threads wait for each other."""

from tsuba.intrinsics.record import Intrinsic
from tsuba.ir.types import BOOL, U32

_MEANINGS = {
    "threadIdx": "This thread's index in its block",
    "blockIdx": "This block's index in the grid",
    "blockDim": "The number of threads in a block",
    "gridDim": "The number of blocks in the grid",
}

INDICES = [
    *(
        Intrinsic(
            name + axis.upper(),
            "plain",
            "(): u32",
            f"{meaning}, along {axis}.",
            result=U32,
            varies=name == "threadIdx",
            cuda=f"{name}.{axis}",
        )
        for name, meaning in _MEANINGS.items()
        for axis in "xyz"
    ),
    Intrinsic(
        "laneId",
        "plain",
        "(): u32",
        "This thread's place in its warp.",
        result=U32,
        varies=True,
        cuda="ts::lane_id()",
        cpu="(ts::thread_in_block(threadIdx, blockDim) % 32)",
    ),
    Intrinsic(
        "warpId",
        "plain",
        "(): u32",
        "This warp's place in its block. Threads are counted along x, then y, then z.",
        result=U32,
        varies=True,
        cuda="ts::warp_id()",
        cpu="(ts::thread_in_block(threadIdx, blockDim) / 32)",
    ),
    Intrinsic(
        "warpSize",
        "plain",
        "(): u32",
        "The number of lanes in a warp: the constant 32.",
        result=U32,
        evaluate=lambda: 32,
    ),
]


def _counting_barrier(suffix: str, gives: str) -> Intrinsic:
    result = U32 if suffix == "Count" else BOOL
    tally = {"And": "all", "Or": "any", "Count": "count"}[suffix]
    return Intrinsic(
        f"syncthreads{suffix}",
        "plain",
        f"(condition: bool): {result}",
        f"`syncthreads` that also tells {gives}.",
        params=(BOOL,),
        result=result,
        effect="barrier",
        cuda=f"__syncthreads_{suffix.lower()}({{0}})",
        cpu=f"ts::vote<ts::tally::{tally}>(_self, {{site}}, ts::Group::block, {{0}})",
    )


def _fence(suffix: str, observers: str) -> Intrinsic:
    return Intrinsic(
        f"threadfence{suffix}",
        "plain",
        "(): void",
        f"Orders this thread's earlier accesses to memory before its later ones, as seen from {observers}.",
        effect="memory",
        cuda=f"__threadfence{'_' if suffix else ''}{suffix.lower()}()",
        cpu=f"ts::fence(_self, ts::Scope::{suffix.lower() or 'device'})",
    )


BARRIERS = [
    Intrinsic(
        "syncthreads",
        "plain",
        "(): void",
        "Waits for every thread of the block, and makes their earlier writes visible. All of them must reach it.",
        effect="barrier",
        cuda="__syncthreads()",
        cpu="ts::meet(_self, {site}, ts::Group::block, true, nullptr)",
    ),
    _counting_barrier("And", "whether the condition holds in every thread"),
    _counting_barrier("Or", "whether the condition holds in any thread"),
    _counting_barrier("Count", "in how many threads the condition holds"),
    Intrinsic(
        "syncwarp",
        "vote",
        "(options?: VoteOptions): void",
        "Waits for the warp's live lanes, or those of `mask`, and makes their earlier writes visible.",
        effect="warp",
        cuda="__syncwarp({0})",
        cpu="ts::meet(_self, {site}, ts::Group::warp, true, nullptr, {0})",
    ),
    _fence("", "the whole device"),
    _fence("Block", "its block"),
    _fence("System", "the host and other devices too"),
]
