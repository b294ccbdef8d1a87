import { deviceFree, deviceMalloc, toGpu, type Gpu } from "@tsuba/gpu/host.js";
import type { f32, global_ptr } from "@tsuba/gpu/types.js";
import { add } from "./kernels/add.js";

interface Particle { mass: f32; speed: f32 }
const n = 3;

{
  // block: ownership.md#who-frees-a-buffer ts
  console.log(doubled(Float32Array.of(1, 2, 3)).toHost().join()); // 2,4,6
}
for (const keep of [true, false]) {
  const x = toGpu(Float32Array.of(7)), cache = new Map<string, Float32Array>(), key = "x";
  // block: ownership.md#what-is-checked ts
  if (x.freed === keep || cache.has(key) !== keep) throw new Error("the buffer is either freed or kept");
}
{
  // block: ownership.md#element-types ts
  console.log(a.type, (b as Gpu<0, Particle>).byteLength, like(a).type); // f32 24 f32
}
