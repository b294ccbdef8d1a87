// Tiles: kernels that say what a block computes. docs/tiles.md is the manual.

export { forRowsWhere } from "./branches.js";
export { productDepth, productTiles } from "./defaults.js";
export { dot, type DotOptions, type Pending, startDot } from "./dot.js";
export { computeNow, widened } from "./halves.js";
export { gather, scatter, scatterAdd, storeAdd } from "./indexed.js";
export { tileKernel, type TileSpec } from "./kernel.js";
export { random, randomBits, randomNormal } from "./random.js";
export { argmax, argmin, max, min, preciseSum, reduce, scan, sum } from "./reductions.js";
export { columnOf, corner, type Region, tileOf } from "./region.js";
export type { SharedTile } from "./shared.js";
export { fetch, stream } from "./stream.js";
export { type Strip, strip } from "./strip.js";
export { full, inThreads, type Tile, zeros } from "./tile.js";
export { load, store } from "./transfers.js";
export { keepLower, keepUpper } from "./triangles.js";
