const settings = { block: 32, names: ["bump"] };
const bump = kernel({ name: settings.names[0], block: [settings.block, 1, 1] } as const, (x: global_ptr<f32>, by: f32): void => {
  x[threadIdxX()] += by;
});
class Counter { count = 0; step(): void { this.count++; } }
export async function main(n: number): Promise<void> {
  const x = deviceMalloc<f32>(n), y = toGpu(new Float32Array([1, 2]));
  try { memcpyHtoD(x, new Float32Array(n)); } finally { new Counter().step(); }
  region(() => { for (const b of [x, y]) bump.launch({ grid: [1, 1, 1] }, b, 2); });
  console.log(await gather({ y }), settings.block);
  deviceFree(x);
}
