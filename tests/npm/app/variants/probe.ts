// Prints what a kernel and host code get from the same imports.
import type { f32, global_ptr } from "@tsuba/gpu/types.js";
import { kernel } from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { ALIASED, CONDITIONAL, REPLACED } from "./helper.ts";

const digits = () => 100 * ALIASED + 10 * CONDITIONAL + REPLACED;
const probe = kernel({ name: "probe", block: [1, 1, 1] }, (out: global_ptr<f32>): void => {
  out[0] = digits();
});
const out = toGpu(new Float32Array(1));
probe.launch({ grid: 1 }, out);
console.log(out.toHost()[0], digits());
