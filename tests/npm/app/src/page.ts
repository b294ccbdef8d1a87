import { toGpu } from "@tsuba/gpu/host.js";
import { gpuBuffer, gpuDevice, useGpuDevice } from "tsuba/webgpu";
import { results } from "./results.ts";

async function report() {
  await useGpuDevice(gpuDevice());
  const x = toGpu(new Float32Array(8));
  const { buffer, ...part } = gpuBuffer(x.subarray(2, 5));
  let blocking;
  try {
    blocking = Array.from(x.toHost());
  } catch (error) {
    blocking = (error as { code: string }).code;
  }
  return { results: await results(), native: [String(buffer), part], blocking };
}

Object.assign(window, { report: report() });
