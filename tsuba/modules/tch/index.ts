// `@tsuba/tch/index.js`: all of `@tsuba/tensor`, with layers and optimisers.

import { Tensor } from "../tensor/index.js";

export * from "../tensor/index.js";
export * as nn from "./nn.js";
export { AdamW, SGD } from "./optimizers.js";
export type { Optimizer } from "./optimizers.js";

export const relu = Tensor.relu;
export const gelu = Tensor.gelu;
export const silu = Tensor.silu;
export const sigmoid = Tensor.sigmoid;
export const tanh = Tensor.tanh;
export const softmax = Tensor.softmax;
export const logSoftmax = Tensor.logSoftmax;
export const dropout = Tensor.dropout;
export const mseLoss = Tensor.mseLoss;
export const crossEntropy = Tensor.crossEntropy;
