// For each line of input, times a round of training steps, and prints the seconds of one and the last loss.

import { createInterface } from "node:readline";
import { region } from "@tsuba/gpu/host.js";
import { AdamW, manualSeed, nn, relu, Tensor } from "@tsuba/tch/index.js";

const [batch, width, hidden, steps] = process.argv.slice(2).map(Number);
const gpu = nn.Device.cuda(0);
manualSeed(0);
const store = nn.VarStore.new(gpu);
const up = nn.linear(store.root().child("up"), width, hidden);
const down = nn.linear(store.root().child("down"), hidden, width);
const [input, wanted] = [0, 1].map(() => Tensor.randn([batch, width], gpu));
const optimizer = AdamW.build(store, 1e-4);

function step(): Tensor {
  const loss = down
    .forward(relu(up.forward(input)))
    .sub(wanted)
    .square()
    .mean();
  optimizer.backwardStep(loss);
  return loss;
}

for await (const _ of createInterface({ input: process.stdin })) {
  const start = performance.now();
  for (let count = 1; count < steps; count++) region(() => void step());
  const loss = region(() => step().item());
  console.log(`${(performance.now() - start) / 1000 / steps} ${loss}`);
}
