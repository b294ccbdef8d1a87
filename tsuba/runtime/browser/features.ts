// The adapter's optional features. `emit/wgsl/features.py` says how a shader marks its lines for them.

/// <reference path="./wgsl.d.ts" />

import F16_TRIAL from "./f16-trial.wgsl";
import type { Queue } from "./queue.js";

const HALVES = 2 ** 16;
const [KEEPS_WRONGLY, ROUNDS_WRONGLY, HAS_RUN] = [1, 2, 4];

export function withFeatures(source: string, features: readonly string[]): string {
  return source
    .replace(/^.*\/\/-([\w-]+)\n/gm, (line, name) => (features.includes(name) ? "" : line))
    .replace(/^\/\/\+([\w-]+) /gm, (mark, name) => (features.includes(name) ? "" : mark));
}

/** Those that the device has, and that give the same results as a shader's portable lines. */
export async function featuresOf(queue: Queue): Promise<string[]> {
  const { features } = queue.device;
  const usable = features.has("subgroups") ? ["subgroups"] : [];
  const outcome = features.has("shader-f16") ? await tryF16(queue).catch(() => 0) : 0;
  if (!(outcome & HAS_RUN) || outcome & KEEPS_WRONGLY) return usable;
  return [...usable, "f16", ...(outcome & ROUNDS_WRONGLY ? [] : ["f16-rounding"])];
}

async function tryF16(queue: Queue): Promise<number> {
  const buffers = [queue.allocate(4), queue.allocate(2 * HALVES)];
  queue.submit("try its f16", [], (encoder) => {
    const { device } = queue;
    const compute = { module: device.createShaderModule({ code: F16_TRIAL }), entryPoint: "main" };
    const pipeline = device.createComputePipeline({ layout: "auto", compute });
    const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(HALVES / 64, 1, 1);
    pass.end();
  });
  const outcome = new Uint8Array(1);
  await queue.read(buffers[0], 0, outcome).finally(() => buffers.forEach((buffer) => buffer.destroy()));
  return outcome[0];
}
