/// <reference lib="es2020" />
/// <reference lib="esnext.disposable" />

import type { bool, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64 } from "../core/types.js";
import type { Device, DeviceChoice, OnStream } from "./devices.js";
import type { Holds, Writable } from "./operands.js";
import type { global_ptr } from "./types.js";

export type ScalarName =
  | "bool"
  | "i8"
  | "u8"
  | "i16"
  | "u16"
  | "i32"
  | "u32"
  | "i64"
  | "u64"
  | "isize"
  | "usize"
  | "f8e4m3"
  | "f8e5m2"
  | "f16"
  | "bf16"
  | "f32"
  | "f64";

/** A type as a value, in the manifest's format. */
export type Layout =
  | ScalarName
  | { readonly kind: "array"; readonly length: number; readonly element: Layout }
  | {
      readonly kind: "record";
      readonly name: string;
      readonly size: number;
      readonly fields: readonly { readonly name: string; readonly offset: number; readonly layout: Layout }[];
    };

export interface Typed<T = unknown> {
  /** The compiler fills this in from the type argument. Generic code gives it, as in `{ type: other.type }`. */
  readonly type?: LayoutOf<T> | undefined;
}

/** `__element` is for tsc alone: it is never set. */
export type LayoutOf<T> = Layout & { readonly __element?: T };

/** What the generated module's kernels and routines also have. */
export interface WithTypes<Elements> {
  /** The type of a pointer's or view's elements, for the option `type`. A field is `outer.inner`. */
  typeOf<Name extends keyof Elements>(parameter: Name): LayoutOf<Elements[Name]>;
}

interface ArraysByBrand {
  __i8: Int8Array;
  __u8: Uint8Array;
  __i16: Int16Array;
  __u16: Uint16Array;
  __i32: Int32Array;
  __u32: Uint32Array;
  __i64: BigInt64Array;
  __u64: BigUint64Array;
  __f64: Float64Array;
  __f32: Float32Array;
  __f16: Float32Array;
  __bf16: Float32Array;
  __f8e4m3: Float32Array;
  __f8e5m2: Float32Array;
}

interface BitsByBrand {
  __f16: Uint16Array;
  __bf16: Uint16Array;
  __f8e4m3: Uint8Array;
  __f8e5m2: Uint8Array;
}

type ByBrand<T, Table, Otherwise> = [keyof T & keyof Table] extends [never] ? Otherwise : Table[keyof T & keyof Table];

/** What elements come back as: a typed array for numbers, a `Float32Array` for narrow floats, and else an array. */
export type HostArray<T> = ByBrand<T, ArraysByBrand, T[]>;

/** What a copy takes on the host. Narrow floats may be given as their bits, and anything as untyped bytes. */
export type HostData<T> =
  | HostArray<T>
  | ByBrand<T, BitsByBrand, never>
  | readonly T[]
  | (unknown extends T ? ArrayBufferView : never)
  | ArrayBuffer
  | DataView
  | Host<number, T, number>;

/** The scalar that a host array holds. */
export type ElementOf<Data> = Data extends Float32Array
  ? f32
  : Data extends Float64Array
    ? f64
    : Data extends Int8Array
      ? i8
      : Data extends Uint8Array | Uint8ClampedArray
        ? u8
        : Data extends Int16Array
          ? i16
          : Data extends Uint16Array
            ? u16
            : Data extends Int32Array
              ? i32
              : Data extends Uint32Array
                ? u32
                : Data extends BigInt64Array
                  ? i64
                  : Data extends BigUint64Array
                    ? u64
                    : bool;

/** What every buffer has. It is pooled, and not zeroed. */
export interface BufferOf<T, Rank extends number = 1> extends Disposable {
  /** The number of elements. */
  readonly length: number;
  readonly byteLength: number;
  readonly shape: readonly number[];
  readonly type: Layout;
  readonly device: Device;
  readonly memory: "device" | "pinned" | "unified";
  readonly freed: boolean;
  /** The same as `deviceFree`: once, and not for a `subarray`. */
  free(): void;
  /** Queues a store of `value` to the elements from `start` up to `end`. */
  fill(
    value: T | (HostArray<T> extends BigInt64Array | BigUint64Array ? bigint : never),
    start?: number,
    end?: number,
  ): this;
  /** A flat copy of the elements, after all the work queued on the device. */
  toHost(): HostArray<T>;
  /** A flat copy of the elements as they are at this point of the stream. */
  toHostAsync(options?: OnStream): Promise<HostArray<T>>;
  /** A new buffer on that device, with a copy of the elements. */
  toGpu(): Gpu<0, T, Rank>;
  toGpu<const Id extends number = any>(device: Id | DeviceChoice): Gpu<Id, T, Rank>;
  toGpuAsync(device?: undefined, options?: OnStream): Promise<Gpu<0, T, Rank>>;
  toGpuAsync<const Id extends number = any>(device: Id | DeviceChoice, options?: OnStream): Promise<Gpu<Id, T, Rank>>;
  /** For tsc alone: it is never set. */
  readonly __elements?: [T, Rank];
}

/** A `global_ptr<T>` that is known to be on the device `Id`. */
export type Gpu<Id extends number, T, Rank extends number = 1> = global_ptr<T> &
  BufferOf<T, Rank> & {
    /** The elements from `start` up to `end`, in the same memory. It lives as long as this buffer. */
    subarray(start?: number, end?: number): Gpu<Id, T>;
    /** The same buffer with another shape, for a `view` parameter and for `gather`. */
    reshape<Shape extends number[]>(...shape: Shape): Gpu<Id, T, Shape["length"]>;
    readonly __device?: Id;
  };

/** Memory that the host can read. Each access first waits for the queued work that uses the buffer. */
export interface HostVisible<T> extends Writable<T>, Iterable<T> {
  /** A typed array over the memory itself, which a free empties. It has the bits of narrow floats, and records' bytes. */
  readonly array: ByBrand<T, BitsByBrand, ByBrand<T, ArraysByBrand, Uint8Array>>;
  /** Copies `data` in, from the element `offset` on. */
  set(data: HostData<T>, offset?: number): void;
}

/** Pinned memory on the NUMA node `Node`. Devices copy to and from it at full speed, while the host goes on. */
export interface Host<Node extends number, T, Rank extends number = 1>
  extends BufferOf<T, Rank>, HostVisible<T>, Holds<T> {
  subarray(start?: number, end?: number): Host<Node, T>;
  reshape<Shape extends number[]>(...shape: Shape): Host<Node, T, Shape["length"]>;
  readonly __node?: Node;
}

/** Memory that moves to whichever of the host and the devices touches it. */
export type Unified<T, Rank extends number = 1> = global_ptr<T> &
  BufferOf<T, Rank> &
  HostVisible<T> & {
    subarray(start?: number, end?: number): Unified<T>;
    reshape<Shape extends number[]>(...shape: Shape): Unified<T, Shape["length"]>;
  };

/** `Symbol.for("tsuba.deviceMemory")`. */
export declare const deviceMemory: unique symbol;

/** Another library's array. With this method it is accepted for a pointer or a view, by copies and by `gather`. */
export interface DeviceMemory {
  [deviceMemory](): {
    readonly address: number | bigint;
    /** Such as `cuda:0`, or `cpu:1` for a logical device. */
    readonly device: string;
    readonly type: Layout;
    readonly shape: readonly number[];
    /** In elements. Dense by default. */
    readonly strides?: readonly number[] | undefined;
    readonly readonly?: boolean | undefined;
    /** Called before a launch or a copy writes it. */
    readonly onWrite?: (() => void) | undefined;
    /** The handle of the CUDA stream on which the library uses it, if that is not the default stream. */
    readonly stream?: number | bigint | undefined;
  };
}
