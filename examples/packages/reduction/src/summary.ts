// Three reductions in one pass over the data. Blocks reduce their share, and atomics join the blocks' results.

import type { const_ptr, f32, f64, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { addr, atomicAdd, atomicMax, atomicMin, blockIdxX, gridDimX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { blockReduce, plus } from "@tsuba/kernels/index.js";

const THREADS = 256;

export interface Summary {
  sum: f64;
  least: f32;
  most: f32;
}

export const reduce = kernel(
  { name: "reduce", block: THREADS, grid: (_values, n) => Math.min(Math.ceil(n / THREADS), 1024) },
  (values: const_ptr<f32>, n: u32, total: global_ptr<Summary>): void => {
    const own: Summary = { sum: 0, least: Infinity, most: -Infinity };
    for (let i = blockIdxX() * THREADS + threadIdxX(); i < n; i += gridDimX() * THREADS) {
      own.sum += values[i];
      own.least = Math.min(own.least, values[i]);
      own.most = Math.max(own.most, values[i]);
    }
    const sum = blockReduce(own.sum, plus, THREADS);
    const least = blockReduce(own.least, Math.min, THREADS);
    const most = blockReduce(own.most, Math.max, THREADS);
    if (threadIdxX() === 0) {
      atomicAdd(addr(total, 0, "sum"), sum);
      atomicMin(addr(total, 0, "least"), least);
      atomicMax(addr(total, 0, "most"), most);
    }
  },
);

export function summarize(values: Float32Array): Summary {
  const x = toGpu(values);
  const total = toGpu<Summary>([{ sum: 0, least: Infinity, most: -Infinity }]);
  reduce.launch({}, x, x.length, total);
  return total.toHost()[0];
}
