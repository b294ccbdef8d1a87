// Random numbers with no state: each is a function of a seed and a counter. Every device, and the host, gets the same
// bits, as all that could round differently is computed in integers.

import type { f32, i32, u32, u64 } from "@tsuba/gpu/types.js";
import { mulHi, staticAssert, unroll } from "@tsuba/gpu/lang.js";

export type RandomWords = [u32, u32, u32, u32];

const PHILOX_ROUNDS = 10;
const MULTIPLIERS = [0xd2511f53, 0xcd9e8d57];
const KEY_STEPS = [0x9e3779b9, 0xbb67ae85];

const lowWord = (value: u64): u32 => value >>> 0;
const highWord = (value: u64): u32 => Math.floor(value / 2 ** 32) as u32;

/** Philox 4x32-10: four random words for each `counter` of each `stream`. */
export function philox(seed: u64, counter: u64, stream: u64 = 0): RandomWords {
  let a: u32 = lowWord(counter), b: u32 = highWord(counter), c: u32 = lowWord(stream), d: u32 = highWord(stream);
  const key = [lowWord(seed), highWord(seed)];
  for (const round of unroll(PHILOX_ROUNDS)) {
    const first = (mulHi(c, MULTIPLIERS[1]) ^ b ^ (key[0] + ((round * KEY_STEPS[0]) >>> 0))) >>> 0;
    const third = (mulHi(a, MULTIPLIERS[0]) ^ d ^ (key[1] + ((round * KEY_STEPS[1]) >>> 0))) >>> 0;
    b = Math.imul(c, MULTIPLIERS[1]) >>> 0;
    d = Math.imul(a, MULTIPLIERS[0]) >>> 0;
    a = first;
    c = third;
  }
  return [a, b, c, d];
}

/** One of the multiples of 2 ** -24 from 0 up to, but without, 1. */
export const uniformFrom = (word: u32): f32 => ((word >>> 8) as f32) * 2 ** -24;

/** As many values of the standard normal distribution as there are words, which must be an even number. */
export function normalsFrom(words: readonly u32[]): f32[] {
  staticAssert(words.length % 2 === 0, "normal values are made in pairs", "pass an even number of words");
  const pairs = unroll(0, words.length, 2).map((at) => boxMuller(words[at], words[at + 1]));
  return unroll(words.length).map((at) => pairs[at >> 1][at & 1]);
}

/** A point whose radius comes from one word, and whose quadrant and angle come from the other. */
function boxMuller(forRadius: u32, forAngle: u32): f32[] {
  const radius = Math.fround(Math.sqrt((leadingBits(negatedLog(forRadius)) as f32) * 2 ** -26));
  const angle = ((forAngle << 2) >>> 1) | 1;
  return [0x7fffffff - angle + 1, angle].map((part, axis) => {
    const size = sinePi(part as i32) >> 4;
    return Math.fround(radius * (((forAngle >>> (31 - axis)) & 1 ? -size : size) as f32)) * 2 ** -24;
  });
}

/** Cuts a word to the 24 bits that an f32 holds. */
function leadingBits(word: u32): u32 {
  const dropped = Math.max(8 - Math.clz32(word), 0);
  return ((word >>> dropped) << dropped) >>> 0;
}

// In these two, `x` stands for x / 2 ** 32. The polynomials interpolate at Chebyshev's points, and err by about 1e-7.
const LOG_TERMS = [155506543, -139054799, 101279143, 6490509, 36302813, 44561202, 67113182, 134217711];
const SINE_TERMS = [20845600, -160602359, 684531186, -1387196611, 843314853];
const LN2 = Math.round(Math.LN2 * 2 ** 27);

/** `-Math.log(x)`, times 2 ** 27. The lowest bit of `x` counts as set, so that it is never 0. */
function negatedLog(x: u32): u32 {
  const halvings = Math.clz32(x | 1);
  const belowOne = ~((x | 1) << halvings) | 0;
  return (halvings * LN2 + mulHi(polynomial(LOG_TERMS, belowOne), belowOne)) >>> 0;
}

/** `Math.sin(Math.PI * x)`, times 2 ** 28, for `x` from 0 up to a half. */
const sinePi = (x: i32): i32 => mulHi(polynomial(SINE_TERMS, mulHi(x, x)), x);

const polynomial = (terms: readonly i32[], x: i32): i32 => terms.reduce((sum: i32, term) => (mulHi(sum, x) + term) | 0);
