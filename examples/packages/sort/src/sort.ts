// Two ways to sort: a bitonic network for many short rows, and the library's radix sort for one long array.

import type { f32, u32, view } from "@tsuba/gpu/types.js";
import { blockIdxX, ceilDiv, deviceMalloc, kernel, sharedArray, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { sort } from "@tsuba/kernels/index.js";

const LONGEST = 256;

/** Sorts each row in place, in one block's shared memory. The rows hold no NaN. */
export const sortRows = kernel(
  { name: "sort_rows", block: LONGEST, grid: (rows) => rows.shape[0], expects: (rows) => rows.shape[1] <= LONGEST },
  (rows: view<f32, 2>): void => {
    const keys = sharedArray<f32>(LONGEST);
    const [row, i] = [blockIdxX(), threadIdxX()];
    keys[i] = i < rows.shape[1] ? rows.get(row, i) : Infinity;
    syncthreads();

    // Each round merges a rising run and a falling one into a run of twice the length.
    for (let run = 2; run <= LONGEST; run *= 2) {
      for (let distance = run / 2; distance > 0; distance >>= 1) {
        const j = i ^ distance;
        const rising = (i & run) === 0;
        if (i < j && keys[i] > keys[j] === rising) [keys[i], keys[j]] = [keys[j], keys[i]];
        syncthreads();
      }
    }
    if (i < rows.shape[1]) rows.set(row, i, keys[i]);
  },
);

export function sorted(values: Float32Array): Float32Array {
  const keys = toGpu(values);
  const spare = deviceMalloc<f32>(keys.length);
  const scratch = deviceMalloc<u32>(1280 + 1024 * ceilDiv(keys.length, 8192));
  scratch.fill(0);
  sort.f32.count.launch({}, keys, scratch);
  // A sweep orders the keys by one of their four bytes.
  for (const byte of [0, 2]) {
    sort.f32.sweep.launch({}, keys, spare, scratch, byte);
    sort.f32.sweep.launch({}, spare, keys, scratch, byte + 1);
  }
  return keys.toHost();
}
