import { fast, kernel } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, u32, view } from "@tsuba/gpu/types.js";
import { blockReduce, greater, isPortable, plus } from "./collectives.js";
import {
  blocksFor, forEachPiece, hasRuns, loadTile, rowOf, sameShape, storeTile, tilingOf, type TileOptions,
} from "./runs.js";

/**
 * The softmax of each row, computed in f32. A block takes a row, whose first tile stays in registers, so a row of up to
 * `threads * items` elements is read once. Further tiles are read again for each step, most often from the cache.
 */
export function makeSoftmax<T extends number>(
  name: string,
  { threads = 256, items = isPortable() ? 4 : 16, minBlocks }: TileOptions = {},
) {
  const tiling = tilingOf<T>(threads, items);
  return kernel(
    {
      name,
      block: threads,
      minBlocks,
      grid: (x) => blocksFor(x.shape[0]),
      expects: (x, out) => sameShape(x, out) && hasRuns(x) && hasRuns(out),
    },
    (x: const_view<T, 2>, out: view<T, 2>) =>
      forEachPiece(x.shape[0], (row) => {
        const tiles = ceilDiv(x.shape[1], tiling.size);
        const load = (tile: u32) => loadTile(tiling, rowOf(x, row), tile, -Infinity).map((value) => value as f32);
        const first = load(0);

        let most = first.reduce(greater);
        for (let tile: u32 = 1; tile < tiles; tile++) most = load(tile).reduce(greater, most);
        const peak = blockReduce(most, greater, threads);

        // Subtracting the peak keeps every power at 1 or less.
        const powersOf = (values: f32[]) => values.map((value) => fast.exp2((value - peak) * Math.LOG2E));
        const powers = powersOf(first);
        let sum = powers.reduce(plus);
        for (let tile: u32 = 1; tile < tiles; tile++) sum += powersOf(load(tile)).reduce(plus);
        const scale = 1 / blockReduce(sum, plus, threads);

        const store = (tile: u32, values: f32[]) =>
          storeTile(
            tiling,
            rowOf(out, row),
            tile,
            values.map((each) => each * scale),
          );
        store(0, powers);
        for (let tile: u32 = 1; tile < tiles; tile++) store(tile, powersOf(load(tile)));
      }),
  );
}

export const softmax = {
  f32: makeSoftmax<f32>("softmax_f32"),
  f16: makeSoftmax<f16>("softmax_f16", { minBlocks: 6 }),
  bf16: makeSoftmax<bf16>("softmax_bf16", { minBlocks: 6 }),
};
