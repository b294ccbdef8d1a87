// Kernels that need every barrier, fence and order that they have. `state` starts as zeros.
import type { const_ptr, global_ptr, i32, u32 } from "@tsuba/gpu/types.js";
import {
  addr, atomicAdd, atomicCAS, atomicExch, atomicLoad, atomicStore, blockIdxX, gridDimX, kernel, sharedArray,
  syncthreads, syncwarp, threadfence, threadfenceBlock, threadIdxX,
} from "@tsuba/gpu/lang.js";

type In = const_ptr<u32>;
type Out = global_ptr<u32>;

const SIZE = 64;
const spec = (name: string) => ({ name, block: [SIZE, 1, 1] }) as const;
const own = (): u32 => blockIdxX() * SIZE + threadIdxX();

function rowSum(data: In): u32 {
  let sum: u32 = 0;
  for (let i = 0; i < SIZE; i++) sum += data[blockIdxX() * SIZE + i];
  return sum;
}

export const treeSum = kernel(spec("treeSum"), (data: In, out: Out, state: Out): void => {
  const tile = sharedArray<u32>(SIZE), t = threadIdxX();
  tile[t] = data[own()];
  syncthreads();
  for (let step = SIZE / 2; step > 0; step >>= 1) {
    if (t < step) tile[t] += tile[t + step];
    syncthreads();
  }
  if (t === 0) out[blockIdxX()] = tile[0];
});

export const warpSum = kernel(spec("warpSum"), (data: In, out: Out, state: Out): void => {
  const tile = sharedArray<u32>(SIZE), t = threadIdxX();
  tile[t] = data[own()];
  syncthreads();
  if (t >= 32) return;
  for (let step = 32; step > 0; step >>= 1) {
    const sum = tile[t] + tile[t + step];
    syncwarp();
    tile[t] = sum;
    syncwarp();
  }
  if (t === 0) out[blockIdxX()] = tile[0];
});

export const blockScan = kernel(spec("blockScan"), (data: In, out: Out, state: Out): void => {
  const tile = sharedArray<u32>(SIZE), t = threadIdxX();
  tile[t] = data[own()];
  for (let step = 1; step < SIZE; step *= 2) {
    syncthreads();
    const before = t >= step ? tile[t - step] : 0;
    syncthreads();
    tile[t] += before;
  }
  out[own()] = tile[t];
});

export const transpose = kernel(spec("transpose"), (data: In, out: Out, state: Out): void => {
  const tile = sharedArray<u32>(SIZE), t = threadIdxX();
  tile[t] = data[own()];
  syncthreads();
  out[own()] = tile[(t % 8) * 8 + (t >> 3)];
});

export const bitonicSort = kernel(spec("bitonicSort"), (data: In, out: Out, state: Out): void => {
  const keys = sharedArray<u32>(SIZE), t = threadIdxX();
  keys[t] = data[own()];
  syncthreads();
  for (let run = 2; run <= SIZE; run *= 2) {
    for (let gap = run >> 1; gap > 0; gap >>= 1) {
      const other = t ^ gap;
      if (other > t && keys[t] > keys[other] === ((t & run) === 0)) [keys[t], keys[other]] = [keys[other], keys[t]];
      syncthreads();
    }
  }
  out[own()] = keys[t];
});

export const histogram = kernel(spec("histogram"), (data: In, out: Out, state: Out): void => {
  const bins = sharedArray<u32>(16), t = threadIdxX();
  if (t < 16) bins[t] = 0;
  syncthreads();
  atomicAdd(addr(bins, data[own()] % 16), 1, { scope: "block" });
  syncthreads();
  if (t < 16) atomicAdd(addr(out, t), bins[t]);
});

export const reverseInPlace = kernel(spec("reverseInPlace"), (data: In, out: Out, state: Out): void => {
  out[own()] = data[own()];
  syncthreads();
  const mirrored = out[own() ^ (SIZE - 1)];
  syncthreads();
  out[own()] = mirrored;
});

export const fencedLock = kernel(spec("fencedLock"), (data: In, out: Out, state: Out): void => {
  while (atomicCAS(addr(state, 0), 0, 1) !== 0) {}
  threadfence();
  out[0] += data[own()];
  threadfence();
  atomicExch(addr(state, 0), 0);
});

export const orderedLock = kernel(spec("orderedLock"), (data: In, out: Out, state: Out): void => {
  const ticket = atomicAdd(addr(state, 0), 1);
  while (atomicLoad(addr(state, 1), { order: "acquire" }) !== ticket) {}
  out[0] += data[own()];
  atomicStore(addr(state, 1), ticket + 1, { order: "release" });
});

export const sharedLock = kernel(spec("sharedLock"), (data: In, out: Out, state: Out): void => {
  const lock = sharedArray<u32>(1);
  if (threadIdxX() === 0) lock[0] = 0;
  syncthreads();
  while (atomicExch(addr(lock, 0), 1, { scope: "block" }) !== 0) {}
  threadfenceBlock();
  out[blockIdxX()] += data[own()];
  atomicStore(addr(lock, 0), 0, { order: "release", scope: "block" });
});

export const lastBlockSums = kernel(spec("lastBlockSums"), (data: In, out: Out, state: Out): void => {
  const isLast = sharedArray<u32>(1), t = threadIdxX();
  if (t === 0) {
    state[1 + blockIdxX()] = rowSum(data);
    threadfence();
    isLast[0] = atomicAdd(addr(state, 0), 1) === gridDimX() - 1 ? 1 : 0;
  }
  syncthreads();
  if (isLast[0] === 0) return;
  threadfence();
  if (t < gridDimX()) atomicAdd(addr(out, 0), state[1 + t]);
  if (t === 0) state[0] = 0;
});

export const everyThreadFences = kernel(spec("everyThreadFences"), (data: In, out: Out, state: Out): void => {
  const isLast = sharedArray<u32>(1), t = threadIdxX();
  state[1 + own()] = data[own()];
  threadfence();
  syncthreads();
  if (t === 0) isLast[0] = atomicAdd(addr(state, 0), 1, { order: "acquire" }) === gridDimX() - 1 ? 1 : 0;
  syncthreads();
  if (isLast[0] === 1) for (let block = 0; block < gridDimX(); block++) out[t] += state[1 + block * SIZE + t];
});

export const lookBack = kernel(spec("lookBack"), (data: In, out: Out, state: Out): void => {
  if (threadIdxX() !== 0) return;
  const block = blockIdxX(), flags = state, sums = addr(state, gridDimX());
  let total = rowSum(data);
  sums[block] = total;
  // The even blocks never give their totals, so that the others look further back.
  atomicStore(addr(flags, block), 1, { order: "release" });
  for (let before = (block as i32) - 1; before >= 0; before--) {
    let flag: u32 = 0;
    while (flag === 0) flag = atomicLoad(addr(flags, before), { order: "acquire" });
    total += flag === 2 ? out[before] : sums[before];
    if (flag === 2) break;
  }
  out[block] = total;
  if (block % 2 === 1) atomicStore(addr(flags, block), 2, { order: "release" });
});

export const fromTheLastBlock = kernel(spec("fromTheLastBlock"), (data: In, out: Out, state: Out): void => {
  if (threadIdxX() !== 0) return;
  const block = blockIdxX(), isLast = block === gridDimX() - 1;
  while (!isLast && atomicLoad(addr(state, block + 1), { order: "acquire" }) === 0) {}
  out[block] = data[own()] + (isLast ? 0 : out[block + 1]);
  atomicStore(addr(state, block), 1, { order: "release" });
});

export const gridBarrier = kernel(spec("gridBarrier"), (data: In, out: Out, state: Out): void => {
  state[1 + own()] = data[own()];
  syncthreads();
  if (threadIdxX() === 0) {
    atomicAdd(addr(state, 0), 1, { order: "release" });
    while (atomicLoad(addr(state, 0), { order: "acquire" }) < gridDimX()) {}
  }
  syncthreads();
  out[own()] = state[gridDimX() * SIZE - own()];
});
