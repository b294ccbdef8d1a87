// Gives buffers the members that they have on Node. This bundle has its own copy of the class.

import { DeviceBuffer } from "../../../tsuba/runtime/browser/buffer.js";
import { grouped, natural, shown, TsubaError } from "../../../tsuba/runtime/node/errors.js";
import { currentGpu } from "./browser-session.js";
import { device, requireDevice, requireOnlyStream } from "./browser-streams.js";

const { toHost, subarray, fill } = DeviceBuffer.prototype;

export const toHostInRows = (buffer: DeviceBuffer) => toHost.call(buffer);

export function requireBuffer(whose: string, value: unknown): DeviceBuffer {
  if (value instanceof DeviceBuffer) return value;
  throw new TsubaError("type-mismatch", `\`${whose}\` takes a buffer, and got ${shown(value)}.`);
}

export function cannotBlock(instead: string): never {
  throw new TsubaError("host-access", `A browser cannot block. Write \`await ${instead}\`.`);
}

export function copyOf(buffer: DeviceBuffer, place?: unknown): DeviceBuffer {
  requireDevice(place);
  buffer.allocation.live("The buffer");
  return currentGpu().alloc([...buffer.shape], buffer.type).copyFrom(buffer);
}

/** A negative one counts from the end. */
function position({ length }: DeviceBuffer, given: number, label: string): number {
  const index = natural(given < 0 ? -given : given, `\`${label}\``);
  if (index <= length) return given < 0 ? length - index : index;
  throw new TsubaError("out-of-range", `\`${label}\` is ${given}, and the buffer has ${grouped(length)} elements.`);
}

const members: Record<string, unknown> & ThisType<DeviceBuffer & { toHostAsync(): Promise<unknown> }> = {
  device,
  memory: "device",
  subarray(start?: number, end?: number) {
    const [from, to] = [position(this, start ?? 0, "start"), position(this, end ?? this.length, "end")];
    if (from > to) throw new TsubaError("out-of-range", `\`start\` is ${from}, which is after \`end\`, ${to}.`);
    return subarray.call(this, from, to);
  },
  fill(value: unknown, start?: number, end?: number) {
    fill.call(this.subarray(start, end), value);
    return this;
  },
  async toHostAsync(options?: unknown) {
    requireOnlyStream("toHostAsync", options);
    return toHostInRows(this.reshape(this.length));
  },
  /** Its type says that it gives an array. Code that takes the promise for one must not find it empty. */
  toHost() {
    const get = () => cannotBlock("buffer.toHostAsync()");
    return Object.defineProperties(this.toHostAsync(), { 0: { get }, length: { get }, [Symbol.iterator]: { get } });
  },
  toGpu(place?: unknown) {
    return copyOf(this, place);
  },
  async toGpuAsync(place?: unknown, options?: unknown) {
    requireOnlyStream("toGpuAsync", options);
    return copyOf(this, place);
  },
  toString() {
    return `${this.element.name}[${this.shape.join(", ")}] on webgpu${this.freed ? ", freed" : ""}`;
  },
  toJSON() {
    throw new TsubaError("host-access", "A buffer on webgpu has no JSON. `gather` gives a copy on the host.");
  },
};

Object.assign(DeviceBuffer.prototype, members);
