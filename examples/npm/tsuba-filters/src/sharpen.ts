import type { f32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, toGpu } from "@tsuba/gpu/host.js";
import { makeFilter } from "./filter.js";

export const sharpen = makeFilter("sharpen", [-1, 3, -1]);

/** A wrapper for callers that have no buffers. It works on Node and in a browser. */
export async function sharpened(samples: Float32Array): Promise<Float32Array> {
  const x = toGpu(samples);
  const out = deviceMalloc<f32>(x.length);
  sharpen.launch({}, x, out, x.length);
  return await out.toHostAsync();
}
