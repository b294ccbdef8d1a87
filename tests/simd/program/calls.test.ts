import { deepEqual, equal, throws } from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { f32 } from "@tsuba/core/types.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { f32x4 } from "@tsuba/std/simd.js";
import { test } from "@tsuba/test/index.js";
import * as own from "./functions.js";

const counting = (length: number) => Float32Array.from({ length }, (_, i) => i);
const LINES = readFileSync(new URL("functions.ts", import.meta.url), "utf8").split("\n");

function fails(call: () => unknown, code: string, text: string, message = /./): void {
  const line = LINES.findIndex((each) => each.includes(text)) + 1;
  throws(call, { code, file: "app/src/functions.ts", line, message });
}

test("arrays are read where they lie", () => {
  equal(own.dot(counting(16), counting(16)), 1240);
  equal(own.dot(counting(17).subarray(9), counting(8)), 392);
  equal(own.dot(new Float32Array(0), new Float32Array(0)), 0);
  equal(own.dot(new Float32Array(new SharedArrayBuffer(32)).fill(2), counting(8)), 56);
  equal(own.find(Buffer.from(`${"a".repeat(70)}b`), 98), 70);
  equal(own.find(Buffer.from("aaa"), 0), -1);
});

test("arrays are written in place, and no further than their end", () => {
  const y = new Float32Array(13).fill(1);
  own.axpy(2, counting(11), y.subarray(1, 12));
  deepEqual([...y], [1, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 1]);
  own.axpy(1, y, y);
  equal(y[11], 42);
});

test("helpers, constants and local arrays hold vectors", () => {
  deepEqual([own.halved(counting(9)), own.halved(counting(9), 1), own.weighted(1)], [14, 18, 44]);
  for (const length of [0, 3, 16, 37]) equal(own.total(new Float64Array(length).fill(1)), length);
  equal(own.throughLocals(counting(4), 1, 2), 3);
  equal(own.throughLocals(counting(4), 0, 2), 0);
});

test("records, tuples, bools and wide integers pass", () => {
  deepEqual(own.positives(counting(8)), { count: 7, bits: 254, ends: [false, true] });
  const pair = { a: counting(5), b: counting(9) };
  deepEqual([own.chosen(pair, false, 1), own.chosen(pair, true, -4)], [4, 8]);
  deepEqual(own.picked(Int32Array.from(counting(15)), 2), [0, 2, 4, 6, 8, 10, 12, 14]);
  deepEqual([own.doubled(21), own.doubled(2 ** 60), own.tools.scaled(0.1)], [42, 2n ** 61n, 0.4]);
});

test("a function may stand inside host code", () => {
  const BY = 3;
  function tripled(x: f32): f32 {
    return f32x4.splat(x).mul(BY).lane(0);
  }
  deepEqual([1, f32x4.lanes].map(tripled), [3, 12]);
});

test("an index outside is an error at its line, and later calls work", () => {
  fails(() => own.dot(counting(12), counting(16)), "out-of-bounds", "acc = acc.add", /8 to 15 .* `a`, .* 12/);
  fails(() => own.halved(counting(16), -1), "out-of-bounds", "const load");
  fails(() => own.halved(counting(16), 2 ** 31 - 1), "out-of-bounds", "const load");
  fails(() => own.halved(counting(3)), "out-of-bounds", "const load");
  fails(() => own.weighted(2), "out-of-bounds", "const weighted");
  fails(() => own.throughLocals(counting(4), 2, 0), "out-of-bounds", "rows[row]");
  fails(() => own.throughLocals(counting(4), 1, 3), "out-of-bounds", "rows[1].store");
  fails(() => own.picked(new Int32Array(14), 2), "out-of-bounds", "const picked", /index 14/);
  fails(() => own.laneOf(8), "out-of-bounds", "const laneOf");
  for (const at of [-1, 4, 2 ** 32, 2 ** 62]) fails(() => own.poke(counting(4), at), "out-of-bounds", "a[at] =");
  equal(own.laneOf(7), 7);
});

test("an array has the length that its memory has", () => {
  const claiming = Object.defineProperty(counting(8), "length", { value: 1 << 20 });
  equal(own.dot(claiming, claiming), 140);
  const moved = counting(8);
  structuredClone(moved.buffer, { transfer: [moved.buffer] });
  fails(() => own.dot(counting(8), moved), "out-of-bounds", "acc = acc.add");
});

test("assertions and divisors are checked", () => {
  equal(own.quotient(3, 5), 4);
  fails(() => own.quotient(-1, 1), "assertion", "assert(n", /n is a count/);
  fails(() => own.quotient(1, 0), "division-by-zero", "/ by");
});

test("a wrong argument is refused by name", () => {
  for (const wrong of [[1, 2], new Float64Array(8), undefined, toGpu(counting(8))]) {
    throws(() => own.dot(counting(8), wrong as never), { code: "type-mismatch", message: /`b` of `dot`/ });
  }
  throws(() => own.laneOf(1.5), { code: "type-mismatch" });
  throws(() => own.laneOf(-1), { code: "out-of-range" });
  throws(() => own.chosen(null as never, true, 0), { code: "type-mismatch" });
});
