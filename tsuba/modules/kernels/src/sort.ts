// A stable, ascending sort of each row, by the kernels that suit the rows' length.

import { bitcast, joinAxes, type Kernel, overloads, routine, scratch, unroll } from "@tsuba/gpu/lang.js";
import type { const_view, f32, i32, i64, u32, view } from "@tsuba/gpu/types.js";
import type { Rank } from "./copy.js";
import { fill } from "./fill.js";
import { orderOf, SIGN } from "./ordering.js";
import { sameShape } from "./runs.js";
import { type KeyOrder, makeRowCount, makeRowSweep, makeSort, makeSweepOfPairs, notesFor } from "./sort-radix.js";
import { makeShortSort, makeShortSortOfPairs, SHORT } from "./sort-short.js";
import { isEmpty, rowsOf, writeRows } from "./staging.js";

export { type KeyOrder, makeSort } from "./sort-radix.js";

/** The keys that a thread holds in a sweep, alone and beside values. */
const [ITEMS, ITEMS_OF_PAIRS] = [32, 16];

/** In a routine: a radix sort. `arrays` has a source, a spare and a target for the keys, and then for any values. */
function sweepFourTimes([count, sweep]: Kernel[], items: number, arrays: any[][]): void {
  const keys: const_view<unknown, 2> = arrays[0][0];
  const notes = scratch<u32, 2>([keys.shape[0], notesFor(keys.shape[1], items)]);
  fill.u32.launch({}, joinAxes(notes, 0, 1), 0);
  count.launch({}, keys, notes);
  for (const place of unroll(4)) {
    const moves = arrays.flatMap(([source, spare, target]) =>
      place % 2 === 1 ? [spare, target] : [place > 0 ? target : source, spare],
    );
    sweep.launch({}, ...moves, notes, place);
  }
}

function sortOfKeys<T extends number>(name: string, order: KeyOrder, count: Kernel) {
  const short = makeShortSort<T>(`${name}_short`, order.ordered);
  const sweep = makeRowSweep<T>(`${name}_row_sweep`, order, ITEMS);
  return routine(
    {
      name,
      padded: ["keys", "out"],
      results: (keys) => ({ out: keys.shape }),
      expects: (keys, out) => sameShape(keys, out),
    },
    (keys: const_view<T, Rank>, out: view<T, Rank>) => {
      if (isEmpty(out)) return;
      const rows = rowsOf(keys);
      writeRows(out, (to) => {
        if (rows.shape[1] <= SHORT) short.launch({}, rows, to);
        else sweepFourTimes([count, sweep], ITEMS, [[rows, scratch<T, 2>(rows.shape), to]]);
      });
    },
  );
}

function sortOfPairs<T extends number, V>(name: string, order: KeyOrder, count: Kernel) {
  const short = makeShortSortOfPairs<T, V>(`${name}_short`, order.ordered);
  const sweep = makeSweepOfPairs<T, V>(`${name}_row_sweep`, order, ITEMS_OF_PAIRS);
  return routine(
    {
      name,
      padded: ["keys", "values", "out", "moved"],
      results: (keys) => ({ out: keys.shape, moved: keys.shape }),
      expects: (keys, values, out, moved) => sameShape(keys, values) && sameShape(keys, out) && sameShape(keys, moved),
    },
    (keys: const_view<T, Rank>, values: const_view<V, Rank>, out: view<T, Rank>, moved: view<V, Rank>) => {
      if (isEmpty(out)) return;
      const [rows, carried] = [rowsOf(keys), rowsOf(values)];
      function launch(to: view<T, 2>, movedTo: view<V, 2>): void {
        if (rows.shape[1] <= SHORT) return short.launch({}, rows, to, carried, movedTo);
        sweepFourTimes([count, sweep], ITEMS_OF_PAIRS, [
          [rows, scratch<T, 2>(rows.shape), to],
          [carried, scratch<V, 2>(rows.shape), movedTo],
        ]);
      }
      writeRows(out, (to) => writeRows(moved, (movedTo) => launch(to, movedTo)));
    },
  );
}

function sortsOf<T extends number>(name: string, order: KeyOrder) {
  const count = makeRowCount<T>(`${name}_row_count`, order);
  return {
    launches: makeSort<T>(name, order),
    routines: [
      sortOfKeys<T>(name, order, count),
      sortOfPairs<T, i32>(`${name}_with_i32`, order, count),
      sortOfPairs<T, u32>(`${name}_with_u32`, order, count),
      sortOfPairs<T, f32>(`${name}_with_f32`, order, count),
      sortOfPairs<T, i64>(`${name}_with_i64`, order, count),
    ],
  };
}

const ofI32 = sortsOf<i32>("sort_i32", { ordered: (bits) => bits ^ SIGN, last: 0x7fffffff });
const ofU32 = sortsOf<u32>("sort_u32", { ordered: (bits) => bits, last: 0xffffffff });
const ofF32 = sortsOf<f32>("sort_f32", { ordered: (bits) => orderOf(bitcast<f32>(bits)), last: 0x7fffffff });

/** For other routines, which cannot launch overloads. */
export const sortU32Pairs: any = ofU32.routines[2];

export const sort = overloads([...ofI32.routines, ...ofU32.routines, ...ofF32.routines], {
  i32: ofI32.launches,
  u32: ofU32.launches,
  f32: ofF32.launches,
});
