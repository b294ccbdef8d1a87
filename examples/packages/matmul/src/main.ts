import type { f32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, gather, toGpu } from "@tsuba/gpu/host.js";
import { matmul } from "./matmul.js";

const a = toGpu<f32>([[1, 2, 3], [4, 5, 6]]);
const b = toGpu<f32>([[7, 8], [9, 10], [11, 12]]);
const c = deviceMalloc<f32>(4).reshape(2, 2);
matmul.launch({}, a, b, c);
for (const row of await gather(c)) console.log(row.join(" "));
