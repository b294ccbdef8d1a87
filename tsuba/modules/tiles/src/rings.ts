// Streams on Hopper. One thread, the producer, runs ahead and keeps the copy engine filling rings of stages.
//
// The team waits for a stage where it first uses it, and frees it where it last does. So a ring of two stages for
// attention's keys is refilled while the values are still in use.

import { unroll } from "@tsuba/gpu/lang.js";
import {
  clusterRank,
  type Mbarrier,
  subtile,
  type Tile as Swizzled,
  tmaLoad,
  wgmmaWait,
} from "@tsuba/gpu/tensorcore.js";
import type { u32 } from "@tsuba/gpu/types.js";
import { pipeline } from "@tsuba/kernels/pipeline.js";
import { elementOf } from "./elements.js";
import { WARP } from "./layout.js";
import { bytesOf, type Feed, isMulticast, type Plan, type RingPlan, SHARED, splitAxisOf } from "./plan.js";
import { settle } from "./products.js";
import type { Region } from "./region.js";

/** The most rows that one copy takes. */
const BOX_ROWS = 256;

/** The size along the spare axis of the pieces in which a tile at the edge is copied. A panel cannot be divided. */
function pieceOf(to: Swizzled<any>, { type, shape }: Feed, spareAxis: number): number {
  if (spareAxis === 1) return to.swizzle / elementOf(type).bytes || shape[1];
  return [32, 16].find((rows) => shape[0] % rows === 0 && shape[0] >= 4 * rows) ?? shape[0];
}

/** A piece that lies wholly past the edge repeats the view's first. */
function copyAtEdge(
  to: Swizzled<any>,
  { view, corner, shape }: Region,
  axis: number,
  piece: number,
  barrier: Mbarrier,
): void {
  const along = corner.length - 2 + axis;
  for (const offset of unroll(0, shape[axis], piece)) {
    const part = axis === 0 ? subtile(to, offset, 0, piece, shape[1]) : subtile(to, 0, offset, shape[0], piece);
    const start = corner[along] + offset < view.shape[along] ? corner[along] + offset : 0;
    tmaLoad(
      part,
      view,
      corner.map((at, dimension) => (dimension === along ? start : at)),
      barrier,
    );
  }
}

/** Each block of a cluster copies its part of a common tile, for all of them. */
function copy(to: Swizzled<any>, region: Region, feed: Feed, cluster: number, barrier: Mbarrier): void {
  const [{ view, corner, shape, spareAxis: spare }, blocks] = [region, isMulticast(feed, cluster) ? cluster : 1];
  if (spare !== undefined && blocks === 1) {
    const piece = pieceOf(to, feed, spare);
    const hasSparePiece =
      piece < shape[spare] && corner.at(spare - 2)! + shape[spare] - piece >= view.shape.at(spare - 2);
    if (hasSparePiece) return copyAtEdge(to, region, spare, piece, barrier);
  }
  const split = blocks > 1 ? splitAxisOf(feed, blocks) : -1;
  const [rows, columns] = feed.shape.map((size, axis) => (axis === split ? size / blocks : size));
  const [top, left] = [rows, columns].map((size, axis) => (axis === split ? (clusterRank() % blocks) * size : 0));
  for (const down of unroll(0, rows, BOX_ROWS)) {
    const part = subtile(to, top + down, left, Math.min(BOX_ROWS, rows - down), columns);
    const offsets = [...corner.map(() => 0), top + down, left].slice(-corner.length);
    const at = corner.map((start, axis) => start + offsets[axis]);
    tmaLoad(part, view, at, barrier, blocks > 1 ? { multicast: 2 ** blocks - 1 } : {});
  }
}

export function makeRing(own: RingPlan, plan: Plan) {
  const feeds = own.feeds.map((number) => plan.feeds[number]);
  const tiles = feeds.map(({ type, shape }) => elementOf(type).sharedTiles(own.stages, shape[0], shape[1]));
  const warps = plan.threads / WARP;
  const barriers = pipeline(own.stages, warps, own.blocks, own.stream === SHARED ? warps : 0);
  let taken: u32 = 0;
  /** Whether running products are all that still read a stage. */
  let isOwed = false;
  /** Whether the end of the step has a stage to free. */
  let isHeld = false;

  function productsEnded(): void {
    if (!own.mayRunOn) return;
    if (isOwed) barriers.release();
    isOwed = false;
  }

  return {
    plan: own,
    productsEnded,
    tileOf: (feed: number): Swizzled<any> => tiles[own.feeds.indexOf(feed)][own.stages > 1 ? taken : 0],

    /** The producer's part. `regions` has one for each of the ring's feeds. */
    fill(regions: readonly Region[]): void {
      barriers.fill(
        feeds.reduce((bytes, feed) => bytes + bytesOf(feed), 0),
        (stage, barrier) => feeds.forEach((feed, i) => copy(tiles[i][stage], regions[i], feed, plan.cluster, barrier)),
      );
    },

    /** The team's part, if it fills the ring itself. Each warp goes on without waiting for the others. */
    write: (store: (to: Swizzled<any>) => void): void => barriers.write((stage) => store(tiles[0][stage])),

    take(): void {
      taken = barriers.take();
      if (own.last < 0) isHeld = true;
    },

    /** After the last use of a stage, which may be a product that still runs. */
    retire(isRunning: boolean): void {
      if (!isRunning) return barriers.release();
      if (!own.settles && own.stages > 1) {
        // The next product is queued before the last one ends, so the tensor cores never wait.
        wgmmaWait(1);
        productsEnded();
      }
      isOwed = true;
    },

    /** Frees a stage that has no certain last use. */
    drop(): void {
      if (own.last >= 0) return;
      settle();
      if (isHeld) barriers.release();
      isHeld = false;
    },
  };
}

export type Ring = ReturnType<typeof makeRing>;
