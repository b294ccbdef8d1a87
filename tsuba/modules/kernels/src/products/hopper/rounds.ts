// A product whose blocks stay on their multiprocessors, and take one tile after another.

import {
  addr, blockIdxX, gridDimX, kernel, laneId, localArray, multiprocessorCount, shfl, syncthreads, targetSharedBytes,
  unchecked, unroll, warpId,
} from "@tsuba/gpu/lang.js";
import {
  electOne, namedBarrierSync, pack, type Packed, setmaxnreg, sharedTiles, stmatrix, subtile, type Tile, tileAddr,
  tmaStore, tmaStoreCommit, tmaStoreWait, warpgroupId,
} from "@tsuba/gpu/tensorcore.js";
import type { const_view, u32, view } from "@tsuba/gpu/types.js";
import { hasRuns } from "../../runs.js";
import type { Form, Turns } from "../forms.js";
import type { Activation } from "../kernels.js";
import {
  areFit, biasOf, type Corner, cornerOf, countTiles, GROUP, groupsOf, makeStages, movedInside, type Operand, PANEL,
  stagesIn, WARP,
} from "./stages.js";

/** The rows that one `stmatrix` writes, and one copy stores. */
const BOX = 16;

/** The most rows of a panel that are sent at a time. */
const PIECE = 64;

const pieceOf = (form: Form): number => Math.min(groupsOf(form) < 3 ? PIECE : PIECE / 2, form.rows);
const outboxBytes = (form: Form): number => 2 * groupsOf(form) * pieceOf(form) * PANEL * 2;

/** What the copy engine does for a warp, for a result that it cannot reach. */
function storeByLanes<T>(c: view<T, 3>, [batch, top, left]: u32[], box: Tile<T>): void {
  if (batch >= c.shape[0] || top >= c.shape[1] || left + laneId() >= c.shape[2]) return;
  const [rows, hasSecond] = [(c.shape[1] - top) as u32, left + laneId() + WARP < c.shape[2]];
  // The tests above keep it inside, and a pointer that moves on takes a third of the instructions that indices would.
  let to = addr(unchecked(c.data), batch * c.strides[0] + top * c.strides[1] + left + laneId());
  for (const row of unroll(BOX)) {
    const pair = [0, WARP].map((across) => tileAddr(box, row, across + laneId())[0]);
    if (row < rows) unchecked(to)[0] = pair[0];
    if (row < rows && hasSecond) unchecked(to)[WARP] = pair[1];
    to = addr(to, c.strides[1]);
  }
}

/** Holds a warpgroup's results as halves, and sends them to `c` a piece at a time, turned on the way. */
function makeOutbox<T extends number>(form: Form, c: view<T, 3>, group: u32, warp: u32) {
  const [{ rows, isUnaligned = false }, piece, panels] = [form, pieceOf(form), form.columns / PANEL / groupsOf(form)];
  const inPanel = ceilDiv(rows, piece);
  const pieces = panels * inPanel;
  const tiles = sharedTiles<T>(2 * groupsOf(form), piece, PANEL);
  const held = unroll(panels).map(() => localArray<Packed<T>>(rows / 4));
  let next: u32 = pieces, turn: u32 = 0;
  let batch: u32 = 0, top: u32 = 0, firstPanel: u32 = 0, skippedRows: u32 = 0, skippedPanels: u32 = 0;

  /** The group has two tiles, and fills one while the copy engine empties the other. */
  function send(number: number): void {
    const tile = tiles[2 * group + (turn++ % 2)];
    if (!isUnaligned && electOne()) tmaStoreWait(1);
    namedBarrierSync(1 + group, GROUP);
    const [row, column] = [(laneId() & 7) + (laneId() >> 4) * 8, warp * 16 + (laneId() & 8)];
    // Registers can only be named by constants, so each piece has a branch of its own.
    for (const which of unroll(pieces)) {
      if (number !== which) continue;
      const [own, first] = [held[Math.floor(which / inPanel)], (which % inPanel) * piece];
      for (const down of unroll(0, Math.min(piece, rows - first), BOX)) {
        const start = (first + down) / 4;
        stmatrix(tileAddr(tile, down + row, column), own.slice(start, start + 4), { transposed: true });
      }
    }
    namedBarrierSync(1 + group, GROUP);
    const [panel, down] = [group * panels + Math.floor(number / inPanel), (number % inPanel) * piece + warp * BOX];
    const isOwn = warp < piece / BOX && down < rows && down >= skippedRows && panel >= skippedPanels;
    const at = [batch, (top + down) as u32, ((firstPanel + panel) * PANEL) as u32];
    const box = subtile(tile, (warp % (piece / BOX)) * BOX, 0, BOX, PANEL);
    if (isUnaligned) {
      if (isOwn) storeByLanes<T>(c, at, box);
    } else if (electOne()) {
      if (isOwn) tmaStore(c, at, box);
      tmaStoreCommit();
    }
  }

  function sendOne(): void {
    if (next < pieces) send(next++);
  }

  return {
    sendOne,
    sendAtOnce: () => unroll(pieces).forEach((number) => send(number)),
    sendAll(): void {
      while (next < pieces) sendOne();
    },
    /** Takes a tile that was computed from `start`, of which the block owns what lies past `own`. */
    put(start: Corner, own: Corner, pairAt: (panel: number, index: number) => number[]): void {
      held.forEach((pairs, panel) => {
        for (const i of unroll(rows / 4)) pairs[i] = pack<T>(...pairAt(panel, 2 * i));
      });
      [batch, top, firstPanel] = [start[0] as u32, start[1] as u32, Math.floor(start[2] / PANEL) as u32];
      [skippedRows, skippedPanels] = [(own[1] - start[1]) as u32, Math.floor((own[2] - start[2]) / PANEL) as u32];
      next = 0;
    },
  };
}

/** `c = activation(a * b + bias)`. */
export function makeRoundsProduct<T extends number>(name: string, form: Form, turns: Turns, activation: Activation) {
  const [{ rows, columns }, groups] = [form, groupsOf(form)];
  const panels = columns / PANEL / groups;
  // A large tile's results wait for the next tile's products, if there are registers for them beside its sums.
  const defers = groups === 2 && rows * columns >= 128 * 128 && panels * rows <= 256;
  const takesRegisters = groups > 1 && panels * rows * (defers ? 0.75 : 0.5) > (groups < 3 ? 120 : 80);
  return kernel(
    {
      name,
      early: true,
      block: (groups + 1) * GROUP,
      minBlocks: 1,
      grid: (_a, _b, _bias, c) => Math.min(countTiles(c.shape, rows, columns), multiprocessorCount()),
      expects: (a, b, bias, c) => areFit(a, b, bias, c, form) && (form.isUnaligned ? hasRuns(c) : c.shape[2] % 8 === 0),
    },
    (a: Operand<T>, b: Operand<T>, bias: const_view<T, 1>, c: view<T, 3>) => {
      const stages = stagesIn(targetSharedBytes() - outboxBytes(form), form, turns);
      const { steps, feed, multiply } = makeStages<T>(form, turns, a, b, stages);
      syncthreads();
      // After a shuffle the compiler knows that a warp agrees on a number, as the copy engine's operands must.
      const [group, warp] = [warpgroupId(), shfl(warpId(), 0)];

      function forEachTile(visit: (start: Corner, own: Corner) => void): void {
        const count = countTiles(c.shape, rows, columns) as u32;
        for (let number: u32 = blockIdxX(); number < count; number += gridDimX()) {
          const own = cornerOf(number, c.shape, rows, columns);
          visit(movedInside(own, c.shape, form, turns), own);
        }
      }

      if (group === groups) {
        if (takesRegisters) setmaxnreg("dec", groups < 3 ? 40 : 56);
        if (warp === (groups * GROUP) / WARP && electOne()) forEachTile((start) => feed(start, 0, steps));
      } else {
        if (takesRegisters) setmaxnreg("inc", groups < 3 ? 232 : 152);
        const outbox = makeOutbox<T>(form, c, group % groups, warp % 4);
        forEachTile((start, own) => {
          const shifts = biasOf<T>(bias, start[2] + (group % groups) * panels * PANEL + (warp % 4) * 16, panels);
          const sums = multiply(group % groups, steps, () => {
            if (defers) outbox.sendOne();
          });
          if (defers) outbox.sendAll();
          outbox.put(start, own, (panel, i) =>
            [i, i + 1].map((at) => activation(sums[panel][at] + shifts[panel][(i >> 1) & 1])));
          if (!defers) outbox.sendAtOnce();
        });
        if (defers) outbox.sendAll();
      }
    },
  );
}
