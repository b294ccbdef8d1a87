// Reads an array and does next to nothing with it: the floor for any kernel that must read as much.

import type { const_ptr, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { atomicOr, blockIdxX, gridDimX, kernel, loadVec, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import { loadCached } from "@tsuba/gpu/tensorcore.js";

const THREADS = 256;

/** The write, which is rare, keeps the loads from being dropped. `words` is a whole number of tiles. */
function makeRead(loads: number, isStreamed: boolean) {
  const [name, tile] = [`read_${loads}${isStreamed ? "_streamed" : ""}`, THREADS * loads * 4];
  return kernel(
    { name, block: THREADS, expects: (words) => words.length % tile === 0 },
    (words: const_ptr<u32>, out: global_ptr<u32>) => {
      let parity: u32 = 0;
      for (let start = blockIdxX() * tile; start + tile <= words.length; start += gridDimX() * tile) {
        const places = unroll(loads).map((load) => start + (load * THREADS + threadIdxX()) * 4);
        const vectors = places.map((at) =>
          (isStreamed ? loadCached(words, at, 4, "streaming") : loadVec(words, at, 4)));
        for (const [a, b, c, d] of vectors) parity ^= a ^ b ^ c ^ d;
      }
      if (parity === 0x5eed5eed) atomicOr(out, 1);
    },
  );
}

export const reads = [2, 4, 8].flatMap((loads) => [false, true].map((isStreamed) => makeRead(loads, isStreamed)));
