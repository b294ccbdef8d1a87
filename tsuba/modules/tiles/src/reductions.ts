// Reductions along an axis.

import { elementOf, sumTypeOf } from "./elements.js";
import { newValues, WHOLE } from "./held.js";
import { SINGLE, times, withAxis } from "./layout.js";
import { reduceOwn, reduceThreads } from "./reduce.js";
import { awaitValues, makeTile, type Tile } from "./tile.js";
import { keep } from "./tracing.js";

function reduceRows(tile: Tile<any>, operator: (a: number, b: number) => number, identity: number): any {
  awaitValues(tile);
  // The plan then keeps each row of a product's sums within one warp.
  keep("sums rows", true);
  const type = sumTypeOf(tile.type);
  return makeTile(type, [tile.shape[0], 1], [tile.spans[0], WHOLE], () => {
    const [{ start, end }, { convert }] = [tile.spans[1], elementOf(type)];
    const monoid = { combine: ([a]: any, [b]: any) => [operator(a, b)], identity: [convert(identity)] };
    const values = newValues(tile.layout, type);
    times(values.length, (index) => (values[index] = convert(tile.values[index])));
    const results = reduceOwn(tile.layout, [values], 1, end === undefined ? end : end - start, monoid);
    reduceThreads(tile.layout, results, 1, monoid);
    return { layout: withAxis(tile.layout, 1, SINGLE), values: results[0] as any[] };
  });
}

export const sum = <Rows extends number>(tile: Tile<any, Rows>, _axis: 1): Tile<number, Rows, 1> =>
  reduceRows(tile, (a, b) => a + b, 0);
export const max = <Rows extends number>(tile: Tile<any, Rows>, _axis: 1): Tile<number, Rows, 1> =>
  reduceRows(tile, (a, b) => Math.max(a, b), -Infinity);
