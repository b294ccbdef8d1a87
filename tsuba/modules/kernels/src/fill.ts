import { blockIdxX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import type { f32, i32, u32, view } from "@tsuba/gpu/types.js";

const THREADS = 256;

/** Sets every element to one value. It zeroes other kernels' scratch from any host language. */
export function makeFill<T extends number>(name: string) {
  return kernel({ name, block: THREADS, grid: (out) => ceilDiv(out.shape[0], THREADS) }, (out: view<T, 1>, value: T) => {
    const i = blockIdxX() * THREADS + threadIdxX();
    if (i < out.shape[0]) out.set(i, value);
  });
}

export const fill = { f32: makeFill<f32>("fill_f32"), i32: makeFill<i32>("fill_i32"), u32: makeFill<u32>("fill_u32") };
