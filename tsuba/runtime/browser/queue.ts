// A device's one queue. WebGPU reports failures late, so they are kept for the next wait.

import { grouped, TsubaError } from "../node/errors.js";
import { Faults } from "./faults.js";
import { MAP_READ, type NativeBuffer, type NativeDevice, type NativeEncoder, USAGE } from "./native.js";
import { Parameters } from "./parameters.js";
import type { Surface } from "./texture.js";

/** A shader's indices have 32 bits, and a sign. */
const LARGEST_BUFFER = 2 ** 31;
/** Up to this size, scratch is kept for a call that needs far less. */
const SMALL_SCRATCH = 2 ** 20;

export const roundUp = (size: number, step: number) => Math.ceil(size / step) * step;

export type Resource = NativeBuffer | Surface;

/** Work that goes into one encoder. */
interface Batch {
  readonly encoder: NativeEncoder;
  readonly parameters: Parameters;
  readonly scratches: NativeBuffer[];
  /** The encoder's owner submits it, at a time that nothing tells. */
  readonly isLent: boolean;
  /** What to destroy once the work has been submitted. */
  readonly discarded: NativeBuffer[];
}

export class Queue {
  readonly faults = new Faults(this);
  /** Those whose lines shaders get. See `features.ts`. */
  features: readonly string[] = [];
  private readonly pending = new Set<Promise<void>>();
  private failure: TsubaError | undefined;
  private loss: TsubaError | undefined;
  private readonly own: Pick<Batch, "parameters" | "scratches">;
  private batch: Batch | undefined;
  private readonly tasks = { started: 0, awaited: 0, ended: 0 };
  /** Those that work in another's encoder has used. */
  private readonly lent = new WeakSet<Resource>();
  private numbers = new Map<Resource, number>();

  constructor(readonly device: NativeDevice) {
    this.own = { parameters: new Parameters(device), scratches: [] };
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
    this.tasks.started++;
    if (this.batch) return work(this.device); // The batch as a whole is watched.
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

  /** Submits all that `work` queues at once. With `given`, it only records the work there, for its owner to submit. */
  together<T>(task: string, work: () => T, given?: NativeEncoder): T {
    if (this.batch && (given ?? this.batch.encoder) !== this.batch.encoder)
      throw new TsubaError("launch-config", "A batch inside another cannot have an encoder of its own.");
    if (this.batch) return this.attempt(task, work);
    return this.attempt(task, (device) => {
      // Nothing says when another's encoder is submitted, so it gets memory that is left to the garbage collector.
      const memory = given ? { parameters: new Parameters(device), scratches: [] } : this.own;
      const encoder = given ?? device.createCommandEncoder();
      const batch: Batch = (this.batch = { ...memory, encoder, isLent: Boolean(given), discarded: [] });
      if (given) this.faults.expectAnyTime();
      try {
        return work();
      } finally {
        this.batch = undefined;
        if (!given) {
          device.queue.submit([batch.encoder.finish()]);
          batch.parameters.rewind();
          for (const buffer of batch.discarded) this.discard(buffer);
        }
      }
    });
  }

  /** Adds commands to the batch, or submits them if there is none. */
  submit(task: string, used: Iterable<Resource>, record: (encoder: NativeEncoder, parameters: Parameters) => void): void {
    if (this.batch?.isLent) for (const resource of used) this.lent.add(resource);
    this.together(task, () => record((this.batch as Batch).encoder, (this.batch as Batch).parameters));
  }

  /** WebGPU keeps the memory until the work that has been submitted on it has ended. */
  discard(buffer: NativeBuffer): void {
    // Destroying it before its encoder is submitted would lose that whole submit, so the garbage collector frees it.
    if (this.lent.has(buffer)) return;
    if (this.batch) this.batch.discarded.push(buffer);
    else buffer.destroy();
  }

  /** Whether all the work is known to have ended. If not, it starts to find out. */
  isIdle(): boolean {
    const { tasks } = this;
    if (!this.batch && tasks.awaited < tasks.started) void this.drained().catch(() => {});
    return tasks.ended === tasks.started;
  }

  /** Resolves when the work that has been submitted has ended. */
  async drained(): Promise<void> {
    const { tasks } = this;
    const started = (tasks.awaited = tasks.started);
    await this.device.queue.onSubmittedWorkDone();
    tasks.ended = Math.max(tasks.ended, started);
  }

  requireNoBatch(): void {
    if (!this.batch) return;
    throw new TsubaError("host-access", "A batch's work has not been submitted yet. Wait or download after the batch.");
  }

  /** Waits, and throws the first failure since the last wait. Call it straight after queueing what `done` waits for. */
  async settle(done: Promise<void>): Promise<void> {
    const [before, looks, after] = [this.tasks.started, this.faults.outstanding(), this.tasks.started];
    const outcomes = await Promise.allSettled([...looks, done, ...this.pending]);
    this.faults.dismiss(looks);
    if (this.tasks.ended === before) this.tasks.ended = after;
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
    const label = `Tsuba's buffer of ${bytes} bytes`;
    const usage = USAGE.storage | USAGE.copyFrom | USAGE.copyTo | USAGE.vertex | USAGE.index;
    return this.attempt(`allocate ${grouped(bytes)} bytes`, (device) => device.createBuffer({ label, size, usage }));
  }

  /** A routine's scratch, by its number in the call. The queue runs in order, so the next call may use it again. */
  scratch(number: number, bytes: number): NativeBuffer {
    const { scratches } = this.batch ?? this.own;
    const [kept, size] = [scratches[number], roundUp(bytes || 1, 16)];
    if (kept?.size >= size && kept.size <= Math.max(2 * size, SMALL_SCRATCH)) return kept;
    scratches[number] = this.allocate(bytes);
    if (kept) this.discard(kept);
    return scratches[number];
  }

  /** In the work that `use` queues, one buffer stands for `first` with `second` behind it. */
  joined(first: NativeBuffer, second: NativeBuffer | undefined, use: (whole: NativeBuffer) => void): void {
    if (!second) return use(first);
    const whole = this.allocate(first.size + second.size);
    this.copy(whole, 0, first, 0, first.size);
    this.copy(whole, first.size, second, 0, second.size);
    use(whole);
    this.copy(first, 0, whole, 0, first.size);
    this.copy(second, 0, whole, first.size, second.size);
    this.discard(whole);
  }

  /** Whole words. WebGPU copies only between two buffers, so a copy within one goes through a third. */
  copy(to: NativeBuffer, toOffset: number, from: NativeBuffer, fromOffset: number, size: number): void {
    const between = from === to ? this.allocate(size) : undefined;
    this.submit("copy a buffer", [from, to], (encoder) => {
      if (between) encoder.copyBufferToBuffer(from, fromOffset, between, 0, size);
      encoder.copyBufferToBuffer(between ?? from, between ? 0 : fromOffset, to, toOffset, size);
    });
    if (between) this.discard(between);
  }

  /** WebGPU writes whole words of 4 bytes, so a partial last word is padded with zeros. */
  write(to: NativeBuffer, offset: number, bytes: Uint8Array): void {
    // A write goes ahead of all that has not been submitted, so a batch copies from a buffer that nothing else uses.
    const [target, start] = this.batch ? [this.allocate(bytes.length), 0] : [to, offset];
    this.writeNow(target, start, bytes);
    if (target === to) return;
    this.copy(to, offset, target, 0, roundUp(bytes.length, 4));
    this.discard(target);
  }

  /** For a buffer that no work of a batch has used. */
  writeNow(to: NativeBuffer, offset: number, bytes: Uint8Array): void {
    const whole = bytes.length - (bytes.length % 4);
    this.attempt("write a buffer", ({ queue }) => {
      queue.writeBuffer(to, offset, bytes.subarray(0, whole));
      if (whole < bytes.length)
        queue.writeBuffer(to, offset + whole, Uint8Array.of(...bytes.subarray(whole), 0, 0, 0).subarray(0, 4));
    });
  }

  /** The copy is queued at once, so the buffer may be changed or freed before the promise settles. */
  async read(from: NativeBuffer, offset: number, to: Uint8Array): Promise<void> {
    this.requireNoBatch();
    const skipped = offset % 4;
    const size = roundUp(skipped + to.length, 4);
    const staging = this.attempt("read a buffer", (device) => {
      const made = device.createBuffer({ size, usage: USAGE.mapRead | USAGE.copyTo });
      this.copy(made, 0, from, offset - skipped, size);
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
  addressOf(buffer: Resource): number {
    if (!this.numbers.has(buffer)) this.numbers.set(buffer, this.numbers.size + 1);
    return (this.numbers.get(buffer) as number) * 2 ** 32;
  }

  bufferAt(address: number): Resource {
    return [...this.numbers.keys()][Math.floor(address / 2 ** 32) - 1];
  }

  readonly kind = "webgpu";

  toString(): string {
    return this.kind;
  }
}
