import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, clamp, kernel, threadIdxX, unroll } from "@tsuba/gpu/lang.js";

const THREADS = 128;

export type Filter = ReturnType<typeof makeFilter>;

/** Makes a kernel that weighs each sample's neighbours. The weights are compiled into it, and the ends are repeated. */
export function makeFilter(name: string, weights: readonly number[]) {
  const radius = Math.floor(weights.length / 2);
  return kernel(
    { name, block: [THREADS, 1, 1], grid: (_x, _out, n) => ceilDiv(n, THREADS) },
    (x: const_ptr<f32>, out: global_ptr<f32>, n: u32): void => {
      const i = blockIdxX() * THREADS + threadIdxX();
      if (i >= n) return;
      let sum: f32 = 0;
      for (const tap of unroll(weights.length)) sum += weights[tap] * x[clamp(i + tap - radius, 0, n - 1)];
      out[i] = sum;
    },
  );
}
