function reduce<T>(scratch: shared_ptr<T>, value: T, join: (a: T, b: T) => T): T {
  for (let d = 16; d > 0; d >>= 1) value = join(value, shflXor(value, d, { width: 32 }));
  if (laneId() === 0) scratch[warpId()] = value;
  syncthreads();
  return join(scratch[0], scratch[1]);
}
export const sum = kernel({ name: "sum", block: [64, 1, 1] } as const, (x: const_ptr<f32>, out: global_ptr<f32>, flag: global_ptr<u64>): void => {
  const all = reduce(sharedArray<f32, 2>(), x[threadIdxX()], (a, b) => a + b), bins = sharedArray<u32>(8, { align: 16 });
  atomicMax(addr(bins, popcount(ballot(all > 0))), 1);
  if (uniform(atomicCAS(addr(flag, 0), 0, 1, { order: "acquire" })) === 0) atomicAdd(addr(out, 0), fast.exp2(all));
});
