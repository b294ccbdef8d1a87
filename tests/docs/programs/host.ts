import {
  createStream, deviceMalloc, hostMalloc, memcpyHtoDAsync, region, taskGraph, toGpu, toGpuAsync,
} from "@tsuba/gpu/host.js";
import { kernel } from "@tsuba/gpu/lang.js";
import type { f32 } from "@tsuba/gpu/types.js";
import { scale } from "./kernels/scale.js";

const values = Float32Array.of(1, 2, 3), n = 3, grid = 1;
const log = kernel({ name: "log", block: 1 }, () => {});

{
  // block: host.md#freeing ts
  console.log(total); // 1
}
{
  const x = deviceMalloc<f32>(n), pinned = hostMalloc<f32>(n);
  pinned.set(values);
  // block: host.md#streams-and-events ts
  console.log(result.join()); // 2,4,6
}
{
  const x = toGpu(values), input = Float32Array.of(4, 5, 6), output = new Float32Array(n);
  // block: host.md#task-graphs ts
  console.log(output.join()); // 8,10,12
}
