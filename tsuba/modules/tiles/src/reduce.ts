// Reduces along an axis in three steps: within each thread, among a warp's lanes, and among the warps.

import { shfl, shflXor, unroll } from "@tsuba/gpu/lang.js";
import {
  countOf, type Digit, isFirstCopy, isPadded, type Layout, placeOf, slotOf, slotsOf, times, valueOf, WARP,
} from "./layout.js";
import { team } from "./team.js";
import {
  choose, countsLanes, countsWarps, doublings, levelsOf, localTuples, type Monoid, setTuple, sharedTuples, type Tuple,
  tupleAt, type Tuples,
} from "./tuples.js";

/** A thread combines its values in this many chains, which overlap in time and round less than one would. */
const CHAINS = 4;

function pairwise(tuples: Tuple[], monoid: Monoid): Tuple {
  if (tuples.length === 1) return tuples[0];
  const half = tuples.length >> 1;
  return monoid.combine(pairwise(tuples.slice(0, half), monoid), pairwise(tuples.slice(half), monoid));
}

/**
 * Combines this thread's own values, which gives one tuple for each of its slots of the other axis. Only the first
 * `length` places of the axis count, or all if that is undefined.
 */
export function reduceOwn(layout: Layout, values: Tuples, axis: number, length: number | undefined, monoid: Monoid): Tuples {
  const [along, kept] = [layout.axes[axis], slotsOf(layout.axes[1 - axis])];
  const [results, count] = [localTuples(values, kept), Math.min(CHAINS, slotsOf(along))];
  const reduceBelow = (end: number | undefined) =>
    times(kept, (line) => {
      const chains = localTuples(values, count);
      times(slotsOf(along), (slot) => {
        const value = tupleAt(values, axis === 1 ? slotOf(layout, line, slot) : slotOf(layout, slot, line));
        const counted = end === undefined ? value : choose(placeOf(along, slot) < end, value, monoid.identity);
        if (slot < count) setTuple(chains, slot % count, counted);
        else setTuple(chains, slot % count, monoid.combine(tupleAt(chains, slot % count), counted));
      });
      setTuple(results, line, pairwise(unroll(count).map((chain) => tupleAt(chains, chain)), monoid));
    });
  if (isPadded(along)) reduceBelow(Math.min(length ?? along.size, along.size));
  else if (length === undefined || length >= along.size) reduceBelow(undefined);
  else reduceBelow(length);
  return results;
}

/** Combines what `reduceOwn` gave the threads, in place. All threads along the axis get the results. */
export function reduceThreads(layout: Layout, results: Tuples, axis: number, monoid: Monoid): void {
  const [levels, kept] = [levelsOf(layout.axes[axis]), layout.axes[1 - axis]];
  const [lanes, warps] = [levels.filter(countsLanes), levels.filter(countsWarps)];
  times(slotsOf(kept), (line) => setTuple(results, line, reduceLanes(tupleAt(results, line), lanes, monoid)));
  if (warps.length === 0) return;

  const [count, lines] = [countOf(warps), countOf(kept.digits)];
  const totals = sharedTuples(results, count * lines);
  if (lanes.every((digit) => valueOf(digit) === 0) && isFirstCopy(layout)) {
    const warp = placeOf({ size: count, digits: warps }, 0);
    times(slotsOf(kept), (line) => setTuple(totals, warp * lines + placeOf(kept, line), tupleAt(results, line)));
  }
  team().sync();
  times(slotsOf(kept), (line) => {
    const totalOf = (warp: number) => tupleAt(totals, warp * lines + placeOf(kept, line));
    if (count <= 8 || countOf(lanes) < WARP) return setTuple(results, line, pairwise(unroll(count).map(totalOf), monoid));
    const lane = valueOf({ size: WARP, stride: 1 });
    const total = choose(lane < count, totalOf(Math.min(lane, count - 1)), monoid.identity);
    setTuple(results, line, reduceLanes(total, lanes, monoid));
  });
  // If this is in a loop, the next round overwrites the totals.
  team().sync();
}

function reduceLanes(tuple: Tuple, lanes: Digit[], monoid: Monoid): Tuple {
  const distances = lanes.flatMap(({ size, stride }) => doublings(size).map((step) => step * stride));
  const total = distances.reduce(
    (part: Tuple, distance) => monoid.combine(part, part.map((value) => shflXor(value, distance))),
    tuple,
  );
  if (monoid.isSymmetric || distances.length === 0) return total;
  // The lanes combined in different orders, and must not disagree in the last bits.
  const first = valueOf({ size: WARP, stride: 1 }) & distances.reduce((mask, distance) => mask - distance, WARP - 1);
  return total.map((value) => shfl(value, first));
}
