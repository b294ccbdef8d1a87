import type { f32 } from "@tsuba/core/types.js";
import { staticAssert } from "@tsuba/gpu/lang.js";

export type Vec2 = [f32, f32];
export type Vec3 = [f32, f32, f32];
export type Vec4 = [f32, f32, f32, f32];
export type Vec = Readonly<Vec2> | Readonly<Vec3> | Readonly<Vec4>;

/** A new vector as wide as `V`. */
export type Like<V extends { length: number }> = { 2: Vec2; 3: Vec3; 4: Vec4 }[V["length"] & (2 | 3 | 4)];

export const vec2 = (x: f32, y: f32): Vec2 => [x, y];
export const vec3 = (x: f32, y: f32, z: f32): Vec3 => [x, y, z];
export const vec4 = (x: f32, y: f32, z: f32, w: f32): Vec4 => [x, y, z, w];

export function needSameWidth(a: readonly unknown[], b: readonly unknown[]): void {
  staticAssert(a.length === b.length, "these vectors or matrices differ in width");
}

function zip<V extends Vec>(a: V, b: readonly f32[], combine: (x: f32, y: f32) => f32): Like<V> {
  needSameWidth(a, b);
  return a.map((x: f32, i) => combine(x, b[i] as f32)) as Like<V>;
}

export const add = <V extends Vec>(a: V, b: Readonly<Like<V>>): Like<V> => zip(a, b, (x, y) => x + y);

export const subtract = <V extends Vec>(a: V, b: Readonly<Like<V>>): Like<V> => zip(a, b, (x, y) => x - y);

/** Element by element. */
export const multiply = <V extends Vec>(a: V, b: Readonly<Like<V>>): Like<V> => zip(a, b, (x, y) => x * y);

export const scale = <V extends Vec>(a: V, factor: f32): Like<V> => a.map((x: f32) => x * factor) as Like<V>;

/** `a` where `t` is 0, and `b` where it is 1. */
export const mix = <V extends Vec>(a: V, b: Readonly<Like<V>>, t: f32): Like<V> =>
  zip(a, b, (x, y) => x * (1 - t) + y * t);

export function sumOfProducts(a: readonly f32[], b: readonly f32[]): f32 {
  needSameWidth(a, b);
  return a.reduce((sum: f32, x: f32, i) => (i === 0 ? x * b[0]! : sum + x * b[i]!), 0);
}

export const dot = <V extends Vec>(a: V, b: Readonly<Like<V>>): f32 => sumOfProducts(a, b);

export const cross = (a: Readonly<Vec3>, b: Readonly<Vec3>): Vec3 => [
  a[1] * b[2] - a[2] * b[1],
  a[2] * b[0] - a[0] * b[2],
  a[0] * b[1] - a[1] * b[0],
];

export const length = (a: Vec): f32 => Math.sqrt(sumOfProducts(a, a));

export const distance = <V extends Vec>(a: V, b: Readonly<Like<V>>): f32 => length(subtract(a, b));

/** The vector of length 1 in the same direction. One of length 0 gives zeros. */
export function normalize<V extends Vec>(a: V): Like<V> {
  const size = length(a);
  return scale(a, size === 0 ? 0 : 1 / size);
}
