import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, ceilDiv, deviceMalloc, kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";

const THREADS = 256;

/** Each thread adds one pair. The last block may reach past the end. */
export const add = kernel(
  { name: "add", block: THREADS },
  (a: const_ptr<f32>, b: const_ptr<f32>, out: global_ptr<f32>, n: u32): void => {
    const i = blockIdxX() * THREADS + threadIdxX();
    if (i < n) out[i] = a[i] + b[i];
  },
);

/** Uploads, launches and downloads. The three buffers are freed on return. */
export function addArrays(first: Float32Array, second: Float32Array): Float32Array {
  if (first.length !== second.length) throw new RangeError("the arrays differ in length");
  const a = toGpu(first);
  const b = toGpu(second);
  const out = deviceMalloc<f32>(a.length);
  add.launch({ grid: ceilDiv(a.length, THREADS) }, a, b, out, a.length);
  return out.toHost();
}
