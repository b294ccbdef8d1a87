// A device as its users see it. `declarations.d.ts` documents it.

import { callable } from "../node/calling.js";
import { type Element, elementOf } from "../node/elements.js";
import { natural, optionsOf, shown, TsubaError } from "../node/errors.js";
import { type Export, shaped } from "../node/exports.js";
import { bytesOf, inferElement, pack, product } from "../node/hostdata.js";
import { nearestOpen, type Region, runRegion } from "../node/scopes.js";
import { requestDevice } from "./adapter.js";
import { Allocation, DeviceBuffer, dispose } from "./buffer.js";
import { featuresOf } from "./features.js";
import { type Entry, Kernel } from "./kernel.js";
import type { NativeBuffer, NativeDevice, NativeEncoder, NativeGpu, NativeTexture } from "./native.js";
import { USAGE } from "./native.js";
import { Queue } from "./queue.js";
import { Routine, type RoutineEntry } from "./routine.js";
import { Pixels } from "./texture.js";

export interface Package {
  readonly kernels: readonly Entry[];
  readonly routines: readonly RoutineEntry[];
  readonly exports: Record<string, Export>;
}

/** The exports, and every kernel and routine by the name in its spec. */
interface Opened {
  readonly exports: unknown;
  readonly byName: Record<string, unknown>;
}

/** Each module has its own copy of this runtime. A `Gpu` opens them all with its own, so that they share buffers. */
const OPEN = Symbol.for("tsuba.webgpu.open.3");

/** The region whose callback is running: up to its first `await`, or after one of `keepRegion`. */
let running: Region | undefined;

class Gpu {
  constructor(
    readonly queue: Queue,
    private readonly scope?: Region,
  ) {}

  get native(): NativeDevice {
    return this.queue.device;
  }

  get name(): string {
    return this.queue.name;
  }

  alloc(shape: unknown, type: unknown): DeviceBuffer {
    return this.make(elementOf(type), sizesIn(shape));
  }

  wrap(given: unknown, type: unknown, shape?: unknown): DeviceBuffer | Pixels {
    const native = given as NativeBuffer;
    if (typeof (given as NativeTexture)?.createView === "function") {
      if (shape === undefined) return new Pixels(this.queue, given as NativeTexture, type);
      throw new TsubaError("type-mismatch", "A texture has its own shape. Leave `shape` out.");
    }
    if (typeof native?.mapAsync !== "function")
      throw new TsubaError("type-mismatch", `\`wrap\` takes a GPUBuffer or a GPUTexture, and got ${shown(given)}.`);
    if (!(native.usage & USAGE.storage) || !native.size || native.size % 4) {
      const needs = "the usage STORAGE, and a size that is a multiple of 4 bytes";
      throw new TsubaError("type-mismatch", `A GPUBuffer for kernels needs ${needs}.`);
    }
    if (type === undefined)
      throw new TsubaError("type-mismatch", '`wrap` needs a type: a name such as "f32", or for records another buffer\'s `type`.');
    const element = elementOf(type);
    const sizes = sizesIn(shape ?? Math.floor(native.size / element.size));
    if (native.size > this.queue.largest || product(sizes) * element.size > native.size) {
      const message = `A GPUBuffer of ${native.size} bytes cannot be the array ${element.name}[${sizes}].`;
      throw new TsubaError("out-of-bounds", message);
    }
    const allocation = new Allocation(this.queue, native, native.size, undefined);
    return new DeviceBuffer(this.queue, allocation, element, sizes, 0, true);
  }

  batch(body: unknown, options?: unknown): unknown {
    if (typeof (options as NativeEncoder)?.beginComputePass === "function")
      throw new TsubaError("type-mismatch", "`batch` takes an encoder as an option: write `batch(body, { encoder })`.");
    const encoder = optionsOf(options, "`batch`", ["encoder"]).encoder as NativeEncoder | undefined;
    if (typeof body !== "function")
      throw new TsubaError("type-mismatch", `\`batch\` takes a function, and got ${shown(body)}.`);
    if (encoder !== undefined && typeof encoder?.beginComputePass !== "function")
      throw new TsubaError("type-mismatch", `\`encoder\` takes a GPUCommandEncoder, and got ${shown(encoder)}.`);
    const result = this.queue.together("run a batch", body as () => unknown, encoder);
    if (!(result instanceof Promise)) return result;
    throw new TsubaError("type-mismatch", "A batch would end at the first `await`, so it cannot be async.");
  }

  toGpu(data: unknown, type?: unknown): DeviceBuffer {
    const element = type === undefined ? inferElement(data) : elementOf(type);
    if (!element) {
      const message = `\`toGpu\` cannot tell the type of the elements in ${shown(data)}.`;
      throw new TsubaError("type-mismatch", `${message} Pass a typed array, or name it: \`toGpu(data, "f32")\`.`);
    }
    const { view, shape } = pack(data, element, "data");
    const buffer = this.make(element, shape);
    this.queue.writeNow(buffer.native, 0, bytesOf(view));
    return buffer;
  }

  async synchronize(): Promise<void> {
    this.queue.requireNoBatch();
    return this.queue.settle(this.queue.drained());
  }

  region(body: unknown): unknown {
    const outer = running;
    const enter = (made: Region, work: (gpu: Gpu) => unknown) => {
      running = made;
      return work(new Gpu(this.queue, made));
    };
    try {
      return runRegion(body, outer ?? this.scope, enter, release);
    } finally {
      running = outer;
    }
  }

  [OPEN](opened: Package): Opened {
    const kernels = Object.fromEntries(opened.kernels.map((entry) => [entry.name, new Kernel(this.queue, entry)]));
    const routines = opened.routines.map((entry) => {
      const routine = new Routine(this.queue, entry, kernels, ({ element, shape }) => this.make(element, shape));
      return [entry.name, callable(routine)];
    });
    const byName = { ...kernels, ...Object.fromEntries(routines) };
    return { exports: shaped(opened.exports, byName), byName };
  }

  private make(element: Element, shape: number[]): DeviceBuffer {
    const bytes = product(shape) * element.size;
    const owner = nearestOpen(running ?? this.scope)?.owned;
    const allocation = new Allocation(this.queue, this.queue.allocate(bytes), bytes, owner);
    return new DeviceBuffer(this.queue, allocation, element, shape);
  }
}

/** For one `await`, whose code then goes on in the region that is running now. Nothing can run between the microtasks. */
export function keepRegion(awaited: unknown): unknown {
  const region = nearestOpen(running);
  if (!region) return awaited;
  const resuming = (settle: (outcome: unknown) => void) => (outcome: unknown) => {
    queueMicrotask(() => (running = region));
    settle(outcome);
    queueMicrotask(() => (running = undefined));
  };
  return new Promise((resolve, reject) => void Promise.resolve(awaited).then(resuming(resolve), resuming(reject)));
}

export const regionEnd = Symbol.for("tsuba.regionEnd");

function release(owned: unknown): void {
  if (owned instanceof Allocation) return owned.free("region");
  const resource = owned as Disposable & { [regionEnd]?: () => void };
  (resource[regionEnd] ?? resource[dispose]).call(resource);
}

export function adopt<Resource extends Disposable>(resource: Resource): Resource {
  if (typeof resource?.[dispose] !== "function")
    throw new TsubaError("type-mismatch", `\`adopt\` takes an object with \`Symbol.dispose\`, and got ${shown(resource)}.`);
  nearestOpen(running)?.owned?.add(resource);
  return resource;
}

function sizesIn(shape: unknown): number[] {
  return (Array.isArray(shape) ? shape : [shape]).map((size) => natural(size, "`shape`"));
}

export async function requestGpu(options?: unknown): Promise<Gpu> {
  const { device, powerPreference = "high-performance" } = optionsOf(options, "`requestGpu`", [
    "device",
    "powerPreference",
  ]);
  if (device !== undefined) {
    if (typeof (device as NativeDevice)?.createComputePipeline === "function") return gpuOn(device as NativeDevice);
    throw new TsubaError("type-mismatch", `\`device\` takes a GPUDevice, and got ${shown(device)}.`);
  }
  const gpu = (globalThis as { navigator?: { gpu?: NativeGpu } }).navigator?.gpu;
  if (!gpu) {
    const needs = "It needs a recent browser, and a page that comes from https or from localhost.";
    throw new TsubaError("no-device", `There is no WebGPU here. ${needs}`);
  }
  return gpuOn(await requestDevice(gpu, powerPreference, "See the browser's settings."));
}

async function gpuOn(device: NativeDevice): Promise<Gpu> {
  const queue = new Queue(device);
  queue.features = await featuresOf(queue);
  return new Gpu(queue);
}

export function openPackage(gpu: unknown, opened: Package): Opened {
  if (typeof (gpu as Gpu)?.[OPEN] === "function") return (gpu as Gpu)[OPEN](opened);
  throw new TsubaError("type-mismatch", `\`load\` takes the result of \`await requestGpu()\`, and got ${shown(gpu)}.`);
}
