// Times work by the device's events, and measures the device's peak rates.

import type { Stream } from "@tsuba/gpu/devices.js";
import { deviceMalloc, memcpyDtoD } from "@tsuba/gpu/host.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import type { Workload } from "./index.js";
import { CHAINS, multiplyAdd, readAll, tensorFlops, tensorProducts, THREADS, WORDS } from "./probes.js";

export const benchmarks: { name: string; prepare(): Workload | Promise<Workload> }[] = [];

const WARM_UP = { runs: 2, milliseconds: 50 };
const SAMPLES = { least: 5, most: 200, milliseconds: 200 };
/** Several times the size of the largest cache, on a GPU and on a CPU. */
const SCRATCH_BYTES = { cuda: 2 ** 29, cpu: 2 ** 26 };

/** `compilations` counts the calls that have waited for the compiler. */
export function openTimer(compilations: () => number) {
  const sink = deviceMalloc<f32>(1, { type: "f32" });
  const device = sink.device;
  const onGpu = device.kind === "cuda";
  // The default stream waits for every other one, so work on any stream falls between its events.
  const stream = (device as unknown as { defaultStream: Stream }).defaultStream;
  const scratch = deviceMalloc<u32>(SCRATCH_BYTES[onGpu ? "cuda" : "cpu"] / 4, { type: "u32" }).fill(1);
  // Empties the caches by reading, which leaves the timed work nothing to write back.
  // It also keeps a GPU busy while that work is being queued.
  const evict = () => readAll.launch({ grid: scratch.length / (THREADS * WORDS) }, scratch, sink);

  async function once(run: () => unknown): Promise<number> {
    const before = compilations();
    evict();
    const start = stream.record();
    if (!onGpu) await start.synchronize();
    await run();
    if (compilations() !== before) return once(run);
    return stream.record().secondsSince(start);
  }

  /** Each run's seconds, sorted. */
  async function sample(run: () => unknown): Promise<number[]> {
    const warm = performance.now() + WARM_UP.milliseconds;
    for (let runs = 0; runs < WARM_UP.runs || performance.now() < warm; runs++) await once(run);
    const times: number[] = [];
    const end = performance.now() + SAMPLES.milliseconds;
    while (times.length < SAMPLES.least || (times.length < SAMPLES.most && performance.now() < end)) {
      times.push(await once(run));
    }
    return times.sort((a, b) => a - b);
  }

  const best = async (amount: number, run: () => unknown) => amount / (await sample(run))[0];
  const [grid, rounds] = onGpu ? [8192, 2048] : [64, 256];
  const half = scratch.length / 2;

  /** Bytes or operations a second. The CPU has no tensor cores. */
  const ceilings = {
    bytes: async () =>
      Math.max(
        await best(scratch.byteLength, evict),
        await best(scratch.byteLength, () => scratch.fill(1)),
        await best(scratch.byteLength, () => memcpyDtoD(scratch.subarray(0, half), scratch.subarray(half))),
      ),
    f32: () => best(2 * grid * THREADS * CHAINS * rounds, () => multiplyAdd.launch({ grid }, sink, 0.5, rounds)),
    tensor16: async () =>
      onGpu && tensorFlops() ? best(grid * 256 * tensorFlops(), () => tensorProducts.launch({ grid }, sink, 256)) : null,
  };
  return { device, sample, ceilings };
}
