import type { f32, f64, i32, i64, mutref, ref, u8, u32 } from "@tsuba/core/types.js";
import { assert, localArray, unroll } from "@tsuba/gpu/lang.js";
import * as simd from "@tsuba/std/simd.js";
import { f32x4, f32x8, f32x8 as wide, f64x4, i32x8, i64x2, type mask32x8, u8x32 } from "@tsuba/std/simd.js";

export function dot(a: ref<Float32Array>, b: ref<Float32Array>): f32 {
  let acc = f32x8.splat(0 as f32);
  for (let i = 0; i < a.length; i += 8) {
    acc = acc.add(f32x8.fromSlice(a, i).mul(f32x8.fromSlice(b, i)));
  }
  return acc.reduceSum();
}

export const axpy = (k: f32, x: ref<Float32Array>, y: mutref<Float32Array>): void => {
  for (let i = 0; i < y.length; i += wide.lanes) {
    wide.fromSliceOr(x, i, 0).fma(k, wide.fromSliceOr(y, i, 0)).storePartial(y, i);
  }
};

const HALF = f32x8.splat(0.5);
const WEIGHTS = [1, 2, 3, 4, 5, 6, 7, 8, 9];
const load = (a: Float32Array, i: number) => f32x8.fromSlice(a, i);
const isPositive = (v: f32x8): mask32x8 => v.gt(0);

export function halved(a: Float32Array, start: i32 = 0): f32 {
  return load(a, start).mul(HALF).reduceSum();
}

export const weighted = (from: i32): f32 => f32x8.fromSlice(WEIGHTS, from).reduceSum();

export function positives(a: Float32Array) {
  const mask = isPositive(load(a, 0));
  return { count: mask.count(), bits: mask.toBits(), ends: [mask.lane(0), mask.lane(7)] };
}

export function total(a: Float64Array): f64 {
  const sums = unroll(4).map(() => f64x4.splat(0));
  let i = 0;
  for (; i <= a.length - 16; i += 16) {
    for (const k of unroll(4)) sums[k] = sums[k].add(f64x4.fromSlice(a, i + 4 * k));
  }
  let sum = sums.reduce((left, right) => left.add(right)).reduceSum();
  for (const each of a.subarray(i)) sum += each;
  return sum;
}

export function find(text: Uint8Array, byte: u8): i32 {
  for (let i = 0; i < text.length; i += 32) {
    const hits = u8x32.fromSliceOr(text, i, u8x32.splat(byte).not()).eq(byte);
    if (hits.any()) return i + hits.first();
  }
  return -1;
}

export function chosen({ a, b }: { a: Float32Array; b: Float32Array }, second: boolean, skip: i32): f32 {
  let rest = second ? b : a;
  rest = rest.subarray(skip);
  return simd.f32x4.fromSlice(rest).reduceMax();
}

export function throughLocals(a: Float32Array, row: i32, at: i32): f32 {
  const rows = localArray<f32x4>(2);
  const flat = new Float32Array(6);
  rows[row] = f32x4.fromSlice(a);
  rows[1].store(flat, at);
  return flat[5];
}

export const picked = (a: Int32Array, step: i32): i32[] => i32x8.gather(a, i32x8.indices().mul(step)).toArray();
export const laneOf = (lane: u32): i32 => i32x8.indices().lane(lane);
export const doubled = (n: i64): i64 => i64x2.splat(n).reduceSum();
export const tools = { scaled: (k: number): f64 => f64x4.splat(k).reduceSum() };

export function quotient(n: i32, by: i32): i32 {
  assert(n >= 0, "n is a count");
  return Math.trunc(i32x8.splat(n).reduceSum() / by);
}

export function poke(a: Float32Array, at: i64): void {
  a[at] = f32x4.splat(1).reduceSum();
}
