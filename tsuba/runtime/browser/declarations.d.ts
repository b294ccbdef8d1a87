/// <reference lib="es2020" />
/// <reference lib="esnext.disposable" />

/** Each scalar's name, and the array in which a buffer of them comes to the host. */
export interface HostArrays {
  bool: boolean[];
  i8: Int8Array<ArrayBuffer>;
  u8: Uint8Array<ArrayBuffer>;
  i16: Int16Array<ArrayBuffer>;
  u16: Uint16Array<ArrayBuffer>;
  i32: Int32Array<ArrayBuffer>;
  u32: Uint32Array<ArrayBuffer>;
  i64: BigInt64Array<ArrayBuffer>;
  u64: BigUint64Array<ArrayBuffer>;
  f16: Float32Array<ArrayBuffer>;
  bf16: Float32Array<ArrayBuffer>;
  f32: Float32Array<ArrayBuffer>;
}

/** One of WebGPU's own types, if the project declares them, as `@webgpu/types` does. */
type Native<Name extends string, Otherwise = unknown> =
  typeof globalThis extends Record<Name, { prototype: infer Declared }> ? Declared : Otherwise;

export type ScalarName = keyof HostArrays;

/** The type of elements that are records or arrays, from `kernel.typeOf`. `T` is one of them on the host. */
export interface Layout<T> {
  readonly kind: "record" | "array";
  readonly __element?: T;
}

export type ElementType = ScalarName | Layout<unknown>;
export type Value<E> = E extends Layout<infer T> ? T : E extends "bool" ? boolean : number | bigint;
export type HostArray<E> = E extends Layout<infer T> ? T[] : E extends ScalarName ? HostArrays[E] : never;
export type HostData<E> = ArrayBufferView | ArrayBuffer | readonly Value<E>[];

/** An array on the device. It is freed by `free`, `using` or the end of its region; else with the garbage. */
export interface DeviceBuffer<E extends ElementType = ElementType, Host = HostArray<E>> extends Disposable {
  readonly __type?: E;
  readonly type: E;
  readonly length: number;
  readonly shape: readonly number[];
  readonly byteOffset: number;
  readonly byteLength: number;
  readonly freed: boolean;
  /** The `GPUBuffer`, which a render pass can take for storage, vertices or indices. */
  readonly native: Native<"GPUBuffer">;
  /** A copy after the work queued so far, as rows of rows for several dimensions. It throws as `synchronize` does. */
  toHost(): Promise<Host>;
  /** Overwrites it with as many elements. */
  copyFrom(source: HostData<E> | DeviceBuffer<E, unknown>): this;
  fill(value: Value<E>): this;
  /** The same memory, from `start` up to `end`. */
  subarray(start?: number, end?: number): DeviceBuffer<E>;
  /** The same memory with another shape, for a view. */
  reshape(shape: readonly number[]): DeviceBuffer<E, unknown>;
  /** Queued work on it still finishes. */
  free(): void;
}

/** A texture that kernels write, as an array with a row for each of its rows. */
export interface Pixels<E extends ElementType> {
  readonly __type?: E;
  readonly length: number;
  readonly shape: readonly number[];
  readonly native: Native<"GPUTexture">;
}

/** A part of a buffer, for a view. `strides` and `offset` count elements. */
export interface Strided<E extends ElementType> {
  readonly data: DeviceBuffer<E, unknown>;
  readonly shape: readonly number[];
  readonly strides?: readonly number[];
  readonly offset?: number;
}

type ScalarOf<A> = A extends Uint8ClampedArray
  ? "u8"
  : {
      [Name in Exclude<ScalarName, "f16" | "bf16" | "bool">]: A extends Pick<
        HostArrays[Name],
        typeof Symbol.toStringTag
      >
        ? Name
        : never;
    }[Exclude<ScalarName, "f16" | "bf16" | "bool">];

export interface Gpu {
  readonly name: string;
  readonly native: Native<"GPUDevice">;
  alloc<const E extends ElementType>(length: number, type: E): DeviceBuffer<E>;
  alloc<const E extends ElementType>(shape: readonly number[], type: E): DeviceBuffer<E, unknown>;
  /** A buffer with a copy of the data. */
  toGpu<A extends ArrayBufferView>(data: A): DeviceBuffer<ScalarOf<A>>;
  toGpu<const E extends ElementType>(data: HostData<E>, type: E): DeviceBuffer<E>;
  /** Your own storage texture, for a pointer or a view to which the kernel only stores whole texels. */
  wrap<const E extends ElementType>(texture: { readonly format: string }, type: E): Pixels<E>;
  /** Your own buffer, which stays yours to destroy. By default it has as many elements as fit. */
  wrap<const E extends ElementType>(buffer: Native<"GPUBuffer", object>, type: E, length?: number): DeviceBuffer<E>;
  wrap<const E extends ElementType>(
    buffer: Native<"GPUBuffer", object>,
    type: E,
    shape: readonly number[],
  ): DeviceBuffer<E, unknown>;
  /** Submits all the launches and copies of `body` at once. With `encoder`, it records them there for you to submit. */
  batch<T>(body: () => T, options?: { readonly encoder?: Native<"GPUCommandEncoder", object> }): T;
  /** Waits for all the work, and throws the first fault of a kernel, or failure of WebGPU, since the last wait. */
  synchronize(): Promise<void>;
  /** Frees the buffers that are made in the callback, once it ends. After an `await`, those made by its `gpu`. */
  region<T>(body: (gpu: Gpu) => T): T;
}

export type Dimensions = number | readonly [number, number?, number?];

export interface LaunchConfig {
  /** It may be left out if the spec has one. */
  readonly grid?: Dimensions;
  readonly block?: Dimensions;
}

export interface WithTypes<Elements> {
  /** The type of a pointer's or view's elements, for `alloc` and `toGpu`. A field is `outer.inner`. */
  typeOf<Name extends keyof Elements>(parameter: Name): Elements[Name];
}

export interface Kernel<Arguments extends unknown[], Elements> extends WithTypes<Elements> {
  readonly name: string;
  readonly block: readonly [number, number, number] | undefined;
  readonly specialize: Readonly<Record<string, unknown>>;
  /** Checks the arguments, and queues the kernel. */
  launch(config: LaunchConfig, ...args: Arguments): void;
  /** For a spec with `lists`: runs the kernel for each item of the arguments that are lists. */
  launchEach(config: LaunchConfig, ...args: { [At in keyof Arguments]: Arguments[At] | readonly Arguments[At][] }): void;
}

export interface Routine<Arguments extends unknown[], Inputs extends unknown[], Result> {
  /** Checks the arguments and every launch, and then queues the kernels. */
  launch(config: { readonly [option: string]: never }, ...args: Arguments): void;
  /** Takes the arguments but for the results, which it allocates and gives: one, or an array of several. */
  (...inputs: Inputs): Result;
}

/** Routines under one name. Each call goes to the first that takes its number and types of arguments. */
export type Overloads<Routines> = Routines extends readonly [infer First, ...infer Rest]
  ? First & Overloads<Rest>
  : unknown;

export declare class TsubaError extends Error {
  readonly code: string;
}

export interface GpuOptions {
  /** A `GPUDevice` of your own. Otherwise one is requested, with the adapter's greatest limits. */
  readonly device?: Native<"GPUDevice", object>;
  readonly powerPreference?: "low-power" | "high-performance";
}

export declare function requestGpu(options?: GpuOptions): Promise<Gpu>;
