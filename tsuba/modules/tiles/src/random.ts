// Tiles of random numbers. Each depends only on the seed and on its coordinates in the tensor, so another kernel, with
// other tiles and on another device, can make the same numbers again.

import { unroll } from "@tsuba/gpu/lang.js";
import type { f32, u32, u64 } from "@tsuba/gpu/types.js";
import { normalsFrom, philox, uniformFrom } from "@tsuba/kernels/random.js";
import { layoutFor, newValues } from "./held.js";
import { inRuns, placeOf, runOf, slotOf, slotsOf, times } from "./layout.js";
import { regionOf, type Source, spansOf } from "./region.js";
import { currentPass } from "./team.js";
import { isTile, makeTile, type Tile } from "./tile.js";

type Like<Rows extends number, Columns extends number> = Tile<any, Rows, Columns> | Source<any, Rows, Columns>;

/** One call of Philox serves this many neighbouring columns. */
const GROUP = 4;

const STREAM_STEP = 0x9e3779b97f4a7c15 as u64;

/** Philox's stream, from the coordinates before the last two. */
const streamOf = (corner: readonly number[]): u64 =>
  corner.slice(0, -2).reduce((stream: u64, index) => (stream * STREAM_STEP + index) as u64, 0 as u64);

function randomTile(like: any, seed: u64, type: string, fromWords: (words: u32[]) => number[]): any {
  const region = isTile(like) ? undefined : regionOf(like);
  const [shape, spans] = region ? [region.shape, spansOf(region)] : [like.shape, like.spans];
  // A tile and a column know only their last two coordinates.
  const { corner } = region === undefined || region.isColumn ? currentPass() : region;
  return makeTile(type, shape, spans, () => {
    const layout = layoutFor(shape);
    const [values, stream] = [newValues(layout, type), streamOf(corner)];
    const width = Math.min(runOf(layout.axes[1]), GROUP);
    const runs = inRuns(layout.axes[1], width);
    times(slotsOf(layout.axes[0]), (slot) =>
      times(slotsOf(runs), (run) => {
        const [row, column] = [
          spans[0].start + placeOf(layout.axes[0], slot),
          spans[1].start + placeOf(runs, run) * width,
        ];
        const groupAt = (group: number) => fromWords(philox(seed, (row * 2 ** 32 + group) as u64, stream));
        const first = groupAt(Math.floor(column / GROUP));
        // Where a tile starts at no multiple of its runs, a run may reach into the next group.
        const next =
          width > 1 && spans[1].start % width !== 0 ? groupAt(Math.floor(column / GROUP) + 1) : first.slice();
        for (const i of unroll(width))
          values[slotOf(layout, slot, run * width + i)] = picked([...first, ...next], column % GROUP, i);
      }),
    );
    return { layout, values };
  });
}

/** `numbers[start + offset]`, without the memory that a run-time index would take. */
const picked = (numbers: number[], start: number, offset: number): number =>
  unroll(1, GROUP).reduce((found, i) => (start === i ? numbers[i + offset] : found), numbers[offset]);

/** Random `u32`, in the shape and at the place of a tile, a region or a view. */
export const randomBits = <Rows extends number, Columns extends number>(like: Like<Rows, Columns>, seed: u64) =>
  randomTile(like, seed, "u32", (words) => words) as Tile<u32, Rows, Columns>;

/** Numbers from 0 up to, but without, 1. */
export const random = <Rows extends number, Columns extends number>(like: Like<Rows, Columns>, seed: u64) =>
  randomTile(like, seed, "f32", (words) => words.map((word) => uniformFrom(word))) as Tile<f32, Rows, Columns>;

/** Numbers of the standard normal distribution. */
export const randomNormal = <Rows extends number, Columns extends number>(like: Like<Rows, Columns>, seed: u64) =>
  randomTile(like, seed, "f32", (words) => normalsFrom(words)) as Tile<f32, Rows, Columns>;
