// Generated from the table of intrinsics by `python -m tools.intrinsics`.
// Host code can call these, so that it can share helpers and constants with kernels.

import { overloads } from "./calling.js";
import { elementOf } from "./elements.js";
import { TsubaError } from "./errors.js";
import { kernel, routine, targetHas, targetSm, tuned } from "./session.js";

export function kernelOnly(name: string): () => never {
  return () => {
    throw new TsubaError("kernel-only", `\`${name}\` has no meaning on the host. Call it from a kernel's body.`);
  };
}

function unroll(first: number, second?: number, step = 1): number[] {
  const [start, end] = second === undefined ? [0, first] : [first, second];
  const length = Math.max(ceilDiv(end - start, step), 0);
  return Array.from({ length }, (_, index) => start + index * step);
}

function sizeOf(options?: { type?: unknown }): number {
  if (options?.type !== undefined) return elementOf(options.type).size;
  throw new TsubaError(
    "kernel-only",
    "`sizeOf<T>()` has no value on the host for a generic `T`, as Node runs a factory with its " +
      "types erased. Move the call into the kernel's body, or into a function that only the body " +
      "calls, or pass the size in.",
  );
}

function ceilDiv(dividend: number, divisor: number): number {
  if (!divisor) throw new TsubaError("division-by-zero", "`ceilDiv` got a divisor of 0.");
  const rest = dividend % divisor;
  return (dividend - rest) / divisor + Number(rest !== 0 && rest > 0 === divisor > 0);
}

/** Counts 32 bits of a value that fits in 32, and otherwise 64. */
function popcount(value: number | bigint): number {
  const bits = BigInt.asUintN(value >= -(2 ** 31) && value < 2 ** 32 ? 32 : 64, BigInt(value));
  return bits.toString(2).replaceAll("0", "").length;
}

/** Takes 32-bit integers, since a JavaScript number does not tell its width. */
function mulHi(a: number, b: number): number {
  return Number((BigInt(a) * BigInt(b)) >> 32n);
}

/** Finds the exact rounding errors of the product and the sum, and adds them back. */
function fma(a: number, b: number, c: number): number {
  const halves = (x: number) => {
    const scaled = x * (2 ** 27 + 1);
    const high = scaled - (scaled - x);
    return [high, x - high];
  };
  const [[aHigh, aLow], [bHigh, bLow], product] = [halves(a), halves(b), a * b];
  const sum = product + c;
  const lostByProduct = aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
  const lostBySum = product - (sum - (sum - product)) + (c - (sum - product));
  const lost = lostByProduct + lostBySum;
  return lost && Number.isFinite(lost) ? sum + lost : sum;
}

/** Below this the series is the more accurate, and above it the continued fraction. */
const ERF_SWITCH = 1.5;

function erf(x: number): number {
  if (!(Math.abs(x) < ERF_SWITCH)) return Math.sign(x) * (1 - erfc(Math.abs(x)));
  let [term, sum] = [x, x];
  for (let odd = 3; Math.abs(term) > 1e-17 * Math.abs(sum); odd += 2) sum += term *= (2 * x * x) / odd;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

function erfc(x: number): number {
  if (x < ERF_SWITCH) return 1 - erf(x);
  let fraction = x;
  for (let level = 200; level > 0; level--) fraction = x + level / 2 / fraction;
  return Math.exp(-x * x) / Math.sqrt(Math.PI) / fraction;
}

function assert(condition: unknown, message = "an assertion failed"): void {
  if (!condition) throw new TsubaError("assertion", message);
}

export const intrinsics = {
  tensorMap: (data: unknown, layout: object) => ({ ...layout, data }),
  kernel,
  unroll,
  targetSm,
  tuned,
  targetHas,
  sizeOf,
  derivative: () => kernelOnly("derivative(f)"),
  uniform: (value: unknown) => value,
  warpSize: () => 32,
  ceilDiv,
  clamp: (value: number, low: number, high: number) => Math.min(Math.max(value, low), high),
  popcount,
  mulHi,
  fma,
  rsqrt: (x: number) => 1 / Math.sqrt(x),
  copysign: (x: number, y: number) => (y < 0 || Object.is(y, -0) ? -Math.abs(x) : Math.abs(x)),
  expf: Math.exp,
  exp2: (x: number) => 2 ** x,
  erf,
  erfc,
  assert,
  staticAssert: assert,
  routine,
  overloads,
  intrinsic: (_spec: unknown, body: unknown) => body,
  fast: {
    exp2: (x: number) => 2 ** x,
    exp: Math.exp,
    log2: Math.log2,
    log: Math.log,
    sin: Math.sin,
    cos: Math.cos,
    tanh: Math.tanh,
    sqrt: Math.sqrt,
    rsqrt: (x: number) => 1 / Math.sqrt(x),
    rcp: (x: number) => 1 / x,
    div: (x: number, y: number) => x / y,
  },
};
