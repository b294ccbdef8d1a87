import { customOp, Device, Tensor } from "@tsuba/tensor/index.js";
import { expectClose } from "@tsuba/test/index.js";
import { snakeBackward, snakeForward } from "./kernels/snake.js";

// block: tensors.md#shapes-and-devices-in-types ts
console.log(product.shape); // [ 2, 5 ]
// @ts-expect-error
() => a.matmul(a);
// @ts-expect-error
() => a.matmul(b.to(Device.cpu()));

// block: tensors.md#kernels-and-custom-operations ts
const inputs = [0.25, -1, 2], x = Tensor.from(inputs, Device.cuda(0)).setRequiresGrad(), y = snake(x, 3);
y.sum().backward();
expectClose(y, inputs.map((each) => each + Math.sin(3 * each) ** 2 / 3), { atol: 1e-5 });
expectClose(x.grad, inputs.map((each) => 1 + Math.sin(6 * each)), { atol: 1e-5 });
