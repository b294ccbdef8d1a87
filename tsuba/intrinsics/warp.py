"""Operations among the 32 lanes of a warp. In the IR, each takes the mask of its lanes as an operand.

A subgroup of WebGPU has anything from 4 to 128 lanes, in any order. So there a warp may have to exchange values through
shared memory, and the whole block must reach the operation.
"""

from tsuba.intrinsics.record import Helpers, Intrinsic
from tsuba.ir.types import BOOL, U32, Scalar

_SHUFFLES = Helpers(
    cuda="""
    // A block's last warp may be short of lanes, and reading one that it lacks is undefined.
    template <bool WholeWarps> __device__ inline bool has_lane(unsigned lane) {
      return WholeWarps || warp_id() * 32 + lane < blockDim.x * blockDim.y * blockDim.z;
    }

    template <bool WholeWarps, class T>
    __device__ inline T shuffle(T value, unsigned lane, unsigned mask, unsigned width) {
      const T other = __shfl_sync(mask, value, lane, width);
      return lane < width && has_lane<WholeWarps>(lane_id() / width * width + lane) ? other : value;
    }

    template <bool, class T> __device__ inline T shuffle_up(T value, unsigned delta, unsigned mask, unsigned width) {
      const T other = __shfl_up_sync(mask, value, delta, width);
      return delta < width ? other : value;
    }

    template <bool WholeWarps, class T>
    __device__ inline T shuffle_down(T value, unsigned delta, unsigned mask, unsigned width) {
      const T other = __shfl_down_sync(mask, value, delta, width);
      return delta < width && has_lane<WholeWarps>(lane_id() + delta) ? other : value;
    }

    template <bool WholeWarps, class T>
    __device__ inline T shuffle_xor(T value, unsigned bits, unsigned mask, unsigned width) {
      const T other = __shfl_xor_sync(mask, value, bits, width);
      return bits < width && has_lane<WholeWarps>(lane_id() ^ bits) ? other : value;
    }
    """,
    cpu="""
    struct exchange { u64 result, value; unsigned source; bool is_needed; };

    // On the GPU, reading a lane that takes no part gives an arbitrary value. A checked run reports that if the value
    // is surely needed, and otherwise returns all ones. A lane that the block lacks gives the caller's own value.
    inline void pass_values(Thread* const* lanes, unsigned) {
      for (unsigned lane = 0; lane < 32; ++lane) {
        Thread* self = lanes[lane];
        if (!self) continue;
        exchange& mine = parcel<exchange>(*self);
        Thread* source = lanes[mine.source];
        const Index size = self->block->grid->block_size;
        mine.result = source ? parcel<exchange>(*source).value : mine.value;
        if (!checked || source) continue;
        if (mine.is_needed) self->block->runtime->fail(*self, lane_absent, self->site, 0, mine.source);
        if (self->number - lane + mine.source < size.x * size.y * size.z) mine.result = ~0ull;
      }
    }

    template <class T>
    __device__ inline void take_from(Thread& self, unsigned site, T value, unsigned source, unsigned mask,
        bool is_needed) {
      exchange& mine = parcel<exchange>(self);
      mine.value = 0;
      memcpy(&mine.value, &value, sizeof value);
      mine.source = source % 32;
      mine.is_needed = is_needed;
      meet(self, site, Group::warp, false, pass_values, mask);
    }

    template <class T>
    __device__ inline void shuffle(Thread& self, unsigned site, T value, unsigned lane, unsigned mask, unsigned width) {
      take_from(self, site, value, lane < width ? (self.number & -width) + lane : self.number, mask, true);
    }

    template <class T>
    __device__ inline void shuffle_up(Thread& self, unsigned site, T value, unsigned delta, unsigned mask,
        unsigned width) {
      take_from(self, site, value, self.number - (delta <= (self.number & (width - 1)) ? delta : 0), mask, false);
    }

    // A reduction uses only what its first lane gets, so only that lane must have a valid source.
    template <class T>
    __device__ inline void shuffle_down(Thread& self, unsigned site, T value, unsigned delta, unsigned mask,
                                        unsigned width) {
      const unsigned place = self.number & (width - 1);
      take_from(self, site, value, self.number + (delta < width - place ? delta : 0), mask, self.number % 32 == 0);
    }

    template <class T>
    __device__ inline void shuffle_xor(Thread& self, unsigned site, T value, unsigned bits, unsigned mask,
        unsigned width) {
      take_from(self, site, value, self.number ^ (bits < width ? bits : 0), mask, true);
    }
    """,
    wgsl="""
    var<workgroup> ts_lanes: array<u32, LANES>;

    //+subgroups var<workgroup> ts_disorder: atomic<u32>;

    //+subgroups var<workgroup> ts_any: u32;

    // The size of the subgroups, if each holds the next threads in their order, and otherwise 0. WGSL promises neither.
    //+subgroups fn ts_subgroup_span(rank: u32, threads: u32, size: u32) -> u32 {
    //+subgroups   let lane = rank % size;
    //+subgroups   let lanes = subgroupBallot(true);
    //+subgroups   let is_whole = dot(countOneBits(lanes), vec4u(1u)) == min(size, threads - (rank - lane));
    //+subgroups   let is_there = ((lanes[lane / 32u] >> (lane % 32u)) & 1u) == 1u;
    //+subgroups   let is_own = is_there & (subgroupShuffle(rank, lane) == rank);
    //+subgroups   let is_together = subgroupBroadcastFirst(rank - lane) == rank - lane;
    //+subgroups   if !(is_whole & is_own & is_together) { atomicStore(&ts_disorder, 1u); }
    //+subgroups   workgroupBarrier();
    //+subgroups   if rank == 0u { ts_any = atomicLoad(&ts_disorder); }
    //+subgroups   return select(0u, select(size, 128u, threads <= size), workgroupUniformLoad(&ts_any) == 0u);
    //+subgroups }

    fn ts_lane_for_shuffle(rank: u32, lane: u32, width: u32) -> u32 {
      return select(rank, rank - rank % width + lane, lane < width);
    }

    fn ts_lane_for_shuffle_up(rank: u32, delta: u32, width: u32) -> u32 {
      return select(rank, rank - delta, delta <= rank % width);
    }

    fn ts_lane_for_shuffle_down(rank: u32, delta: u32, width: u32) -> u32 {
      return select(rank, rank + delta, delta < width - rank % width);
    }

    fn ts_lane_for_shuffle_xor(rank: u32, bits: u32, width: u32) -> u32 {
      return select(rank, rank ^ bits, bits < width);
    }

    // It stays within groups of `reach` lanes, and a subgroup holds `span`.
    fn ts_shuffle_u32(value: u32, source: u32, rank: u32, threads: u32, reach: u32, span: u32) -> u32 {
      let giver = select(rank, source, source < threads);
    //+subgroups   if reach <= span { return subgroupShuffle(value, giver & (span - 1u)); }
      ts_lanes[rank] = value;
      workgroupBarrier();
      let other = ts_lanes[giver];
      workgroupBarrier();
      return other;
    }

    fn ts_shuffle_i32(value: i32, source: u32, rank: u32, threads: u32, reach: u32, span: u32) -> i32 {
      return i32(ts_shuffle_u32(u32(value), source, rank, threads, reach, span));
    }

    fn ts_shuffle_f32(value: f32, source: u32, rank: u32, threads: u32, reach: u32, span: u32) -> f32 {
      return bitcast<f32>(ts_shuffle_u32(bitcast<u32>(value), source, rank, threads, reach, span));
    }

    fn ts_shuffle_u64(value: vec2u, source: u32, rank: u32, threads: u32, reach: u32, span: u32) -> vec2u {
      let low = ts_shuffle_u32(value.x, source, rank, threads, reach, span);
      return vec2u(low, ts_shuffle_u32(value.y, source, rank, threads, reach, span));
    }

    fn ts_shuffle_i64(value: vec2u, source: u32, rank: u32, threads: u32, reach: u32, span: u32) -> vec2u {
      return ts_shuffle_u64(value, source, rank, threads, reach, span);
    }
    """,
)

_BALLOT = Helpers(
    wgsl="""
    fn ts_ballot(holds: bool, mask: u32, rank: u32, threads: u32, span: u32) -> u32 {
    //+subgroups   if span >= 32u { return subgroupBallot(holds)[(rank & (span - 1u)) / 32u] & mask; }
      ts_lanes[rank] = u32(holds) << (rank % 32u);
      workgroupBarrier();
      var votes = 0u;
      for (var lane = rank & ~31u; lane < min((rank | 31u) + 1u, threads); lane++) { votes |= ts_lanes[lane]; }
      workgroupBarrier();
      return votes & mask;
    }
    """,
)
_WGSL_VOTES = {
    "lanes": "ts_ballot({0}, {1}, thread_rank, {threads}, subgroup_span)",
    "all": "ts_ballot(!({0}), {1}, thread_rank, {threads}, subgroup_span) == 0u",
    "any": "ts_ballot({0}, {1}, thread_rank, {threads}, subgroup_span) != 0u",
}


def _shuffle(name: str, operand: str, source: str, function: str) -> Intrinsic:
    """Its operands in the IR are a 32- or 64-bit value, the lane or distance, the mask and the width."""
    return Intrinsic(
        name,
        "shuffle",
        f"<T extends number | boolean>(value: T, {operand}: u32, options?: ShuffleOptions): T",
        f"The `value` of {source}. `width` splits the warp into groups of that many lanes. If the lane is outside the "
        "group, the caller gets its own value. Every lane that has not returned takes part, or those of `mask`.",
        effect="warp",
        varies=True,
        cuda=f"ts::{function}<{{whole_warps}}>({{args}})",
        cpu=f"ts::{function}(_self, {{site}}, {{args}})",
        wgsl=f"ts_shuffle_{{type}}({{0}}, ts_lane_for_{function}(thread_rank, {{1}}, {{3}}), "
        "thread_rank, {threads}, {reach}u, subgroup_span)",
        helpers=_SHUFFLES,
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
        wgsl=_WGSL_VOTES[tally],
        helpers=_BALLOT,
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
        "One bit for each lane that is running this instruction now. It does not wait for other lanes.",
        result=U32,
        effect="warp",
        varies=True,
        cuda="__activemask()",
        cpu="ts::vote<ts::tally::lanes>(_self, {site}, ts::Group::converged, true)",
        wgsl="ts_ballot(true, 0xffffffffu, thread_rank, {threads}, subgroup_span)",
    ),
]
