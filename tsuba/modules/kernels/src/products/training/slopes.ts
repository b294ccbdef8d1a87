// GELU together with its derivative, which shares most of its work.

import { clamp, fast } from "@tsuba/gpu/lang.js";
import type { f32 } from "@tsuba/gpu/types.js";

export type WithSlope = (x: f32) => [value: f32, slope: f32];

/** Beyond this size, both forms are flat to the last bit. */
const FLAT = 14;
/** The tanh form is `x * sigmoid(LINEAR * x + CUBIC * x ** 3)`. */
const LINEAR = 2 * Math.sqrt(2 / Math.PI);
const CUBIC = 0.044715 * LINEAR;

export function tanhGeluWithSlope(x: f32): [f32, f32] {
  const square = Math.min(x * x, FLAT * FLAT);
  const share = fast.rcp(1 + fast.exp2(x * (square * (-CUBIC * Math.LOG2E) - LINEAR * Math.LOG2E)));
  const value = x * share;
  return [value, (value - value * share) * (square * (3 * CUBIC) + LINEAR) + share];
}

/** The normal distribution's tail is from Abramowitz and Stegun's formula 26.2.17, and is right to within 1e-7. */
export function exactGeluWithSlope(x: f32): [f32, f32] {
  const density = fast.exp2(x * x * (-Math.LOG2E / 2) - Math.log2(2 * Math.PI) / 2);
  const t = fast.rcp(1 + 0.2316419 * Math.abs(x));
  const tail = density * t * ((((1.330274429 * t - 1.821255978) * t + 1.781477937) * t - 0.356563782) * t + 0.31938153);
  const share = x > 0 ? 1 - tail : tail;
  const size = clamp(x, -FLAT, FLAT);
  return [Math.max(x, -FLAT) * share, size * density + share];
}

/** In the order of `isTanh`. */
export const GELUS = [["exact", exactGeluWithSlope], ["tanh", tanhGeluWithSlope]] as const;
