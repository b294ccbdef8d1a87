import type { f32 } from "@tsuba/gpu/types.js";
import { gather, toGpu } from "@tsuba/gpu/host.js";
import { sorted, sortRows } from "./sort.js";

const rows = toGpu<f32>([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]]);
sortRows.launch({}, rows);
for (const row of await gather(rows)) console.log(row.join(" "));

const sines = sorted(Float32Array.from({ length: 100_000 }, (_, i) => Math.sin(i)));
console.log("quartiles of a sine:", [25_000, 50_000, 75_000].map((at) => sines[at].toFixed(2)).join(" "));
