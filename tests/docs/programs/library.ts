import { deviceMalloc, toGpu } from "@tsuba/gpu/host.js";
import type { f32 } from "@tsuba/gpu/types.js";

const rows = 2, columns = 4;
const x = toGpu(new Float32Array(rows * columns)), out = deviceMalloc<f32>(rows * columns);
// block: library.md#the-kernel-library ts
console.log([...new Set(out.toHost())]); // [ 0.25 ]
