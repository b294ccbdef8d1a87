export { after, afterEach, before, beforeEach, describe, test } from "node:test";

export interface Tolerance {
  /** Relative to the expected value. */
  readonly rtol?: number | undefined;
  readonly atol?: number | undefined;
}

/**
 * Passes if every `|actual - expected|` is at most `atol + rtol * |expected|`. NaN and infinities match only themselves.
 * Both may be numbers, arrays, buffers, records or any nesting of them. With no tolerance, `rtol` is 1e-5 and `atol` 1e-8.
 */
export declare function expectClose(actual: unknown, expected: unknown, tolerance?: Tolerance): void;

/** Passes if both hold the same values, whatever kinds of array hold them. NaN equals NaN. */
export declare function expectEqual(actual: unknown, expected: unknown): void;

export interface Random {
  /** The next number, from 0 up to 1. */
  (): number;
  /** Uniform from `low` (-1) up to `high` (1). */
  floats(length: number, low?: number, high?: number): Float32Array;
  /** Uniform from `low` up to `high`, which is left out. */
  integers(length: number, low: number, high: number): Int32Array;
  /** Normal, with a `mean` of 0 and a `deviation` of 1 by default. */
  normals(length: number, mean?: number, deviation?: number): Float32Array;
}

/** A generator that gives the same numbers for the same seed. */
export declare function random(seed?: number): Random;
