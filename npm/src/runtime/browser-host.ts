// The part of `@tsuba/gpu/host.js` that a browser has, with the meanings that it has on Node.

import { DeviceBuffer } from "../../../tsuba/runtime/browser/buffer.js";
import { elementOf } from "../../../tsuba/runtime/node/elements.js";
import { optionsOf, TsubaError } from "../../../tsuba/runtime/node/errors.js";
import { cannotBlock, copyOf, requireBuffer, toHostInRows } from "./browser-buffers.js";
import { currentGpu } from "./browser-session.js";
import { device, isPlace, requireDevice, requireOnlyStream, withoutStream } from "./browser-streams.js";

export { adopt, regionEnd } from "../../../tsuba/runtime/browser/gpu.js";
export { taskGraph } from "./browser-graph.js";
export { createStream, devices, selectDevice } from "./browser-streams.js";
export { TsubaError };

/** The options may stand in the place of the device, and the compiler's `type` comes after both. */
function typeIn(whose: string, [place, ...rest]: unknown[]): unknown {
  if (isPlace(place)) requireDevice(place);
  const given = (isPlace(place) ? rest : [place, ...rest]).map((options) => optionsOf(options, `\`${whose}\``, ["type"]));
  return given.findLast(({ type }) => type !== undefined)?.type;
}

export function deviceMalloc(length: unknown, ...rest: unknown[]): DeviceBuffer {
  const type = typeIn("deviceMalloc", rest);
  if (type !== undefined) return currentGpu().alloc([length], type);
  const way = 'Write `deviceMalloc<f32>(...)`, or give `{ type: "f32" }` in generic code and outside `.ts` files.';
  throw new TsubaError("type-mismatch", `\`deviceMalloc\` needs its elements' type. ${way}`);
}

export function toGpu(data: unknown, ...rest: unknown[]): DeviceBuffer {
  const type = typeIn("toGpu", rest);
  if (!(data instanceof DeviceBuffer)) return currentGpu().toGpu(data, type);
  if (type === undefined || elementOf(type) === data.element) return copyOf(data);
  throw new TsubaError("type-mismatch", `\`data\` has elements of ${data.element.name}, not ${elementOf(type).name}.`);
}

export const toGpuAsync = async (data: unknown, ...rest: unknown[]) => toGpu(data, ...rest.map(withoutStream));
export const deviceFree = (buffer: unknown) => requireBuffer("deviceFree", buffer).free();
export const memcpyHtoD = (to: unknown, from: unknown) => void requireBuffer("memcpyHtoD", to).copyFrom(from);
export const memcpyDtoD = (to: unknown, from: unknown) => memcpyHtoD(to, requireBuffer("memcpyDtoD", from));
export const memcpyDtoH = () => cannotBlock("memcpyDtoHAsync(to, from)");
export const region = (body: () => unknown) => currentGpu().region(typeof body === "function" ? () => body() : body);

const later = (whose: string, copy: (to: unknown, from: unknown) => unknown) => {
  return async (to: unknown, from: unknown, options?: unknown) => {
    requireOnlyStream(whose, options);
    await Promise.all([copy(to, from), device.synchronize()]);
  };
};

export const memcpyHtoDAsync = later("memcpyHtoDAsync", memcpyHtoD);
export const memcpyDtoDAsync = later("memcpyDtoDAsync", memcpyDtoD);
export const memcpyDtoHAsync = later("memcpyDtoHAsync", (to, from) =>
  requireBuffer("memcpyDtoHAsync", from).download(to ?? null),
);

const lacking = (memory: string) => () => {
  throw new TsubaError("capability", `A browser has no ${memory} memory. Use a typed array, and copy.`);
};

export const hostMalloc = lacking("pinned");
export const unifiedMalloc = lacking("unified");

export async function gather(value: unknown): Promise<unknown> {
  // Every copy is queued before the first wait, so each has the values that its buffer has now.
  return (await copied(value, new Set()))?.[0] ?? value;
}

/** Undefined for a value with no buffer in it, which passes through. */
function copied(value: unknown, open: Set<unknown>): Promise<[unknown]> | undefined {
  if (value instanceof DeviceBuffer) return toHostInRows(value).then((copy) => [copy]);
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return undefined;
  if (open.has(value)) throw new TsubaError("cycle", "The value contains itself. Gather the parts that do not refer back.");
  const isList = Array.isArray(value) || value instanceof Set;
  const entries: [any, unknown][] = isList ? [...[...value].entries()] : value instanceof Map ? [...value] : Object.entries(value);
  const parts = entries.map(([, part]) => copied(part, new Set([...open, value])));
  if (!parts.some(Boolean)) return undefined;
  return Promise.all(parts).then((copies) => {
    const made = entries.map(([key, part], at): [any, unknown] => [key, copies[at] ? copies[at][0] : part]);
    const items = made.map(([, part]) => part);
    if (isList) return [value instanceof Set ? new Set(items) : items];
    return [value instanceof Map ? new Map(made) : Object.fromEntries(made)];
  });
}

// `tsuba/webgpu`.

export { useGpuDevice } from "./browser-session.js";
export const gpuDevice = () => currentGpu().native;
export const wrap = (given: unknown, type: unknown, shape?: unknown) => currentGpu().wrap(given, type, shape);
export const batch = (body: unknown, options?: unknown) => currentGpu().batch(body, options);

export function gpuBuffer(given: unknown) {
  const { native, byteOffset, byteLength } = requireBuffer("gpuBuffer", given);
  return { buffer: native, offset: byteOffset, size: byteLength };
}
