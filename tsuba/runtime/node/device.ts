// What each kind of device provides. Launches, buffers, streams and graphs use only this interface.

import type * as Declared from "../../modules/gpu/devices.js";
import type { Faults } from "./faults.js";
import { STAND_IN } from "./formulas.js";
import type { Argument, Build, SignatureEntry, Triple, Variant } from "./manifest.js";
import { type Memory, Pool } from "./pool.js";
import type { Span } from "./span.js";
import { Stream } from "./streams.js";

/** A point in a queue. Neither it nor a queue raises the device's `faults`: streams and events do. */
export interface Signal {
  done(): boolean;
  block(): void;
  /** Both signals must be timed ones that are done. */
  secondsSince(start: Signal): number;
  release(): void;
}

/** The device's side of a stream. The default one is ordered with all the others. */
export interface Queue {
  /** The driver's handle. */
  readonly handle: number;
  record(timed: boolean): Signal;
  /** The signal is of a device of the same kind. */
  wait(signal: Signal): void;
  /** Waits for all of its work. */
  drain(): void;
  release(): void;
}

/** A launch that has passed every check. */
export interface Launch {
  readonly packed: Uint8Array;
  /** What each pointer argument points to, in the manifest's order. */
  readonly pointers: readonly { readonly argument: Argument; readonly span: Span | undefined }[];
  readonly grid: Triple;
  readonly block: Triple;
  /** Whether it runs the variant's general form. */
  readonly isGeneral: boolean;
}

/** What a specialised launcher uses: it writes the arguments into `parameters`, and then calls `submit`. */
export interface Direct {
  readonly parameters: DataView;
  /** What belongs at the variant's `fault_offset`. Adding 1 asks for a trap, for a launch that writes a lent buffer. */
  readonly record: number;
  submit(
    gx: number,
    gy: number,
    gz: number,
    bx: number,
    by: number,
    bz: number,
    stream: number,
    isGeneral: boolean,
  ): void;
}

/** One variant of a kernel, loaded on one device. */
export interface Program {
  readonly maxThreads: number;
  readonly direct?: Direct | undefined;
  /** Throws what `launch` would, on a device that has checks of its own. */
  check?(launch: Launch): void;
  /** The grid is not empty. A checked kernel has ended, or thrown its fault, on return. */
  launch(launch: Launch, queue: Queue): void;
  /** Makes those launches that can share a grid, and gives the others back. */
  launchTogether?(launches: readonly Launch[], queue: Queue): readonly Launch[];
}

export type Work =
  | { readonly program: Program; readonly launch: Launch }
  | { readonly to: Span; readonly from: Span; readonly bytes: number };

/** Each task comes after those whose positions it lists. */
export type Tasks = readonly { readonly work: Work; readonly after: readonly number[] }[];

/** A task graph in the driver's own form. */
export interface Replay {
  launch(queue: Queue): void;
  release(): void;
}

export abstract class Device implements Declared.Device {
  abstract readonly kind: Declared.Device["kind"];
  abstract readonly name: string;
  abstract readonly memory: number;
  abstract readonly capability: readonly [number, number] | undefined;
  abstract readonly faults: Faults;
  abstract get freeMemory(): number;
  abstract get powerLimit(): number | undefined;
  /** An estimate of its f32 operations a second. */
  abstract get speed(): number;

  /** Whether it is a CPU device that takes the place of a GPU, under `--device cpu`. */
  readonly standsIn: boolean = false;
  readonly pool = new Pool(this);
  /** The ticket of the latest work that was queued here, on any stream. */
  clock = 0;
  readonly defaultStream: Stream;

  constructor(
    readonly id: number,
    defaultQueue: (device: never) => Queue,
  ) {
    this.defaultStream = new Stream(this, defaultQueue(this as never));
  }

  /** What `multiprocessorCount()` gives. */
  get multiprocessors(): number {
    return STAND_IN.multiprocessors;
  }

  synchronize(): Promise<void> {
    return this.defaultStream.synchronize();
  }

  toString(): string {
    return `${this.kind}:${this.id}`;
  }

  toJSON() {
    const { kind, id, name, memory, capability } = this;
    return { kind, id, name, memory, capability };
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return this.toJSON();
  }

  /** The address of new memory that is aligned to at least 256 bytes, or 0 if there is not enough. */
  abstract reserve(bytes: number, memory: Memory, node: number | undefined): number;
  abstract release(address: number, bytes: number, memory: Memory): void;
  /** A new queue, or that of another library's handle. */
  abstract openQueue(handle?: number): Queue;
  /** Either address may be the host's. It may block if that is not pinned. */
  abstract copy(to: number, from: number, bytes: number, queue: Queue): void;
  /** Queues `count` copies of the pattern. Gives false, and does nothing, for a pattern that it cannot store directly. */
  abstract fill(to: number, pattern: Uint8Array, count: number, queue: Queue): boolean;
  /** The variant to run, among those built for this kind of device. */
  abstract choose<Built extends SignatureEntry>(kernel: string, variants: readonly Built[]): Built;
  abstract load(kernel: string, variant: Variant, build: Build): Program;

  /** Without a replay, the tasks are queued one by one. */
  compile(_tasks: Tasks): Replay | undefined {
    return undefined;
  }
}
