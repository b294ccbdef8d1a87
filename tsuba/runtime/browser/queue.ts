// A device's one queue. WebGPU reports failures late, so they are kept for the next wait.

import { grouped, TsubaError } from "../node/errors.js";
import { Faults } from "./faults.js";
import { MAP_READ, type NativeBuffer, type NativeDevice, type NativeEncoder, USAGE } from "./native.js";

/** A shader's indices have 32 bits, and a sign. */
const LARGEST_BUFFER = 2 ** 31;
/** Up to this size, scratch is kept for a call that needs far less. */
const SMALL_SCRATCH = 2 ** 20;

export const roundUp = (size: number, step: number) => Math.ceil(size / step) * step;

export class Queue {
  readonly faults = new Faults(this);
  private readonly pending = new Set<Promise<void>>();
  private failure: TsubaError | undefined;
  private loss: TsubaError | undefined;
  private readonly scratches: NativeBuffer[] = [];
  private numbers = new Map<NativeBuffer, number>();

  constructor(readonly device: NativeDevice) {
    void device.lost.then(({ message }) => {
      this.loss = new TsubaError("device-fault", `The WebGPU device is lost: ${message} Request a new one.`);
    });
  }

  get name(): string {
    const info = this.device.adapterInfo;
    return info?.description || `${info?.vendor ?? ""} ${info?.architecture ?? ""}`.trim() || "WebGPU";
  }

  /** The most bytes that a buffer may have. */
  get largest(): number {
    return Math.min(this.device.limits.maxBufferSize, LARGEST_BUFFER);
  }

  /** `task` finishes the sentence "WebGPU could not". */
  attempt<T>(task: string, work: (device: NativeDevice) => T): T {
    if (this.loss) throw this.loss;
    const filters = ["validation", "internal", "out-of-memory"];
    for (const filter of filters) this.device.pushErrorScope(filter);
    try {
      return work(this.device);
    } finally {
      for (const filter of filters.reverse()) {
        const code = filter === "out-of-memory" ? filter : "driver";
        const settled: Promise<void> = this.device.popErrorScope().then(
          (error) => {
            this.pending.delete(settled);
            if (error) this.failure ??= new TsubaError(code, `WebGPU could not ${task}: ${error.message}`);
          },
          () => void this.pending.delete(settled),
        );
        this.pending.add(settled);
      }
    }
  }

  submit(record: (encoder: NativeEncoder) => void): void {
    const encoder = this.device.createCommandEncoder();
    record(encoder);
    this.device.queue.submit([encoder.finish()]);
  }

  /** Waits, and throws the first failure since the last wait. Call it straight after queueing what `done` waits for. */
  async settle(done: Promise<void>): Promise<void> {
    const looks = this.faults.outstanding();
    const outcomes = await Promise.allSettled([...looks, done, ...this.pending]);
    this.faults.dismiss(looks);
    const failure = this.failure ?? this.loss;
    this.failure = undefined;
    if (failure) throw failure;
    const rejected = outcomes.find((outcome) => outcome.status === "rejected");
    if (rejected?.reason instanceof TsubaError) throw rejected.reason;
    if (rejected) throw new TsubaError("device-fault", `WebGPU stopped: ${rejected.reason}`);
  }

  allocate(bytes: number): NativeBuffer {
    const [size, most] = [roundUp(bytes || 1, 16), this.largest];
    if (size > most) {
      const message = `A buffer on webgpu has at most ${grouped(most)} bytes (\`maxBufferSize\`), and this has`;
      throw new TsubaError("out-of-memory", `${message} ${grouped(bytes)}. Split the data.`);
    }
    const usage = USAGE.storage | USAGE.copyFrom | USAGE.copyTo | USAGE.vertex | USAGE.index;
    return this.attempt(`allocate ${grouped(bytes)} bytes`, (device) => device.createBuffer({ size, usage }));
  }

  /** A routine's scratch, by its number in the call. The queue runs in order, so the next call may use it again. */
  scratch(number: number, bytes: number): NativeBuffer {
    const [kept, size] = [this.scratches[number], roundUp(bytes || 1, 16)];
    if (kept?.size >= size && kept.size <= Math.max(2 * size, SMALL_SCRATCH)) return kept;
    this.scratches[number] = this.allocate(bytes);
    kept?.destroy();
    return this.scratches[number];
  }

  /** In the work that `use` queues, one buffer stands for `first` with `second` behind it. */
  joined(first: NativeBuffer, second: NativeBuffer | undefined, use: (whole: NativeBuffer) => void): void {
    if (!second) return use(first);
    const whole = this.allocate(first.size + second.size);
    this.submit((encoder) => {
      encoder.copyBufferToBuffer(first, 0, whole, 0, first.size);
      encoder.copyBufferToBuffer(second, 0, whole, first.size, second.size);
    });
    use(whole);
    this.submit((encoder) => {
      encoder.copyBufferToBuffer(whole, 0, first, 0, first.size);
      encoder.copyBufferToBuffer(whole, first.size, second, 0, second.size);
    });
    whole.destroy();
  }

  /** Whole words. WebGPU copies only between two buffers, so a copy within one goes through a third. */
  copy(to: NativeBuffer, toOffset: number, from: NativeBuffer, fromOffset: number, size: number): void {
    const between = from === to ? this.allocate(size) : undefined;
    this.attempt("copy a buffer", () =>
      this.submit((encoder) => {
        if (between) encoder.copyBufferToBuffer(from, fromOffset, between, 0, size);
        encoder.copyBufferToBuffer(between ?? from, between ? 0 : fromOffset, to, toOffset, size);
      }),
    );
    between?.destroy();
  }

  /** WebGPU writes whole words of 4 bytes, so a partial last word is padded with zeros. */
  write(to: NativeBuffer, offset: number, bytes: Uint8Array): void {
    const whole = bytes.length - (bytes.length % 4);
    this.attempt("write a buffer", ({ queue }) => {
      queue.writeBuffer(to, offset, bytes.subarray(0, whole));
      if (whole < bytes.length)
        queue.writeBuffer(to, offset + whole, Uint8Array.of(...bytes.subarray(whole), 0, 0, 0).subarray(0, 4));
    });
  }

  /** The copy is queued at once, so the buffer may be changed or freed before the promise settles. */
  async read(from: NativeBuffer, offset: number, to: Uint8Array): Promise<void> {
    const skipped = offset % 4;
    const size = roundUp(skipped + to.length, 4);
    const staging = this.attempt("read a buffer", (device) => {
      const made = device.createBuffer({ size, usage: USAGE.mapRead | USAGE.copyTo });
      this.submit((encoder) => encoder.copyBufferToBuffer(from, offset - skipped, made, 0, size));
      return made;
    });
    try {
      await this.settle(staging.mapAsync(MAP_READ));
      to.set(new Uint8Array(staging.getMappedRange(), skipped, to.length));
    } finally {
      staging.destroy();
    }
  }

  /** Buffers have no addresses, so each launch numbers its own. */
  startLaunch(): void {
    this.numbers = new Map();
  }

  /** A pointer as a shader takes it: the buffer's number in the high word, which is never 0. */
  addressOf(buffer: NativeBuffer): number {
    if (!this.numbers.has(buffer)) this.numbers.set(buffer, this.numbers.size + 1);
    return (this.numbers.get(buffer) as number) * 2 ** 32;
  }

  bufferAt(address: number): NativeBuffer {
    return [...this.numbers.keys()][Math.floor(address / 2 ** 32) - 1];
  }

  readonly kind = "webgpu";

  toString(): string {
    return this.kind;
  }
}
