import assert from "node:assert/strict";
import { Device, Tensor } from "@tsuba/tch/index.js";
import { expectClose, test } from "@tsuba/test/index.js";
import { snake } from "./snake.js";
import { train } from "./train.js";

const device = Device.cuda(0);

test("the kernels agree with autograd on the formula", () => {
  const x = Tensor.randn([7, 50], device);
  const [ours, theirs] = [snake, (x: Tensor, f: number) => x.add(x.mul(f).sin().square().div(f))].map((activation) => {
    const input = x.clone().setRequiresGrad();
    const output = activation(input.t(), 3);
    output.square().sum().backward();
    return { output, gradient: input.grad };
  });
  expectClose(ours, theirs, { rtol: 1e-5, atol: 1e-5 });
});

test("the loss falls", () => {
  const { losses, accuracy } = train(device, 150);
  assert.ok(losses[0] > 1 && losses[149] < 0.15, `the loss went from ${losses[0]} to ${losses[149]}`);
  assert.ok(accuracy > 0.95, `the accuracy is ${accuracy}`);
});
