// Ordinary functions on records. A kernel inlines them, and keeps the records in registers.

import type { f32 } from "@tsuba/gpu/types.js";

export interface Vector {
  x: f32;
  y: f32;
  z: f32;
}

export const vector = (x: f32, y: f32, z: f32): Vector => ({ x, y, z });
export const add = (a: Vector, b: Vector) => vector(a.x + b.x, a.y + b.y, a.z + b.z);
export const subtract = (a: Vector, b: Vector) => vector(a.x - b.x, a.y - b.y, a.z - b.z);
export const scale = (a: Vector, by: f32) => vector(a.x * by, a.y * by, a.z * by);
export const dot = (a: Vector, b: Vector): f32 => a.x * b.x + a.y * b.y + a.z * b.z;
export const unit = (a: Vector) => scale(a, 1 / Math.sqrt(dot(a, a)));
export const mix = (a: Vector, b: Vector, share: f32) => add(scale(a, 1 - share), scale(b, share));
