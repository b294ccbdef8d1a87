// Teaches a small network to tell the arms of a spiral apart.

import { region } from "@tsuba/gpu/host.js";
import { AdamW, crossEntropy, type Device, manualSeed, nn, noGrad, Tensor } from "@tsuba/tch/index.js";
import { snake } from "./snake.js";

const ARMS = 3;
const WIDTH = 32;
const BATCH = 128;

/** New points, and the arm that each lies on. */
function sample(count: number, device: Device): { points: Tensor; arms: Tensor } {
  const arms = Tensor.randint(0, ARMS, [count], device);
  const radius = Tensor.rand([count], device).add(0.1);
  const angle = radius
    .mul(6)
    .add(arms.mul((2 * Math.PI) / ARMS))
    .add(radius.randnLike().mul(0.15));
  return { points: Tensor.stack([angle.cos().mul(radius), angle.sin().mul(radius)], 1), arms };
}

/** Gives each step's loss, and the share of unseen points that the network then gets right. */
export function train(device: Device, steps: number): { losses: number[]; accuracy: number } {
  manualSeed(0);
  using store = nn.VarStore.new(device);
  const model = nn.sequential(
    nn.linear(store.root().child("input"), 2, WIDTH),
    (x) => snake(x, 3),
    nn.linear(store.root().child("hidden"), WIDTH, WIDTH),
    (x) => snake(x, 3),
    nn.linear(store.root().child("output"), WIDTH, ARMS),
  );
  using optimizer = AdamW.build(store, 0.01);

  const losses: number[] = [];
  for (let step = 0; step < steps; step++) {
    // The region frees every tensor that the step makes.
    region(() => {
      const { points, arms } = sample(BATCH, device);
      const loss = crossEntropy(model.forward(points), arms);
      optimizer.backwardStep(loss);
      losses.push(loss.item());
    });
  }

  const accuracy = region(() => {
    const { points, arms } = sample(1000, device);
    return noGrad(() => model.forward(points))
      .argmax(1)
      .eq(arms)
      .to("f32")
      .mean()
      .item();
  });
  return { losses, accuracy };
}
