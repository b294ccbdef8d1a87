// `@tsuba/tensor/index.js`: tensors with autograd, over PyTorch's libtorch.

export { customOp } from "./custom.js";
export { Device } from "./device.js";
export { liveTensors } from "./handle.js";
export { manualSeed, noGrad } from "./recording.js";
export { loadSafetensors, saveSafetensors } from "./safetensors.js";
export { Tensor } from "./tensor.js";

export type { CustomOp } from "./custom.js";
export type { DType } from "./dtypes.js";
export type { Shape } from "./shapes.js";
