// The part of `@tsuba/gpu/host.js` that a browser has, with the meanings that it has on Node.

import { DeviceBuffer } from "../../../tsuba/runtime/browser/buffer.js";
import { optionsOf, shown, TsubaError } from "../../../tsuba/runtime/node/errors.js";
import { currentGpu } from "./browser-session.js";

export { TsubaError };

const { toHost: toHostInRows } = DeviceBuffer.prototype;

/** This bundle has its own copy of the class, which the generated glue does not see. */
Object.assign(DeviceBuffer.prototype, {
  async toHostAsync(this: DeviceBuffer) {
    return toHostInRows.call(this.reshape(this.length));
  },
  /** Its type says that it gives an array. Code that takes the promise for one must not find it empty. */
  toHost(this: DeviceBuffer & { toHostAsync(): Promise<unknown> }) {
    const get = () => {
      throw new TsubaError("host-access", "A browser cannot block. Write `await buffer.toHostAsync()`.");
    };
    return Object.defineProperties(this.toHostAsync(), { 0: { get }, length: { get }, [Symbol.iterator]: { get } });
  },
});

/** The options may stand in the place of the device, and the compiler's `type` comes after both. */
function typeIn(whose: string, [place, ...rest]: unknown[]): unknown {
  const isDevice = typeof place !== "object";
  if (isDevice && ![undefined, 0, "webgpu"].includes(place as string)) {
    throw new TsubaError("no-device", `There is no device ${shown(place)} here, only the one of WebGPU.`);
  }
  const given = (isDevice ? rest : [place, ...rest]).map((options) => optionsOf(options, `\`${whose}\``, ["type"]));
  return given.findLast(({ type }) => type !== undefined)?.type;
}

function requireBuffer(whose: string, value: unknown): DeviceBuffer {
  if (value instanceof DeviceBuffer) return value;
  throw new TsubaError("type-mismatch", `\`${whose}\` takes a buffer, and got ${shown(value)}.`);
}

export function deviceMalloc(length: unknown, ...rest: unknown[]): DeviceBuffer {
  const type = typeIn("deviceMalloc", rest);
  if (type !== undefined) return currentGpu().alloc([length], type);
  const way = 'Write `deviceMalloc<f32>(...)`, or give `{ type: "f32" }` in generic code and outside `.ts` files.';
  throw new TsubaError("type-mismatch", `\`deviceMalloc\` needs its elements' type. ${way}`);
}

export const toGpu = (data: unknown, ...rest: unknown[]) => currentGpu().toGpu(data, typeIn("toGpu", rest));
export const toGpuAsync = async (data: unknown, ...rest: unknown[]) => toGpu(data, ...rest);
export const deviceFree = (buffer: unknown) => requireBuffer("deviceFree", buffer).free();
export const memcpyHtoD = (to: unknown, from: unknown) => void requireBuffer("memcpyHtoD", to).copyFrom(from);
export const memcpyDtoD = (to: unknown, from: unknown) => memcpyHtoD(to, requireBuffer("memcpyDtoD", from));
export const region = (body: () => unknown) => currentGpu().region(typeof body === "function" ? () => body() : body);

export async function gather(value: unknown): Promise<unknown> {
  // Every copy is queued before the first wait, so each has the values that its buffer has now.
  return (await copied(value, new Set()))?.[0] ?? value;
}

/** Undefined for a value with no buffer in it, which passes through. */
function copied(value: unknown, open: Set<unknown>): Promise<[unknown]> | undefined {
  if (value instanceof DeviceBuffer) return toHostInRows.call(value).then((copy) => [copy]);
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

export function gpuBuffer(given: unknown) {
  const { native, byteOffset, byteLength } = requireBuffer("gpuBuffer", given);
  return { buffer: native, offset: byteOffset, size: byteLength };
}
