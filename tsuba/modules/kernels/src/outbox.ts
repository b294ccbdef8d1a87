// Takes a warp's results to a tensor through the copy engine, a piece at a time.
//
// Packed into halves, results take half the registers that their sums did. So a warp can hold them while it starts on
// its next sums, and send the pieces while the tensor cores are busy.

import { laneId, localArray, reinterpret, sizeOf, storeVec, syncwarp, unroll } from "@tsuba/gpu/lang.js";
import {
  electOne, pack, type Packed, type Several, sharedTiles, stmatrix, type tensor_map, type Tile, tileAddr, tmaStore,
  tmaStoreCommit, tmaStoreWait,
} from "@tsuba/gpu/tensorcore.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import { columnOfSum, rowOfSum } from "./fragments.js";

/** Two tiles for each warp, which several outboxes can share. Each has 16 rows of up to 128 bytes. */
export const trayFor = (warps: number) => sharedTiles<f32>(2 * warps, 16, 32);

function retyped<T>(tile: Tile<f32>, columns: number): Tile<T> {
  const layout = { columns, width: columns, pitch: 16 * columns, swizzle: columns * sizeOf<T>() };
  return { ...tile, ...layout, data: reinterpret<T>(tile.data) };
}

export interface OutboxOptions {
  /** Adds the results to a tensor of f32. */
  readonly add?: boolean;
  /** Shared memory in place of the outbox's own. */
  readonly tray?: {
    readonly tiles: Several<Tile<f32>>;
    /** Which of the warp's two tiles takes the first piece, and whether the piece before that is sure to take the other. */
    readonly first: number;
    readonly alternates: boolean;
  } | undefined;
}

/** `warp` numbers this warp among `warps`, each with results of 16 rows by `columns`. Every lane makes each call. */
export function outbox<T extends number>(
  to: tensor_map<T, number>,
  warp: u32,
  warps: number,
  columns: number,
  { add = false, tray }: OutboxOptions = {},
) {
  const width = [128, 64, 32].find((bytes) => (columns * sizeOf<T>()) % bytes === 0)! / sizeOf<T>();
  const pieces = columns / width;
  const tiles = tray ? undefined : sharedTiles<T>(2 * warps, 16, width);
  const holds = sizeOf<T>() === 2;
  const held = holds ? localArray<Packed<T>>(columns / 4) : [];
  let nextPiece: u32 = pieces;
  // The last coordinate is a variable, in which the compiler can see that it is aligned.
  let left: u32 = 0;
  const others = localArray<u32>(to.shape.length - 1);

  /** The warp has two tiles, and fills one while the copy engine empties the other. */
  function send(piece: u32, fill: (tile: Tile<T>) => void): void {
    const tile = tray
      ? retyped<T>(tray.tiles[2 * warp + ((tray.first + piece) % 2)], width)
      : tiles![2 * warp + (piece % 2)];
    // With an odd number of pieces, the first goes to the tile that the last has just used.
    if (electOne()) !(tray?.alternates ?? pieces % 2 === 0) && piece === 0 ? tmaStoreWait(0) : tmaStoreWait(1);
    syncwarp();
    fill(tile);
    syncwarp();
    if (electOne()) {
      // With a named width, a coordinate needs no test that it fits, which would cost registers.
      tmaStore(to, [...others, (left + piece * width) as u32], tile, { add });
      tmaStoreCommit();
    }
  }

  function writeHeld(tile: Tile<T>, piece: number): void {
    for (const column of unroll(0, width, 16)) {
      const first = (piece * width + column) / 4;
      stmatrix(tileAddr(tile, laneId() % 16, column + (laneId() >> 4) * 8), held.slice(first, first + 4));
    }
  }

  function writeSums(tile: Tile<T>, sums: number[]): void {
    // Two neighbouring rows of f32 would meet in the same banks, so the odd one takes its halves in the other order.
    const isCrossed = sizeOf<T>() === 4 && width === 32;
    for (const i of unroll(0, sums.length, 2)) {
      const pair = [i, i + 1].map((at) => (isCrossed && (laneId() & 4) !== 0 ? sums[at ^ 8] : sums[at]));
      const column = isCrossed ? columnOfSum(i) ^ ((laneId() & 4) << 2) : columnOfSum(i);
      // A row that is 8 further down has the same swizzle, so its address takes no register.
      storeVec(tileAddr(tile, rowOfSum(0), column), (i & 2) * 4 * width, pair);
    }
  }

  /** Sends one piece, if any is left. */
  function sendOne(): void {
    if (!holds || nextPiece === pieces) return;
    // Registers can only be named by constants, so each piece has a branch of its own.
    send(nextPiece, (tile) => {
      for (const piece of unroll(pieces)) if (nextPiece === piece) writeHeld(tile, piece);
    });
    nextPiece++;
  }

  function sendAll(): void {
    while (holds && nextPiece < pieces) sendOne();
  }

  return {
    sendOne,
    sendAll,

    /** Takes the results that start at `corner`. All earlier ones must have been sent. */
    put(results: number[], ...corner: number[]): void {
      corner.slice(0, -1).forEach((start, axis) => (others[axis] = start as u32));
      left = corner.at(-1)! as u32;
      if (holds) {
        for (let i = 0; i < held.length; i++) held[i] = pack<T>(results[2 * i], results[2 * i + 1]);
        nextPiece = 0;
        return;
      }
      for (const piece of unroll(pieces)) {
        send(piece, (tile) => {
          writeSums(tile, results.slice((piece * width) / 2, ((piece + 1) * width) / 2));
        });
      }
    },
  };
}
