// The browser's one device, and its streams, which all share WebGPU's one queue.

import { optionsOf, shown, TsubaError } from "../../../tsuba/runtime/node/errors.js";
import { currentGpu } from "./browser-session.js";

class Device {
  readonly kind = "webgpu";
  readonly id = 0;
  readonly capability = undefined;
  readonly powerLimit = undefined;

  get name(): string {
    return currentGpu().name;
  }

  /** WebGPU tells only how large one buffer may be. */
  get memory(): number {
    return currentGpu().queue.largest;
  }

  get freeMemory(): number {
    return this.memory;
  }

  async synchronize(): Promise<void> {
    return currentGpu().synchronize();
  }

  toString(): string {
    return this.kind;
  }
}

export const device = new Device();
export const isPlace = (given: unknown) => typeof given !== "object" || given === null || given === device;

export function requireDevice(given: unknown): Device {
  if ([undefined, null, 0, "webgpu", "webgpu:0", device].includes(given as never)) return device;
  throw new TsubaError("no-device", `There is no device ${shown(given)} here, only the one of WebGPU.`);
}

export const devices = () => (currentGpu(), [device]);

export function selectDevice(selection?: unknown): Device {
  const { kinds = ["webgpu"] } = optionsOf(selection, "`selectDevice`", ["kinds", "policy"]);
  if (Array.isArray(kinds) && kinds.includes("webgpu")) return devices()[0];
  throw new TsubaError("no-device", `A browser has only the kind "webgpu", and \`kinds\` is ${shown(kinds)}.`);
}

class Event {
  readonly device = device;
  done = false;
  /** WebGPU has no clock for its queue, so this is when the page learnt that the work had ended. */
  private readonly time: Promise<number>;

  constructor() {
    const { queue } = currentGpu();
    queue.requireNoBatch();
    this.time = queue.drained().then(() => ((this.done = true), performance.now()));
  }

  async synchronize(): Promise<void> {
    const { queue } = currentGpu();
    queue.requireNoBatch();
    return queue.settle(this.time.then(() => {}));
  }

  async secondsSince(start: unknown): Promise<number> {
    const [, from, to] = await Promise.all([this.synchronize(), requireEvent(start).time, this.time]);
    return (to - from) / 1000;
  }
}

function requireEvent(given: unknown): Event {
  if (given instanceof Event) return given;
  throw new TsubaError("type-mismatch", `An event comes from \`stream.record()\`, and this is ${shown(given)}.`);
}

class Stream {
  readonly device = device;

  get done(): boolean {
    return currentGpu().queue.isIdle();
  }

  synchronize = device.synchronize;
  record = () => new Event();
  wait = (event: unknown) => void requireEvent(event);
}

export const createStream = (place?: unknown) => (requireDevice(place), new Stream());

/** The other options. */
export function withoutStream(options: unknown): unknown {
  if (typeof options !== "object" || options === null || !("stream" in options)) return options;
  const { stream, ...rest } = options;
  if (stream === undefined || stream instanceof Stream) return rest;
  throw new TsubaError("type-mismatch", `\`stream\` takes a stream, and got ${shown(stream)}.`);
}

export const requireOnlyStream = (whose: string, options: unknown) =>
  void withoutStream(optionsOf(options, `\`${whose}\``, ["stream"]));
