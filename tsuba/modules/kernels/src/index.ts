// The kernel library. docs/library.md lists what each kernel takes.

export * from "./adamw.js";
export * from "./attention/index.js";
export * from "./collectives.js";
export * from "./decode.js";
export * from "./fill.js";
export { histogram, makeHistogram } from "./histogram.js";
export * from "./layers/index.js";
export * from "./moe.js";
export * from "./norm-gradients.js";
export * from "./norms.js";
export * from "./random.js";
export * from "./reduce.js";
export * from "./runs.js";
export * from "./scan.js";
export * from "./softmax.js";
export { type KeyOrder, makeSort, sort } from "./sort.js";
export * from "./tiled-matmul.js";
export * from "./transpose.js";
export * from "./matmul.js";
export * from "./products/index.js";
export * from "./products/training/index.js";
