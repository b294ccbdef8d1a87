// Buffers on the device, and the freeing of their memory.

import type { Device } from "../node/device.js";
import type { Element } from "../node/elements.js";
import { natural, TsubaError } from "../node/errors.js";
import { bytesOf, landing, nest, pack, product, requireSameLength } from "../node/hostdata.js";
import { denseStrides, deviceMemory, ownSpan, type Span } from "../node/span.js";
import type { NativeBuffer } from "./native.js";
import { type Queue, roundUp } from "./queue.js";

export const dispose: typeof Symbol.dispose = Symbol.dispose ?? Symbol.for("Symbol.dispose");

const ELSEWHERE = "is on another WebGPU device. Download it, and pass the copy to `toGpu`.";

/** The memory that a buffer and its slices share. If it is never freed, garbage collection releases it. */
export class Allocation {
  private freedBy: "call" | "region" | undefined;

  constructor(
    private readonly queue: Queue,
    private native: NativeBuffer | undefined,
    readonly bytes: number,
    private readonly owner: Set<unknown> | undefined,
  ) {
    owner?.add(this);
  }

  get freed(): boolean {
    return this.freedBy !== undefined;
  }

  live(label: string): NativeBuffer {
    if (this.freedBy === "call") {
      throw new TsubaError("use-after-free", `${label} has been freed. Free a buffer only after its last use.`);
    }
    if (this.native) return this.native;
    throw new TsubaError(
      "region-escape",
      `${label} outlived its region. Make it outside, or return a host copy of it.`,
    );
  }

  freeOnce(): void {
    if (this.freedBy === "call")
      throw new TsubaError("double-free", "The buffer has been freed already. Free it once.");
    this.live("The buffer");
    this.free("call");
  }

  free(by: "call" | "region"): void {
    this.freedBy ??= by;
    this.owner?.delete(this);
    if (this.native) this.queue.discard(this.native);
    this.native = undefined;
  }
}

export class DeviceBuffer {
  constructor(
    private readonly queue: Queue,
    readonly allocation: Allocation,
    readonly element: Element,
    readonly shape: readonly number[],
    readonly byteOffset = 0,
    private readonly isSlice = false,
  ) {
    Object.freeze(shape);
  }

  get length(): number {
    return product(this.shape);
  }

  get byteLength(): number {
    return this.length * this.element.size;
  }

  get type(): unknown {
    return this.element.layout;
  }

  get freed(): boolean {
    return this.allocation.freed;
  }

  get native(): NativeBuffer {
    return this.allocation.live("The buffer");
  }

  subarray(start: unknown = 0, end: unknown = this.length): DeviceBuffer {
    const [from, to] = [natural(start, "`start`"), natural(end, "`end`")];
    if (from > to || to > this.length) {
      throw new TsubaError("out-of-bounds", `\`subarray(${from}, ${to})\` is outside a buffer of ${this.length}.`);
    }
    return this.part([to - from], from, true);
  }

  reshape(...shape: unknown[]): DeviceBuffer {
    const sizes = shape.flat().map((size) => natural(size, "`shape`"));
    if (product(sizes) === this.length) return this.part(sizes, 0, this.isSlice);
    throw new TsubaError("type-mismatch", `A buffer of ${this.length} elements cannot have the shape [${sizes}].`);
  }

  async toHost(): Promise<unknown> {
    return nest(await this.download(), this.shape);
  }

  /** A flat copy, in `to` if that is given. */
  async download(to?: unknown) {
    const { view, finish } = landing(this.element, this.length, to);
    await this.queue.read(this.native, this.byteOffset, bytesOf(view));
    return finish();
  }

  copyFrom(source: unknown): this {
    const to = this.writable();
    if (!(source instanceof DeviceBuffer)) {
      const { view, shape } = pack(source, this.element, "from");
      requireSameLength(this.length, product(shape));
      this.queue.write(to, this.byteOffset, bytesOf(view));
      return this;
    }
    if (source.queue !== this.queue) {
      throw new TsubaError("device-mismatch", `\`from\` ${ELSEWHERE}`);
    }
    if (source.element !== this.element) {
      const message = `\`from\` has elements of ${source.element.describe()}, and the buffer of ${this.element.describe()}.`;
      throw new TsubaError("type-mismatch", message);
    }
    requireSameLength(this.length, source.length);
    const [from, size] = [source.allocation.live("`from`"), roundUp(this.byteLength, 4)];
    if (source.byteOffset % 4) throw misaligned();
    this.queue.copy(to, this.byteOffset, from, source.byteOffset, size);
    return this;
  }

  fill(value: unknown): this {
    const [to, one, all] = [this.writable(), new Uint8Array(this.element.size), new Uint8Array(this.byteLength)];
    this.element.writer("value")(new DataView(one.buffer), 0, value);
    all.set(one.subarray(0, all.length));
    for (let done = one.length; done < all.length; done *= 2) all.copyWithin(done, 0, done);
    this.queue.write(to, this.byteOffset, all);
    return this;
  }

  free(): void {
    const message = "This is a `subarray`, or comes from `wrap`. Free the buffer that owns its memory.";
    if (this.isSlice) throw new TsubaError("type-mismatch", message);
    this.allocation.freeOnce();
  }

  [dispose](): void {
    if (!this.isSlice) this.allocation.free("call");
  }

  [ownSpan](label: string): Span {
    const { queue, element, shape } = this;
    requireLaunchOn(queue, label);
    const address = queue.addressOf(this.allocation.live(label)) + this.byteOffset;
    return {
      device: queue as unknown as Device,
      memory: "device",
      address,
      element,
      shape,
      strides: denseStrides(shape),
    };
  }

  /** Only another module's copy of this runtime calls this, and its launch is on another device. */
  [deviceMemory](): never {
    throw new TsubaError("device-mismatch", "A buffer is on another WebGPU device. Load each package on one `gpu`.");
  }

  private part(shape: number[], start: number, isSlice: boolean): DeviceBuffer {
    this.allocation.live("The buffer");
    const offset = this.byteOffset + start * this.element.size;
    return new DeviceBuffer(this.queue, this.allocation, this.element, shape, offset, isSlice);
  }

  /** The last word of a whole buffer may be written whole, as the rest of it is padding. */
  private writable(): NativeBuffer {
    const [native, end] = [this.native, this.byteOffset + this.byteLength];
    if (this.byteOffset % 4 || (end % 4 && end !== this.allocation.bytes)) throw misaligned();
    return native;
  }
}

let launching: Queue | undefined;

/** Buffers describe themselves to the checks of a launch on this queue. */
export function startLaunch(queue: Queue): void {
  launching = queue;
  queue.startLaunch();
}

export function requireLaunchOn(queue: Queue, label: string): void {
  if (queue === launching) return;
  throw new TsubaError("device-mismatch", `${label} ${ELSEWHERE}`);
}

function misaligned(): TsubaError {
  return new TsubaError("misaligned", "WebGPU copies whole words: this `subarray` must lie at multiples of 4 bytes.");
}

function refuseIndex(): never {
  throw new TsubaError(
    "host-access",
    "The host cannot index a buffer on webgpu. `await buffer.toHost()` gives a copy.",
  );
}

// A lookup that finds nothing on a buffer ends here, so `buffer[i]` is an error instead of undefined.
const isIndex = (key: string | symbol) => typeof key === "string" && /^-?\d/.test(key);
Object.setPrototypeOf(
  DeviceBuffer.prototype,
  new Proxy(
    {},
    {
      get: (target, key, self) => (isIndex(key) ? refuseIndex() : Reflect.get(target, key, self)),
      set: (target, key, value, self) => (isIndex(key) ? refuseIndex() : Reflect.set(target, key, value, self)),
    },
  ),
);
