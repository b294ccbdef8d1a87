// Reduces along an axis in three steps: within each thread, among a warp's lanes, and among the warps.

import { shfl, shflXor, unroll } from "@tsuba/gpu/lang.js";
import {
  countOf, type Digit, firstPlaceOf, inRuns, isFirstCopy, isPadded, type Layout, offsetOf, placeOf, runOf, slotOf,
  slotsOf, times, valueOf, WARP,
} from "./layout.js";
import { mayRepeat, team } from "./team.js";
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
 * `length` places of the axis count, or all if that is undefined. With `isFrugal` it tests each of them, which takes
 * more instructions than a branch, but fewer registers: values can then be combined as they are computed.
 */
export function reduceOwn(
  layout: Layout,
  values: Tuples,
  axis: number,
  length: number | undefined,
  monoid: Monoid,
  isFrugal: boolean,
): Tuples {
  const [along, kept] = [layout.axes[axis], slotsOf(layout.axes[1 - axis])];
  const results = localTuples(values, kept);

  /** Takes `width` neighbours at a time, which all count or do not. */
  function reduceBelow(end: number | undefined, width: number): void {
    const runs = inRuns(along, width);
    const [count, left] = [Math.min(CHAINS, slotsOf(runs)), end === undefined ? 0 : end - firstPlaceOf(runs) * width];
    times(kept, (line) => {
      const valueAt = (slot: number) =>
        tupleAt(values, axis === 1 ? slotOf(layout, line, slot) : slotOf(layout, slot, line));
      const chains = localTuples(values, count);
      times(slotsOf(runs), (run) => {
        const total = pairwise(
          unroll(width).map((i) => valueAt(run * width + i)),
          monoid,
        );
        const counted = end === undefined ? total : choose(offsetOf(runs, run) * width < left, total, monoid.identity);
        if (run < count) setTuple(chains, run % count, counted);
        else setTuple(chains, run % count, monoid.combine(tupleAt(chains, run % count), counted));
      });
      setTuple(
        results,
        line,
        pairwise(
          unroll(count).map((chain) => tupleAt(chains, chain)),
          monoid,
        ),
      );
    });
  }

  const run = runOf(along);
  if (length === undefined && !isPadded(along)) reduceBelow(undefined, 1);
  else {
    // A test of each long run costs so little that whole tiles need no code of their own.
    const end = Math.min(length ?? along.size, along.size);
    if (isFrugal) reduceBelow(end, 1);
    else if (run >= 4 && end % run === 0) reduceBelow(end, run);
    else if (run < 4 && !isPadded(along) && slotsOf(along) > 1 && end === along.size) reduceBelow(undefined, 1);
    else reduceBelow(end, 1);
  }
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
    if (count <= 8 || countOf(lanes) < WARP)
      return setTuple(results, line, pairwise(unroll(count).map(totalOf), monoid));
    const lane = valueOf({ size: WARP, stride: 1 });
    const total = choose(lane < count, totalOf(Math.min(lane, count - 1)), monoid.identity);
    setTuple(results, line, reduceLanes(total, lanes, monoid));
  });
  if (mayRepeat()) team().sync();
}

function reduceLanes(tuple: Tuple, lanes: Digit[], monoid: Monoid): Tuple {
  const distances = lanes.flatMap(({ size, stride }) => doublings(size).map((step) => step * stride));
  const total = distances.reduce(
    (part: Tuple, distance) =>
      monoid.combine(
        part,
        part.map((value) => shflXor(value, distance)),
      ),
    tuple,
  );
  if (monoid.isSymmetric || distances.length === 0) return total;
  // The lanes combined in different orders, and must not disagree in the last bits.
  const first = valueOf({ size: WARP, stride: 1 }) & distances.reduce((mask, distance) => mask - distance, WARP - 1);
  return total.map((value) => shfl(value, first));
}
