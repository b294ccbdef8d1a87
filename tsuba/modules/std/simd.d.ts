// Vectors for the host's processor. A function that uses them is in the kernel language, and runs as native code.

import type { f32, f64, i8, i16, i32, i64, u8, u16, u32, u64 } from "../core/types.js";

/** The result of a comparison: true or false for each of `N` lanes. */
export interface Mask<N extends number> {
  readonly __mask?: N;
  /** Each lane of `then` where this is true, and of `otherwise` elsewhere. One of the two may be a number. */
  select<V extends Vector<number, N> | Mask<N>>(then: V | number, otherwise: V | number): V;
  and(other: Mask<N>): Mask<N>;
  or(other: Mask<N>): Mask<N>;
  xor(other: Mask<N>): Mask<N>;
  not(): Mask<N>;
  any(): boolean;
  all(): boolean;
  /** How many lanes are true. */
  count(): i32;
  /** The first true lane, or -1. */
  first(): i32;
  /** Bit `i` is lane `i`. It is a u64 for 64 lanes. */
  toBits(): u32;
  lane(index: number): boolean;
}

/** `N` lanes of `T`. A vector never changes. A number in place of one stands for that number in every lane. */
export interface Vector<T extends number, N extends number, Storage = unknown> {
  readonly __lanes?: N;
  readonly __storage?: Storage;
  add(other: this | number): this;
  sub(other: this | number): this;
  mul(other: this | number): this;
  neg(): this;
  abs(): this;
  /** As `Math.min`: NaN is passed on, and -0 is below 0. */
  min(other: this | number): this;
  /** As `Math.max`. */
  max(other: this | number): this;
  /** `max(low).min(high)`. */
  clamp(low: this | number, high: this | number): this;
  eq(other: this | number): Mask<N>;
  ne(other: this | number): Mask<N>;
  lt(other: this | number): Mask<N>;
  le(other: this | number): Mask<N>;
  gt(other: this | number): Mask<N>;
  ge(other: this | number): Mask<N>;
  /** Adds the upper half of the lanes to the lower half, until one is left. Lanes of 8 or 16 bits add as i32. */
  reduceSum(): T;
  /** In the order and the type of `reduceSum`. */
  reduceProduct(): T;
  reduceMin(): T;
  reduceMax(): T;
  lane(index: number): T;
  /** A copy with one lane replaced. */
  withLane(index: number, value: number): this;
  toArray(): T[];
  /** The lanes that the constant `picks` name. Those from `N` on are lanes of `other`. */
  shuffle(picks: readonly number[], other?: this): this;
  /** Writes every lane, from `index` (or 0) on. It is an error unless all fit. */
  store(array: Storage | T[], index?: number): void;
  /** Writes the lanes that come before the array's end. */
  storePartial(array: Storage | T[], index: number): void;
}

export interface FloatVector<T extends number, N extends number, Storage = unknown> extends Vector<T, N, Storage> {
  div(other: this | number): this;
  /** `this * factor + addend`, rounded once. `mul` and then `add` round twice. */
  fma(factor: this | number, addend: this | number): this;
  sqrt(): this;
  floor(): this;
  ceil(): this;
  trunc(): this;
}

/** Its arithmetic wraps at the lane's width. */
export interface IntegerVector<T extends number, N extends number, Storage = unknown> extends Vector<T, N, Storage> {
  and(other: this | number): this;
  or(other: this | number): this;
  xor(other: this | number): this;
  not(): this;
  /** The count is masked to the lane's width. */
  shl(count: this | number): this;
  /** It keeps the sign of a signed type. */
  shr(count: this | number): this;
  reduceAnd(): T;
  reduceOr(): T;
  reduceXor(): T;
}

/** What makes the vectors of one type. */
export interface VectorType<V, N extends number, Storage> {
  readonly lanes: N;
  /** One number in every lane. */
  splat(value: number): V;
  /** One number for each lane. */
  of(...lanes: number[]): V;
  /** 0, 1, 2 and so on. */
  indices(): V;
  /** Reads every lane, from `index` (or 0) on, which needs no alignment. It is an error unless all are there. */
  fromSlice(array: Storage | readonly number[], index?: number): V;
  /** Lanes past the array's end are those of `fill`. */
  fromSliceOr(array: Storage | readonly number[], index: number, fill: V | number): V;
  /** The elements at these indices. */
  gather(array: Storage | readonly number[], indices: IntegerVector<number, N>): V;
  /** Converts each lane, as `as` does. */
  from(vector: Vector<number, N>): V;
  /** The bits of a vector of the same size. */
  fromBits(vector: Vector<number, number> | Mask<number>): V;
}

export type f32x4 = FloatVector<f32, 4, Float32Array>;
export declare const f32x4: VectorType<f32x4, 4, Float32Array>;
export type f32x8 = FloatVector<f32, 8, Float32Array>;
export declare const f32x8: VectorType<f32x8, 8, Float32Array>;
export type f32x16 = FloatVector<f32, 16, Float32Array>;
export declare const f32x16: VectorType<f32x16, 16, Float32Array>;

export type f64x2 = FloatVector<f64, 2, Float64Array>;
export declare const f64x2: VectorType<f64x2, 2, Float64Array>;
export type f64x4 = FloatVector<f64, 4, Float64Array>;
export declare const f64x4: VectorType<f64x4, 4, Float64Array>;
export type f64x8 = FloatVector<f64, 8, Float64Array>;
export declare const f64x8: VectorType<f64x8, 8, Float64Array>;

export type i8x16 = IntegerVector<i8, 16, Int8Array>;
export declare const i8x16: VectorType<i8x16, 16, Int8Array>;
export type i8x32 = IntegerVector<i8, 32, Int8Array>;
export declare const i8x32: VectorType<i8x32, 32, Int8Array>;
export type i8x64 = IntegerVector<i8, 64, Int8Array>;
export declare const i8x64: VectorType<i8x64, 64, Int8Array>;

export type u8x16 = IntegerVector<u8, 16, Uint8Array>;
export declare const u8x16: VectorType<u8x16, 16, Uint8Array>;
export type u8x32 = IntegerVector<u8, 32, Uint8Array>;
export declare const u8x32: VectorType<u8x32, 32, Uint8Array>;
export type u8x64 = IntegerVector<u8, 64, Uint8Array>;
export declare const u8x64: VectorType<u8x64, 64, Uint8Array>;

export type i16x8 = IntegerVector<i16, 8, Int16Array>;
export declare const i16x8: VectorType<i16x8, 8, Int16Array>;
export type i16x16 = IntegerVector<i16, 16, Int16Array>;
export declare const i16x16: VectorType<i16x16, 16, Int16Array>;
export type i16x32 = IntegerVector<i16, 32, Int16Array>;
export declare const i16x32: VectorType<i16x32, 32, Int16Array>;

export type u16x8 = IntegerVector<u16, 8, Uint16Array>;
export declare const u16x8: VectorType<u16x8, 8, Uint16Array>;
export type u16x16 = IntegerVector<u16, 16, Uint16Array>;
export declare const u16x16: VectorType<u16x16, 16, Uint16Array>;
export type u16x32 = IntegerVector<u16, 32, Uint16Array>;
export declare const u16x32: VectorType<u16x32, 32, Uint16Array>;

export type i32x4 = IntegerVector<i32, 4, Int32Array>;
export declare const i32x4: VectorType<i32x4, 4, Int32Array>;
export type i32x8 = IntegerVector<i32, 8, Int32Array>;
export declare const i32x8: VectorType<i32x8, 8, Int32Array>;
export type i32x16 = IntegerVector<i32, 16, Int32Array>;
export declare const i32x16: VectorType<i32x16, 16, Int32Array>;

export type u32x4 = IntegerVector<u32, 4, Uint32Array>;
export declare const u32x4: VectorType<u32x4, 4, Uint32Array>;
export type u32x8 = IntegerVector<u32, 8, Uint32Array>;
export declare const u32x8: VectorType<u32x8, 8, Uint32Array>;
export type u32x16 = IntegerVector<u32, 16, Uint32Array>;
export declare const u32x16: VectorType<u32x16, 16, Uint32Array>;

export type i64x2 = IntegerVector<i64, 2, BigInt64Array>;
export declare const i64x2: VectorType<i64x2, 2, BigInt64Array>;
export type i64x4 = IntegerVector<i64, 4, BigInt64Array>;
export declare const i64x4: VectorType<i64x4, 4, BigInt64Array>;
export type i64x8 = IntegerVector<i64, 8, BigInt64Array>;
export declare const i64x8: VectorType<i64x8, 8, BigInt64Array>;

export type u64x2 = IntegerVector<u64, 2, BigUint64Array>;
export declare const u64x2: VectorType<u64x2, 2, BigUint64Array>;
export type u64x4 = IntegerVector<u64, 4, BigUint64Array>;
export declare const u64x4: VectorType<u64x4, 4, BigUint64Array>;
export type u64x8 = IntegerVector<u64, 8, BigUint64Array>;
export declare const u64x8: VectorType<u64x8, 8, BigUint64Array>;

export type mask8x16 = Mask<16>;
export type mask8x32 = Mask<32>;
export type mask8x64 = Mask<64>;
export type mask16x8 = Mask<8>;
export type mask16x16 = Mask<16>;
export type mask16x32 = Mask<32>;
export type mask32x4 = Mask<4>;
export type mask32x8 = Mask<8>;
export type mask32x16 = Mask<16>;
export type mask64x2 = Mask<2>;
export type mask64x4 = Mask<4>;
export type mask64x8 = Mask<8>;
