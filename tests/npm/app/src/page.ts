import { deviceMalloc, toGpu } from "@tsuba/gpu/host.js";
import type { f32 } from "@tsuba/gpu/types.js";
import { batch, gpuBuffer, gpuDevice, useGpuDevice, wrap } from "tsuba/webgpu";
import { amplify } from "./amplify.ts";
import { results } from "./results.ts";

async function report() {
  await useGpuDevice(gpuDevice());
  const x = toGpu(new Float32Array(8));
  const { buffer, ...part } = gpuBuffer(x.subarray(2, 5));
  const own = wrap(buffer, "f32", 4).fill(2);
  batch(() => [1, 2].forEach(() => amplify.launch({ grid: 1 }, own)));
  wrap(buffer, deviceMalloc<{ a: f32; b: f32 }>(0).type).fill({ a: 1, b: 2 }, 3);
  let blocking;
  try {
    blocking = Array.from(x.toHost());
  } catch (error) {
    blocking = (error as { code: string }).code;
  }
  const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  const inWorker = await new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
  return { results: await results(), inWorker, native: [String(buffer), part], blocking, wrapped: [...(await x.toHostAsync())] };
}

Object.assign(window, { report: report() });
