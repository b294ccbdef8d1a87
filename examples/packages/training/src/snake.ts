import { ceilDiv } from "@tsuba/gpu/lang.js";
import { customOp, Tensor } from "@tsuba/tensor/index.js";
import { BLOCK, snakeBackward, snakeForward } from "./kernels.js";

/** The two kernels as one function that autograd can differentiate. */
export const snake = customOp({
  name: "snake",
  forward(x: Tensor, frequency: number) {
    const y = Tensor.empty(x.shape, x.device);
    snakeForward.launch({ grid: ceilDiv(x.length, BLOCK) }, x.contiguous(), y, frequency, x.length);
    return y;
  },
  backward(dy, [x, frequency]) {
    const dx = Tensor.empty(x.shape, x.device);
    snakeBackward.launch({ grid: ceilDiv(x.length, BLOCK) }, x.contiguous(), dy, dx, frequency, x.length);
    return dx;
  },
});
