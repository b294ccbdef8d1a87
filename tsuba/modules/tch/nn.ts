// The members of `nn`.

export { Device } from "../tensor/device.js";
export { conv1d, conv2d, embedding, groupNorm, layerNorm, linear, rmsNorm, sequential } from "./layers.js";
export { AdamW, SGD } from "./optimizers.js";
export { VarStore } from "./store.js";

export type { Linear, Module, Norm, Weighted } from "./layers.js";
export type { Optimizer } from "./optimizers.js";
export type { Path } from "./store.js";
