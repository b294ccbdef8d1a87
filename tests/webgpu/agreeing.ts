// Each case fills `out` as it does on the CPU. test_values.py launches two blocks.

import type { bf16, f16, f32, global_ptr, i16, i32, i64, i8, shared_ptr, u16, u32, u64, u8 } from "@tsuba/gpu/types.js";
import {
  addr, atomicAdd, atomicCAS, atomicExch, atomicLoad, atomicMax, atomicMin, atomicOr, atomicStore, atomicSub,
  ballot, bitcast,
  blockDimX, blockIdxX, gridDimX, kernel, laneId, loadVec, localArray, reinterpret, sharedArray, shfl, shflDown, shflUp,
  shflXor, storeVec, syncthreads, syncthreadsAnd, syncthreadsCount, syncthreadsOr, syncwarp, threadIdxX, uniform,
  warpAll, warpAny, warpId,
} from "@tsuba/gpu/lang.js";

/** `out` has 512 zeros for this block, `input` counts from 0 to 255, and `n` is 5. */
type Body = (out: global_ptr<i32>, input: global_ptr<i32>, n: u32, t: u32) => void;

function agree(name: string, block: number, body: Body) {
  return kernel({ name, block }, (out: global_ptr<i32>, input: global_ptr<i32>, n: u32): void =>
    body(addr(out, blockIdxX() * 512), input, n, threadIdxX()),
  );
}

agree("barriers under conditions from memory", 32, (out, input, n, t) => {
  const state = sharedArray<i32>(33);
  if (input[blockIdxX()] > 0) return;
  if (t === 0) state[32] = 3;
  syncthreads();
  while (state[32] > 0) {
    state[t] = state[32] + (t as i32);
    syncthreads();
    out[t] += state[31 - t];
    if (t === 0) state[32]--;
    syncthreads();
  }
  switch ((input[2] as i64) << 33) {
    case 2 ** 34: syncthreads(); out[t] += 1000;
    default: syncthreads(); out[t] += 10000;
  }
  for (let i = 0; i < uniform((t >> 8) + n); i++) syncthreads();
  if (t < 32) syncthreads();
  if (warpId() === 0) syncthreads();
  if (input[3] === 3) out[t + 32] = 1;
});

agree("threads meet again after jumps", 16, (out, input, n, t) => {
  const find = (limit: i32): i32 => {
    for (let i: i32 = 0; i < 20; i++) for (let j: i32 = 0; j < 3; j++) if (i * 3 + j > limit) return i;
    return -1;
  };
  const tile = sharedArray<i32>(16);
  rounds: for (let round = 0; round < n; round++) {
    tile[t] = find((t as i32) * (round as i32));
    syncthreads();
    const other = tile[15 - t];
    syncthreads();
    part: {
      if (round === 4) return;
      if (input[round] === 1) continue rounds;
      if (t % 3 === 0) break part;
      out[t + 16] += 1;
    }
    syncthreads();
    if (t % 2 === 0) continue;
    out[t] += other;
  }
});

agree("a block of one thread", 1, (out, input) => {
  if (atomicAdd(addr(out, 0), 1) === 0) syncthreads();
  out[1] = shflDown(input[7], 1) + (ballot(true) as i32);
});

agree("barriers order global memory", 64, (out, _, n, t) => {
  out[t] = (t * n) as i32;
  syncthreads();
  out[64 + t] = out[63 - t];
});

agree("counting barriers", 48, (out, input, n, t) => {
  out[t] = syncthreadsCount(t % n === 0) as i32;
  if (syncthreadsOr(t === 47)) out[48 + t] = syncthreadsAnd(input[t] < 47) ? 1 : 2;
});

agree("warps of 32 lanes", 48, (out, _, n, t) => {
  const put = (row: number, value: i32) => (out[row * 48 + t] = value);
  put(0, shfl(t as i32, n) + shfl(t as i32, 20) * 100 + shfl(t as i32, 9, { width: 8 }) * 10000);
  put(1, shflUp(t as i32, 3) + shflUp(t as i32, 3, { width: 4 }) * 100);
  put(2, shflDown(t as i32, n) + shflDown(t as i32, n, { width: 16 }) * 100);
  put(3, shflXor((t as f32) * 2, 17) as i32);
  put(4, (shflXor((t as u64) << 31, 1) >> 30) as i32);
  put(5, ballot(t % 3 === 0) as i32);
  syncwarp();
  put(6, (warpAll(t > 3) ? 1 : 0) + (warpAny(t === 40) ? 2 : 0));
  put(7, (laneId() + 100 * warpId() + 1000 * blockDimX() + 100000 * gridDimX()) as i32);
});

agree("neighbours share a word", 64, (out, input, _, t) => {
  const bytes = sharedArray<i8>(64), flags = sharedArray<boolean>(64);
  bytes[t] = input[t] * 5;
  flags[t] = t % 3 === 0;
  syncthreads();
  reinterpret<u8>(out)[t] = bytes[63 - t];
  reinterpret<i16>(out)[64 + t] = flags[63 - t] ? bytes[t] : 1000;
  reinterpret<f16>(out)[128 + t] = (t as f32) * 1e-6;
  reinterpret<bf16>(out)[192 + t] = (t as f32) * 1.01;
  storeVec(reinterpret<u8>(out), 512 + 8 * t, loadVec(reinterpret<u8>(input), 8 * t, 8).map((each, i) => each + i));
  storeVec(reinterpret<u8>(out), 1024 + 2 * t, [t, 255 - t]);
});

agree("pointers that are chosen and swapped", 8, (out, input, n, t) => {
  let from: shared_ptr<i32> = sharedArray<i32>(8), to: shared_ptr<i32> = sharedArray<i32>(8);
  from[t] = input[t];
  for (let round = 0; round < n; round++) {
    syncthreads();
    to[t] = from[t] + from[(t + 1) % 8];
    [from, to] = [to, from];
  }
  out[t] = from[t];
  const either = t % 2 === 0 ? addr(out, 8) : addr(input, 100);
  out[16 + t] = atomicAdd(addr(either, t), 0) + (either === addr(out, 8) ? 1000 : 0);
  let maybe: global_ptr<i32> | null = null;
  if (t > 3) maybe = addr(input, -4);
  out[24 + t] = maybe === null ? -1 : reinterpret<u16>(maybe)[2 * t];
});

interface Mixed { tag: u8; big: i64; x: f32; pair: [i16, i16] }

agree("records in every space", 4, (out, input, n, t) => {
  const own = localArray<Mixed>(3), common = sharedArray<Mixed>(4), all = reinterpret<Mixed>(out);
  own[t % 3] = { tag: (t + 250) as u8, big: (input[t] as i64) * -5000000000, x: t * 0.5, pair: [-1, n as i16] };
  common[t] = own[n % 3];
  syncthreads();
  all[t].big = common[3 - t].big + common[3 - t].tag;
  all[t].pair[1] = common[3 - t].pair[0];
  all[t].x = common[3 - t].x;
});

agree("atomics on mixed types", 64, (out, input, _, t) => {
  const floats = reinterpret<f32>(out), value = input[t] - 20;
  atomicMin(addr(out, 0), value);
  atomicMax(addr(out, 1), value);
  atomicOr(addr(out, 2), 1 << (value & 7));
  atomicSub(addr(reinterpret<u32>(out), 9), t);
  out[144 + t] = -t as i32;
  atomicAdd(addr(floats, 3), 0.25);
  atomicMin(addr(floats, 4), value as f32);
  if (atomicCAS(addr(floats, 5), 0, 1.5) === 0) atomicAdd(addr(out, 6), 1);
  if (atomicExch(addr(out, 7), 9) === 0) atomicAdd(addr(out, 8), 1);
  atomicStore(addr(out, 16 + t), value, { order: "relaxed" });
  out[80 + t] = atomicLoad(addr(out, 16 + t), { order: "relaxed" });
});

const SPECIAL = [Infinity, -0, 1e-40, 3.4028234663852886e38, 0.1];
const DIVISORS = [0, 3];

agree("constants that WGSL refuses", 5, (out, input, n, t) => {
  out[t] = bitcast<i32>(SPECIAL[t] as f32);
  const zero: i32 = 0, top: u32 = 0xffffffff, least: i32 = -2147483648;
  if (n === 0) out[5] = input[1] / zero + (input[1] % zero) + input[1] / DIVISORS[t >> 9];
  out[8 + t] = ((top + t) as i32) + (least - input[t]) + (input[t] << (n + 30));
  out[16 + t] = (input[t] > 2.5 ? 1 : 0) + (input[t] === 0.5 ? 2 : 0) + (t < 1e20 ? 4 : 0) + (t >= -0.5 ? 8 : 0);
});

agree("loops after one that waits for a value", 3, (out, input, n, t) => {
  let i: u32 = 0;
  while (input[i++] < 4 + t) out[t]++;
  do {
    if (i % 2 === 1) continue;
    out[t] += 10;
  } while (++i < n + 6);
});

agree("a fresh array in each round", 1, (out, _, n) => {
  for (let i = 0; i < n; i++) {
    const seen = localArray<i32>(5);
    seen[i] += 1;
    out[i] = seen.reduce((a, b) => a + b);
  }
});

agree("names that WGSL keeps", 1, (out, input) => {
  const params = input[1], select = input[2], ts_late = input[3], array = [params, select], vec2u = input[4];
  const block_idx = input[5], min = Math.min(params, select), _ = input[6], __x = input[7];
  out[0] = params + select + ts_late + array[min] + vec2u + block_idx + _ + __x + (blockIdxX() as i32);
  out[1] = Math.max(params < select ? 1 : 0, (params < select ? ts_late > vec2u : false) ? 5 : 0);
});
