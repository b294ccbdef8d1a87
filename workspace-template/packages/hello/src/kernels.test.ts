import type { f32 } from "@tsuba/gpu/types.js";
import { ceilDiv, deviceMalloc } from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { expectClose, expectEqual, random, test } from "@tsuba/test/index.js";
import { add } from "./kernels/add.js";
import { scale } from "./kernels/scale.js";
import { sum } from "./kernels/sum.js";

// Each kernel is held to plain TypeScript, at sizes that leave the last block partly empty too.
for (const n of [1, 256, 1000]) {
  const numbers = random(n);

  test(`add, of ${n}`, () => {
    const [a, b] = [numbers.floats(n), numbers.floats(n)];
    const out = deviceMalloc<f32>(n);
    add.launch({ grid: ceilDiv(n, 256) }, toGpu(a), toGpu(b), out, n);
    expectEqual(
      out.toHost(),
      a.map((value, i) => value + b[i]),
    );
  });

  test(`scale, of ${n}`, () => {
    const values = numbers.floats(n);
    const x = toGpu(values);
    scale.launch({ grid: 2 }, x, 1.5, n);
    expectEqual(
      x.toHost(),
      values.map((value) => value * 1.5),
    );
  });

  test(`sum, of ${n}`, () => {
    const values = numbers.floats(n, 0, 1);
    const total = toGpu(new Float32Array([0]));
    sum.launch({ grid: 3 }, toGpu(values), total, n);
    expectClose(
      total.toHost()[0],
      values.reduce((all, value) => all + value, 0),
      { rtol: 1e-5 },
    );
  });
}
