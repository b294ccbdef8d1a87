import type { f32 } from "@tsuba/gpu/types.js";
import { ceilDiv, deviceMalloc } from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { add } from "./kernels/add.js";
import { scale } from "./kernels/scale.js";
import { sum } from "./kernels/sum.js";

const n = 1000;
const grid = ceilDiv(n, 256);

// Every transfer is written out. In a function, buffers like these are freed at the end of their block.
const a = toGpu(Float32Array.from({ length: n }, (_, i) => i));
const b = toGpu(new Float32Array(n).fill(1));
const out = deviceMalloc<f32>(n);
const total = toGpu(new Float32Array([0]));

add.launch({ grid }, a, b, out, n);
scale.launch({ grid }, out, 2, n);
sum.launch({ grid }, out, total, n);

const first = out.toHost().slice(0, 4).join(", ");
console.log(`On ${out.device}, 2 * (a + b) starts with ${first} and adds up to ${total.toHost()[0]}.`);
