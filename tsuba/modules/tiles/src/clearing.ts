// Gives shared tiles an edge that their tensor does not have.

import { staticAssert, storeVec, uniform, unroll } from "@tsuba/gpu/lang.js";
import { elementOf } from "./elements.js";
import { addressIn, hasWholeChunks, open, type SharedTile } from "./shared.js";
import { roleIs, team } from "./team.js";

/**
 * Makes zeros of the tiles' rows from `first` on, for an inner dimension that ends inside its tensor. Every thread must
 * give the same number. It costs nothing in a step whose tiles have no such row.
 */
export function clearRowsFrom(tiles: readonly SharedTile[], first: number): void {
  staticAssert(
    tiles.every((tile) => tile.home.region === undefined && !tile.isTransposed && hasWholeChunks(tile)),
    "`clearRowsFrom` needs sm_80, and takes shared tiles that are not transposed and have rows of whole 16 bytes",
  );
  const close = open(tiles);
  if (roleIs("compute") && uniform(tiles.some(({ shape }) => first < shape[0]))) {
    const { thread, threads, sync } = team();
    // The first barrier ends any earlier reads of the tiles.
    sync();
    for (const tile of tiles) {
      const chunk = 16 / elementOf(tile.type).bytes;
      const across = tile.shape[1] / chunk;
      for (let at = thread; at < tile.shape[0] * across; at += threads) {
        const [row, column] = [Math.floor(at / across), (at % across) * chunk];
        if (row >= first) storeVec(addressIn(tile, row, column), 0, unroll(chunk).map(() => 0));
      }
    }
    sync();
  }
  close(false);
}
