// Tiles: kernels that say what a block computes. docs/tiles.md is the manual.

export { productDepth, productTiles } from "./defaults.js";
export { dot, type DotOptions } from "./dot.js";
export { tileKernel, type TileSpec } from "./kernel.js";
export { max, sum } from "./reductions.js";
export { corner, type Region, tileOf } from "./region.js";
export type { SharedTile } from "./shared.js";
export { fetch, stream } from "./stream.js";
export { full, inThreads, type Tile, zeros } from "./tile.js";
export { load, store } from "./transfers.js";
