// Each has a twin in `tensor_models.py`, which starts from the same seed.

import type { ref } from "@tsuba/core/types.js";
import { region } from "@tsuba/gpu/host.js";
import {
  AdamW,
  crossEntropy,
  type Device,
  gelu,
  mseLoss,
  nn,
  type Optimizer,
  relu,
  SGD,
  Tensor,
} from "@tsuba/tch/index.js";

type Results = Record<string, Tensor>;

function attend(token: ref<Tensor>, past: ref<Tensor>[], weights: ref<Tensor>[]): Results {
  const [query, key, value] = weights.slice(0, 3).map((weight) => token.matmul(weight));
  const [keys, values] = [Tensor.cat([past[0], key], 1), Tensor.cat([past[1], value], 1)];
  return { output: Tensor.sdpa(query, keys, values).matmul(weights[3]), keys, values };
}

export function decode(device: Device): Results {
  const token = Tensor.randn([2, 1, 16], device);
  const past = [0, 1].map(() => Tensor.randn([2, 5, 16], device));
  const weights = [0, 1, 2, 3].map(() => Tensor.randn([16, 16], device).mul(0.25).setRequiresGrad());
  const results = attend(token, past, weights);
  results.output.square().sum().backward();
  weights.forEach((weight, at) => (results[`gradient.${at}`] = weight.grad!));
  return results;
}

function train(store: nn.VarStore, optimizer: Optimizer, loss: () => Tensor, clip?: number): Results {
  const losses = [0, 1, 2].map(() =>
    region(() => {
      const value = loss();
      if (clip) {
        optimizer.zeroGrad();
        value.backward();
        optimizer.clipGradNorm(clip);
        optimizer.step();
      } else optimizer.backwardStep(value);
      optimizer.learningRate *= 0.5;
      return value.item();
    }),
  );
  const results: Results = { losses: Tensor.from(losses, store.device) };
  for (const [name, variable] of store.variables())
    Object.assign(results, { [name]: variable, [`${name}.grad`]: variable.grad });
  return results;
}

export function trainWide(device: Device): Results {
  const store = nn.VarStore.new(device);
  const up = nn.linear(store.root().child(0), 128, 512);
  const down = nn.linear(store.root().child(2), 512, 128);
  const [input, wanted] = [0, 1].map(() => Tensor.randn([64, 128], device));
  return train(store, AdamW.build(store, 1e-4), () =>
    down
      .forward(relu(up.forward(input)))
      .sub(wanted)
      .square()
      .mean(),
  );
}

export function trainLanguageModel(device: Device): Results {
  const store = nn.VarStore.new(device);
  const at = (index: number) => store.root().child(index);
  const layers = [nn.embedding(at(0), 11, 8), nn.layerNorm(at(1), 8), nn.linear(at(2), 8, 8, { bias: false }), gelu];
  const model = nn.sequential(...layers, nn.rmsNorm(at(4), 8), nn.linear(at(5), 8, 11));
  const tokens = Tensor.randint(0, 11, [32], device);
  const optimizer = AdamW.build(store, 0.01, { beta1: 0.8, beta2: 0.9, eps: 1e-4, weightDecay: 0.1 });
  return train(store, optimizer, () => crossEntropy(model.forward(tokens), tokens.roll(1)), 0.1);
}

export function trainConvolutions(device: Device): Results {
  const store = nn.VarStore.new(device, { dtype: "f64" });
  const at = (index: number) => store.root().child(index);
  const first = nn.conv2d(at(0), 2, 4, [3, 2], { padding: 1, stride: [2, 1], groups: 2 });
  const model = nn.sequential(
    first,
    nn.groupNorm(at(1), 2, 4),
    (x) => x.flatten(2),
    nn.conv1d(at(3), 4, 1, 3, { dilation: 2 }),
  );
  const images = Tensor.randn([3, 2, 6, 5], device, { dtype: "f64" });
  const optimizer = SGD.build(store, 0.1, { momentum: 0.9, weightDecay: 0.01, nesterov: true });
  return train(store, optimizer, () =>
    mseLoss(model.forward(images), Tensor.ones([3, 1, 14], device, { dtype: "f64" })),
  );
}
