// Streams without a producer. The whole team copies, several steps ahead of the one that it works on.

import { flowPath } from "@tsuba/gpu/lang.js";
import { cpAsync, cpAsyncCommit, cpAsyncWait, type Tile as Swizzled, tileAddr } from "@tsuba/gpu/tensorcore.js";
import type { const_view, shared_ptr } from "@tsuba/gpu/types.js";
import { elementOf } from "./elements.js";
import { times } from "./layout.js";
import type { Feed } from "./plan.js";
import { planeOf, type Region } from "./region.js";
import { currentPass, currentPlan, team } from "./team.js";
import { isLevelWith, keep, kept, repeatsAfter } from "./tracing.js";

function copyChunks(to: Swizzled<any>, { view, corner, type, shape }: Region): void {
  const { thread, threads } = team();
  const chunk = 16 / elementOf(type).bytes;
  const [rows, across] = [shape[0], shape[1] / chunk];
  // A thread keeps its column, so that its addresses differ by constants.
  const lanes = Math.min(across, threads);
  const down = Math.floor(threads / lanes);
  const [row, column] = [Math.floor(thread / lanes), (thread % lanes) * chunk];
  const [plane, start] = [planeOf(view.withAlignedRows(chunk), corner), corner.slice(-2)];
  const moved = (at: number[], by: number[]) => at.map((index, axis) => index + by.slice(-at.length)[axis]);

  function forEachChunk(visit: (into: shared_ptr<any>, offset: number[]) => void): void {
    const [bands, rounds] = [Math.ceil(rows / down), Math.ceil(across / lanes)];
    times(bands, (band) =>
      times(rounds, (round) => {
        // The remainders change nothing. They spare the compiler a proof that it does not always find.
        const [below, right] = [(band % bands) * down, (round % rounds) * lanes * chunk];
        const hasRow = (threads % lanes === 0 || row < down) && (rows % down === 0 || row + below < rows);
        if (hasRow && (across % lanes === 0 || column + right < shape[1])) {
          visit(tileAddr(to, row + below, column + right), [below, right]);
        }
      }));
  }

  const first = moved(start, [row, column]);
  const own = first.length === 1 ? plane.slice(first[0]) : plane.slice(first[0]).slice(first[1], undefined, 1);
  if (moved(start, [...shape]).every((end, axis) => end <= plane.shape[axis])) {
    forEachChunk((into, offset) => cpAsync(into, own.addr(...offset.slice(-first.length), chunk), chunk));
  } else {
    forEachChunk((into, offset) => cpAsync(into, own, offset.slice(-first.length), chunk));
  }
}

function copyElements(to: Swizzled<any>, { view, corner, shape }: Region): void {
  const { thread, threads } = team();
  const plane: const_view<number, any> = planeOf(view, corner);
  for (let first = 0; first < shape[0] * shape[1]; first += threads) {
    const [row, column] = [Math.floor((first + thread) / shape[1]), (first + thread) % shape[1]];
    const at = corner.slice(-2).map((start, axis, both) => start + (axis < both.length - 1 ? row : column));
    if (row < shape[0]) {
      tileAddr(to, row, column)[0] = at.every((index, axis) => index < plane.shape[axis]) ? plane.get(...at) : 0;
    }
  }
}

const copy = (to: Swizzled<any>, region: Region): void =>
  currentPlan().copiesAsync ? copyChunks(to, region) : copyElements(to, region);

function commit(): void {
  if (currentPlan().copiesAsync) cpAsyncCommit();
}

/** After this, all threads see the copies, and have finished with the stage that is overwritten next. */
function awaitCopies(pending: number): void {
  if (currentPlan().copiesAsync) cpAsyncWait(pending);
  team().sync();
}

/** In a loop, the copies overwrite what the last round read. */
function awaitEarlierReads(): void {
  if (repeatsAfter(currentPass().path)) team().sync();
}

export function copyOnce(region: Region): Swizzled<any> {
  const tile = elementOf(region.type).sharedTiles(1, region.shape[0], region.shape[1])[0];
  awaitEarlierReads();
  copy(tile, region);
  commit();
  awaitCopies(0);
  return tile;
}

/** Starts a later step's copies, if this is a place for it. A product calls this while its first operands load. */
export function copyAhead(): void {
  const waiting = kept("copy ahead");
  if (waiting === undefined || !isLevelWith(waiting.path)) return;
  keep("copy ahead", undefined);
  waiting.start();
}

export function copyEachStep(
  feeds: readonly Feed[],
  steps: number,
  regionsOf: (step: number) => Region[],
  visit: (tiles: Swizzled<any>[], step: number) => void,
): void {
  const { stages, warps } = currentPlan();
  const rings = feeds.map(({ type, shape }) => elementOf(type).sharedTiles(stages, shape[0], shape[1]));

  /** Past the last step the group is empty, which keeps the count of pending groups the same. */
  function start(step: number): void {
    if (step < steps) regionsOf(step).forEach((region, i) => copy(rings[i][step % stages], region));
    commit();
  }

  const outer = kept("copy ahead");
  awaitEarlierReads();
  if (stages > 1) times(stages - 1, start);
  for (let step = 0; step < steps; step++) {
    if (stages === 1) start(step);
    awaitCopies(Math.max(stages - 2, 0));
    keep("copy ahead", stages > 1 ? { path: flowPath(), start: () => start(step + stages - 1) } : undefined);
    if (warps === undefined || stages === 2) copyAhead();
    visit(rings.map((ring) => ring[step % stages]), step);
    copyAhead();
    if (stages === 1) team().sync();
  }
  keep("copy ahead", outer);
}
