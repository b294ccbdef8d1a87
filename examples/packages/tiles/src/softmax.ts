import { fast } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, view } from "@tsuba/gpu/types.js";
import { max, store, strip, sum, tileKernel } from "@tsuba/tiles/index.js";
import { sameShape } from "@tsuba/kernels/runs.js";

/** The softmax of each row, of any length. A block takes one row, and keeps its first 4,096 elements in registers. */
export const softmax = tileKernel(
  { name: "softmax", tile: [1, 4096], threads: 128, over: (x) => [x.shape[0], 1], expects: sameShape },
  (x: const_view<bf16, 2>, out: view<bf16, 2>) => {
    const row = strip(x);
    const powers = row.sub(max(row)).map((value) => fast.exp2(value * Math.LOG2E));
    store(out, powers.mul(1 / sum(powers)));
  },
);
