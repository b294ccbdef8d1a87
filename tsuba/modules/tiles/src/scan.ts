// Running totals along an axis. Each digit of the axis is scanned in turn, and its totals go on to the next.

import { shfl, shflUp } from "@tsuba/gpu/lang.js";
import { type Digit, type Layout, slotOf, slotsOf, times, valueOf, valuesOf, WARP } from "./layout.js";
import { mayRepeat, team } from "./team.js";
import {
  choose, countsLanes, countsWarps, doublings, levelsOf, localTuples, type Monoid, setTuple, sharedTuples, type Tuple,
  tupleAt, type Tuples,
} from "./tuples.js";

/** Each element combined with all those before it along the axis. */
export function scanned(layout: Layout, values: Tuples, axis: number, monoid: Monoid): Tuples {
  const [count, slots] = [valuesOf(layout), slotsOf(layout.axes[axis])];
  const [lined, results] = [localTuples(values, count), localTuples(values, count)];
  const forEachValue = (visit: (index: number, slot: number) => void) =>
    times(count / slots, (line) =>
      times(slots, (i) => visit(line * slots + i, axis === 1 ? slotOf(layout, line, i) : slotOf(layout, i, line))),
    );
  forEachValue((index, slot) => setTuple(lined, index, tupleAt(values, slot)));
  const before = totalsBefore(lined, count, levelsOf(layout.axes[axis]), monoid);
  forEachValue((index, slot) => setTuple(results, slot, monoid.combine(tupleAt(before, index), tupleAt(lined, index))));
  return results;
}

/** For each of this thread's `count` items, all that comes before it along these digits, combined. */
function totalsBefore(items: Tuples, count: number, digits: Digit[], monoid: Monoid): Tuples {
  const digit = digits[0] ?? { size: 1, stride: 0 };
  const group = digit.stride === 0 ? digit.size : 1;
  const step = {
    items,
    count,
    digit,
    monoid,
    before: localTuples(items, count),
    totals: localTuples(items, count / group),
  };
  if (countsLanes(digit)) scanLanes(step);
  else if (countsWarps(digit)) scanWarps(step);
  else scanOwn(step);
  if (digits.length > 1) {
    const outer = totalsBefore(step.totals, count / group, digits.slice(1), monoid);
    times(count, (i) =>
      setTuple(step.before, i, monoid.combine(tupleAt(outer, Math.floor(i / group)), tupleAt(step.before, i))),
    );
  }
  return step.before;
}

/** The scan of one digit, which fills `before` and `totals`. */
interface Step {
  readonly items: Tuples;
  readonly count: number;
  readonly digit: Digit;
  readonly monoid: Monoid;
  readonly before: Tuples;
  readonly totals: Tuples;
}

function scanOwn({ items, count, digit, monoid, before, totals }: Step): void {
  times(count / digit.size, (group) => {
    setTuple(totals, group, monoid.identity);
    times(digit.size, (member) => {
      const i = group * digit.size + member;
      setTuple(before, i, tupleAt(totals, group));
      setTuple(totals, group, monoid.combine(tupleAt(totals, group), tupleAt(items, i)));
    });
  });
}

function scanLanes({ items, count, digit, monoid, before, totals }: Step): void {
  const [place, lane] = [valueOf(digit), valueOf({ size: WARP, stride: 1 })];
  const earlier = (tuple: Tuple, steps: number) => tuple.map((value) => shflUp(value, steps * digit.stride));
  times(count, (i) => {
    const running = doublings(digit.size).reduce(
      (total: Tuple, steps) => choose(place >= steps, monoid.combine(earlier(total, steps), total), total),
      tupleAt(items, i),
    );
    setTuple(before, i, choose(place > 0, earlier(running, 1), monoid.identity));
    setTuple(
      totals,
      i,
      running.map((value) => shfl(value, lane | ((digit.size - 1) * digit.stride))),
    );
  });
}

function scanWarps({ items, count, digit, monoid, before, totals }: Step): void {
  const { thread, threads, sync } = team();
  const [all, place] = [sharedTuples(items, count * threads), valueOf(digit)];
  const span = digit.size * digit.stride;
  const first = Math.floor(thread / span) * span + (thread % digit.stride);
  times(count, (i) => setTuple(all, i * threads + thread, tupleAt(items, i)));
  sync();
  times(count, (i) => {
    setTuple(totals, i, monoid.identity);
    times(digit.size, (warp) => {
      if (warp === place) setTuple(before, i, tupleAt(totals, i));
      setTuple(totals, i, monoid.combine(tupleAt(totals, i), tupleAt(all, i * threads + first + warp * digit.stride)));
    });
  });
  if (mayRepeat()) sync();
}
