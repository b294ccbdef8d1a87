export { add } from "./kernels/add.js";
export { scale } from "./kernels/scale.js";
export { sum } from "./kernels/sum.js";
