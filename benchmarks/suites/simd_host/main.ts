// For each line of input, prints the seconds that one dot product takes with vectors, and with a plain loop.

import { createInterface } from "node:readline";
import type { f32, ref } from "@tsuba/core/types.js";
import { f32x8 } from "@tsuba/std/simd.js";

function dot(a: ref<Float32Array>, b: ref<Float32Array>): f32 {
  let acc = f32x8.splat(0 as f32);
  for (let i = 0; i < a.length; i += 8) {
    const va = f32x8.fromSlice(a, i);
    const vb = f32x8.fromSlice(b, i);
    acc = acc.add(va.mul(vb));
  }
  return acc.reduceSum();
}

const CALLS = 20;
const length = Number(process.argv[3]);
const [a, b] = [0, 1].map(() => Float32Array.from({ length }, Math.random));
const expected = a.reduce((sum, each, i) => sum + each * b[i], 0);

// Node is fastest when the arrays and their length are constants.
function plainDot(): number {
  let sum = 0;
  for (let i = 0; i < length; i++) sum += a[i] * b[i];
  return sum;
}

function time(work: (a: Float32Array, b: Float32Array) => number): number {
  let total = 0;
  const start = performance.now();
  for (let call = 0; call < CALLS; call++) total += work(a, b);
  const seconds = (performance.now() - start) / 1e3 / CALLS;
  if (!(Math.abs(total / CALLS - expected) < 1e-4 * expected)) throw new Error(`${work.name} is wrong`);
  return seconds;
}

for await (const _ of createInterface({ input: process.stdin })) console.log(time(dot), time(plainDot));
