import assert from "node:assert/strict";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { region } from "@tsuba/gpu/host.js";
import { AdamW, customOp, Device, liveTensors, nn, Tensor } from "@tsuba/tch/index.js";
import { test } from "@tsuba/test/index.js";
import { multiply } from "./kernels.js";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");
const gpu = Device.cuda(0);

function usage() {
  collect();
  const { heapUsed, heapTotal, rss } = process.memoryUsage();
  return { tensors: liveTensors(), heap: heapUsed, native: rss - heapTotal };
}

/** The loop never yields, so no finaliser can do the freeing. */
function expectFlat(steps: number, step: () => void): void {
  for (let count = 0; count < 1000; count++) step();
  const before = usage();
  for (let count = 0; count < steps; count++) step();
  const after = usage();
  assert.equal(after.tensors, before.tensors);
  assert.ok(after.heap - before.heap < 1e6, `the heap grew by ${after.heap - before.heap}`);
  assert.ok(after.native - before.native < 30e6, `native memory grew by ${after.native - before.native}`);
}

test("10,000 training steps keep memory flat", () => {
  const square = customOp({
    forward(x: Tensor) {
      const out = x.emptyLike();
      multiply.launch({ grid: 1 }, x, x, out, 1, x.length);
      return out;
    },
    backward: (gradient, [x]) => gradient.mul(x).mul(2),
  });
  const store = nn.VarStore.new(gpu);
  const layer = nn.linear(store.root(), 1024, 2);
  const optimizer = AdamW.build(store, 1e-3);
  // Each step makes over 16 kB, so a leak of its tensors would be 160 MB.
  expectFlat(10_000, () =>
    region(() => optimizer.backwardStep(square(layer.forward(Tensor.ones([4, 1024], gpu))).mean())),
  );
});

test("a long region forgets what `using` has freed", () => {
  region(() =>
    expectFlat(30_000, () => {
      using _ = Tensor.ones([1024], gpu);
    }),
  );
});
