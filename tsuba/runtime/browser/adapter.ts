// Asks for a device with the greatest limits that its adapter has.

import { TsubaError } from "../node/errors.js";
import type { NativeDevice, NativeGpu } from "./native.js";

const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  ...[..."XYZ"].map((axis) => `maxComputeWorkgroupSize${axis}`),
];

/** `advice` says what to do if there is no adapter. */
export async function requestDevice(gpu: NativeGpu, powerPreference: unknown, advice: string): Promise<NativeDevice> {
  const adapter = await gpu.requestAdapter({ powerPreference });
  if (!adapter) throw new TsubaError("no-device", `WebGPU gives no adapter here. ${advice}`);
  const requiredLimits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
  try {
    return await adapter.requestDevice({ requiredLimits });
  } catch (error) {
    throw new TsubaError("no-device", `The WebGPU adapter gives no device: ${error}`);
  }
}
