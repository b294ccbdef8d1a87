import type { BufferOf, DeviceMemory, Gpu, HostData, Typed } from "./buffers.js";
import type { DeviceChoice, OnStream } from "./devices.js";
import type { Holds, In, Indexable, Mutable } from "./operands.js";

type Source<T> = (Indexable<T> & In<"global"> & Holds<T>) | BufferOf<T, number> | DeviceMemory;
type Target<T> = (Indexable<T> & In<"global"> & Holds<T> & Mutable) | BufferOf<T, number> | DeviceMemory;
type Later<T> = [T][T extends unknown ? 0 : never];

/** A buffer of `length` elements on a device. It is not zeroed. */
export declare function deviceMalloc<T>(length: number, device?: undefined | Typed<T>, options?: Typed<T>): Gpu<0, T>;
export declare function deviceMalloc<T, const Id extends number = any>(
  length: number,
  device: Id | DeviceChoice | undefined,
  options?: Typed<T>,
): Gpu<Id, T>;

/** Gives a buffer back. The memory is used again only when its queued work has finished, and the call does not wait. */
export declare function deviceFree(buffer: In<"global"> | BufferOf<unknown, number>): void;

/** Copies from the host to a buffer of the same type and length, after all the work queued on its device. */
export declare function memcpyHtoD<T>(to: Target<T>, from: Later<HostData<T>>): void;
/** Copies from a buffer to a host array of the same type and length, after all the work queued on its device. */
export declare function memcpyDtoH<T>(to: Later<HostData<T>>, from: Source<T>): void;
/** Copies between buffers of one type and length, on one device or two, in order with the work on both. */
export declare function memcpyDtoD<T>(to: Target<T>, from: Source<T>): void;

/** Queues the copy on a stream. A pinned source is read when its turn comes, and any other at once. */
export declare function memcpyHtoDAsync<T>(to: Target<T>, from: Later<HostData<T>>, options?: OnStream): Promise<void>;
/** Queues the copy on a stream. `to` holds the result when the promise resolves. */
export declare function memcpyDtoHAsync<T>(to: Later<HostData<T>>, from: Source<T>, options?: OnStream): Promise<void>;
/** Queues the copy on a stream of either device. */
export declare function memcpyDtoDAsync<T>(to: Target<T>, from: Source<T>, options?: OnStream): Promise<void>;
