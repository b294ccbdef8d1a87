/** A place where buffers live and kernels run. `String(device)` is its name in options, such as `cuda:0`. */
export interface Device {
  readonly kind: "cuda" | "webgpu" | "cpu";
  readonly id: number;
  /** The product's name. */
  readonly name: string;
  /** Its size in bytes. On WebGPU, that of the largest buffer. */
  readonly memory: number;
  /** The bytes that can still be allocated. */
  readonly freeMemory: number;
  /** A GPU's compute capability, such as `[9, 0]`. */
  readonly capability: readonly [major: number, minor: number] | undefined;
  /** In watts, where the system says. */
  readonly powerLimit: number | undefined;
  /** Resolves when all the work queued so far has finished, on every stream. */
  synchronize(): Promise<void>;
}

/** A device or its name. Wherever this is taken, so is an id among the devices of the default one's kind. */
export type DeviceChoice = Device | "cuda" | "webgpu" | "cpu" | `cuda:${number}` | `cpu:${number}`;

/** A queue of work that runs in order, beside other streams. Work that names no stream is ordered with all of them. */
export interface Stream {
  readonly device: Device;
  /** Whether all of its work has finished. */
  readonly done: boolean;
  /** Resolves when the work queued so far has finished. */
  synchronize(): Promise<void>;
  /** An event after the work queued so far. */
  record(): Event;
  /** Holds later work back until the event, which may be another device's. */
  wait(event: Event): void;
}

/** A point in a stream's work. */
export interface Event {
  readonly device: Device;
  readonly done: boolean;
  /** Resolves when the work before it has finished. */
  synchronize(): Promise<void>;
  /** The device's time between the two events, once both have happened. */
  secondsSince(start: Event): Promise<number>;
}

export interface OnStream {
  readonly stream?: Stream | undefined;
}

export interface DeviceSelection {
  /** The kinds that may be chosen: `cuda` (or `gpu`), `webgpu` and `cpu`. By default, that of the default device. */
  readonly kinds?: readonly ("cuda" | "gpu" | "cpu" | "webgpu" | "tpu" | "fpga" | "dsp")[] | undefined;
  /** The fastest, which is the default; the one with the most free memory; or the one with the lowest power limit. */
  readonly policy?: "speed" | "memory" | "power" | undefined;
}

/** Every device that is present. */
export declare function devices(): Device[];

/** Chooses a device, and makes it the default. */
export declare function selectDevice(selection?: DeviceSelection): Device;

/** Sets how many threads run the CPU device's blocks, and the cores that they are bound to, in turn. */
export declare function configureCpu(settings: {
  readonly threads?: number | undefined;
  readonly cores?: readonly number[] | undefined;
}): void;

export declare function createStream(device?: number | DeviceChoice): Stream;
