// Asks for a device with the greatest limits that its adapter has, and the features that kernels can use.

import { TsubaError } from "../node/errors.js";
import type { NativeDevice, NativeGpu } from "./native.js";

const FEATURES = ["subgroups", "shader-f16", "bgra8unorm-storage"];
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
  const requiredFeatures = FEATURES.filter((name) => adapter.features.has(name));
  try {
    return await adapter.requestDevice({ requiredLimits, requiredFeatures });
  } catch (error) {
    throw new TsubaError("no-device", `The WebGPU adapter gives no device: ${error}`);
  }
}
