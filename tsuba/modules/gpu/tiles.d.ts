// The types of `@tsuba/gpu/tensorcore.js`, and its one function for the host.

import type { bf16, f16, f32, Float } from "../core/types.js";
import type { Strided } from "./kernel.js";
import type { const_view, shared_ptr, view } from "./types.js";

/** An 8-bit float up to 448, with no infinity, for storage. A conversion to it saturates. */
export type f8e4m3 = Float & { readonly __f8e4m3?: never };
/** An 8-bit float up to 57,344, for storage. A conversion to it saturates. */
export type f8e5m2 = Float & { readonly __f8e5m2?: never };

/** One 32-bit register of `T`s. It is no number: `unpack` gives those. */
export interface Packed<T> {
  readonly __packed: T;
}
export type f16x2 = Packed<f16>;
export type bf16x2 = Packed<bf16>;
/** An f32 of which the tensor cores read the first 19 bits. */
export type tf32 = Packed<f32>;

/** A matrix in shared memory. Its sizes are compile-time constants. */
export interface Tile<T> {
  readonly data: shared_ptr<T>;
  readonly rows: number;
  readonly columns: number;
  /** What a copy of it brings to an mbarrier. */
  readonly bytes: number;
  /** The bytes of a row that lie together, or 0 if all do. */
  readonly swizzle: number;
}

export interface Mbarrier {
  readonly __mbarrier: true;
}

/** Things in shared memory, of which any integer picks one. */
export interface Several<T> extends Iterable<T> {
  readonly [index: number]: T;
  readonly length: number;
}

/** A view that the copy engine reaches. The launch takes a tensor for it, and makes the hardware's maps. */
export type tensor_map<T, Rank extends number> = view<T, Rank>;
/** A tensor map that the kernel only reads. */
export type const_tensor_map<T, Rank extends number> = const_view<T, Rank>;

/** On the host: a part of a buffer, as the argument for a tensor map. Strides are in elements, and dense by default. */
export declare function tensorMap<Buffer>(data: Buffer, layout: Omit<Strided<Buffer>, "data">): Strided<Buffer>;

export interface TileOptions {
  /** By default the greatest that divides a row's bytes. */
  readonly swizzle?: 0 | 32 | 64 | 128;
}

export interface MatrixOptions {
  /** Transposes each matrix of 8 by 8 halves. */
  readonly transposed?: boolean;
}

export interface ProductOptions {
  /** If false, the product replaces the sums. */
  readonly accumulate?: boolean;
}

export interface Eviction {
  /** When L2 should drop the data. `cpAsync` ignores it, as the assembler can miscompile such a copy. */
  readonly evict?: "first" | "last";
}

export interface CopyOptions extends Eviction {
  /** How many elements to read. With 0, the source may point anywhere. */
  readonly valid?: number;
}

export interface TmaOptions extends Eviction {
  /** The dimension along which the tile's rows run: by default the last but one. */
  readonly rowAxis?: number;
}

export interface TmaLoadOptions extends TmaOptions {
  /** One bit for each block of the cluster whose tile and barrier receive the copy. */
  readonly multicast?: number;
}

export interface TmaStoreOptions extends TmaOptions {
  /** Adds the tile's f32 to the tensor's. Any number of blocks may add to one element at a time. */
  readonly add?: boolean;
}

export interface StoreWaitOptions {
  readonly written?: boolean;
}

export interface ArriveOptions {
  readonly bytes?: number;
  /** A rank in the cluster. */
  readonly block?: number;
}

export type LoadHint = "streaming" | "l2" | "last-use";
export type StoreHint = "streaming" | "l2" | "write-through";

export interface IntrinsicSpec {
  /** `%0` and on are the results, then the operands. */
  readonly ptx: string;
  /** What it needs, such as 80 or "90a". */
  readonly sm?: number | string;
}
