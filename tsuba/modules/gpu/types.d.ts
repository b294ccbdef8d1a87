import type { i64, u32 } from "../core/types.js";
import type { FixedArray, Holds, In, Indexable, Measured, Mutable, OneLess, Writable } from "./operands.js";

export type {
  bf16, bool, f16, f32, f64, i8, i16, i32, i64, isize, mutref, ref, u8, u16, u32, u64, usize,
} from "../core/types.js";
export type { FixedArray } from "./operands.js";

/** Points into the device's memory. Two of them may be the same buffer. */
export type global_ptr<T> = Writable<T> & Measured & In<"global"> & Holds<T> & Mutable;
/** Points to device memory that the kernel only reads. It may not overlap a buffer that the kernel writes. */
export type const_ptr<T> = Indexable<T> & Measured & In<"global"> & Holds<T>;
/** Points into the memory that the threads of a block share. */
export type shared_ptr<T> = Writable<T> & Measured & In<"shared"> & Holds<T> & Mutable;
/** Points into one thread's own arrays. */
export type local_ptr<T> = Writable<T> & Measured & Partial<In<"local">>;

/** A strided tensor that the kernel only reads. */
export interface const_view<T, Rank extends number> {
  readonly data: const_ptr<T>;
  readonly shape: Readonly<FixedArray<u32, Rank>>;
  /** In elements. */
  readonly strides: Readonly<FixedArray<i64, Rank>>;
  /** The element at one index for each dimension. */
  get(...indices: FixedArray<number, Rank>): T;
  /**
   * Takes one index for each dimension, and then a constant count. Loads that many elements along the last dimension in
   * one access, of up to 16 bytes. The last stride must be 1, and the last index and the other strides multiples of the
   * count.
   */
  loadVec(...indicesThenCount: number[]): T[];
  /** Takes one index for each dimension, and then a constant count or none. Points to that many elements, or one. */
  addr(...indicesThenCount: number[]): const_ptr<T>;
  /** The view of the elements whose first index is this one. Its rank is lower by one. */
  row(index: number): const_view<T, OneLess<Rank>>;
  /** The part from `start` up to `end` along a dimension, by default the first. It stops where the view does. */
  slice(start: number, end?: number, dimension?: number): const_view<T, Rank>;
  /** The same view, whose last stride must be 1. Its elements' addresses then take one multiplication fewer. */
  withUnitStride(): const_view<T, Rank>;
  /** Has the fast form take the last stride to be 1. A launch with another one runs the general form. */
  preferUnitStride(): void;
  /** The same view, whose last stride must be 1, and whose other strides must be multiples of the constant `count`. */
  withAlignedRows(count: number): const_view<T, Rank>;
}

/** A strided tensor. */
export interface view<T, Rank extends number> extends const_view<T, Rank> {
  readonly data: global_ptr<T>;
  /** Stores the last argument at one index for each dimension. */
  set(...indicesThenValue: (number | T)[]): void;
  /** Takes one index for each dimension, and then an array. Stores that in one access, under the rules of `loadVec`. */
  storeVec(...indicesThenValues: [...number[], readonly (number | T)[]]): void;
  addr(...indicesThenCount: number[]): global_ptr<T>;
  row(index: number): view<T, OneLess<Rank>>;
  slice(start: number, end?: number, dimension?: number): view<T, Rank>;
  withUnitStride(): view<T, Rank>;
  withAlignedRows(count: number): view<T, Rank>;
}
