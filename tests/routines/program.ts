// Routines from a host program. tsc checks this file too.

import assert from "node:assert/strict";
import type { f32, i32, u64 } from "@tsuba/gpu/types.js";
import { createStream, deviceMalloc, gather, type Gpu, region, taskGraph, toGpu } from "@tsuba/gpu/host.js";
import { expectEqual, test } from "@tsuba/test/index.js";
import { facts } from "./facts.js";
import { scale, scaleCorner, total, turnAndTotal } from "./routines.js";

const range = (length: number) => Float32Array.from({ length }, (_, at) => at);
const counting = (...shape: number[]) => toGpu(range(shape.reduce((a, b) => a * b))).reshape(...shape);
const hidden = (value: unknown): any => new Map([[0, value]]).get(0);
const refused = (code: string, message: RegExp, work: () => unknown) => assert.throws(work, { code, message });

test("a routine chooses its launches by shape", () => {
  for (const length of [0, 1, 64, 72, 1000, 1001, 72]) {
    const sum: Gpu<0, f32> = total.f32(counting(length));
    expectEqual(sum, [(length * (length - 1)) / 2 + 0]);
  }
});

test("a padded result has the rank of the input", () => {
  for (const shape of [[5], [1, 5], [4, 40], [1, 1, 3], [3, 2, 7], [2, 0, 7]]) {
    for (const by of [2, 0.5]) {
      const result = scale(counting(...shape), by);
      assert.deepEqual([result.shape, result.toHost()], [shape, range(result.length).map((value) => value * by)]);
    }
  }
});

test("a launch writes only the part that it is given", () => {
  const [x, out] = [counting(3, 3), toGpu(new Float32Array(9))];
  scaleCorner.launch({}, x, out.reshape(3, 3));
  expectEqual(out, [0, 8, 10, 0, 14, 16, 0, 0, 0]);
  const [backwards, gaps] = [{ shape: [2, 2, 1], strides: [-1, 3, 1], offset: 1 }, { shape: [2, 2, 1], strides: [5, 2, 1] }];
  scale.launch({}, { data: x, ...backwards }, { data: out.fill(-1), ...gaps }, 10);
  expectEqual(out, [10, -1, 40, -1, -1, 0, -1, 30, -1]);
});

test("several results come in an array", async () => {
  const [turned, sum]: [Float32Array[], Float32Array] = await gather(turnAndTotal(counting(2, 3)));
  assert.deepEqual([turned.join(" "), sum[0]], ["0,3 1,4 2,5", 15]);
});

test("overloads go by the number and types of arguments", () => {
  const whole: Int32Array = total(toGpu(new Int32Array(80).fill(2))).toHost();
  assert.deepEqual([whole, total(counting(80)).toHost()], [Int32Array.of(160), Float32Array.of(3160)]);
  const sum = counting(1);
  total.launch({}, counting(2, 3), counting(3, 2), sum);
  expectEqual(sum, [15]);
  assert.deepEqual(Object.keys(total), ["f32", "i32"]);
  // @ts-expect-error
  refused("type-mismatch", /got \(f64\), and takes one of these:\n {2}\(x: f32\[\]\)\n {2}\(x: i32/, () => total(toGpu(new Float64Array(3))));
});

test("a plan sees scalars, lengths and alignment", () => {
  const [out, other] = [deviceMalloc<u64>(5), counting(8)];
  const cases = [[2n ** 64n - 1n, 4, other, 108], [5, 4, other.subarray(1), 207], [6, 4, other.subarray(0, 7), 107], [7, 5, null, 0]] as const;
  for (const [seed, step, given, seen] of cases) {
    facts.launch({}, out, given, { seed, step });
    assert.deepEqual([...out.toHost().slice(0, 4)], [seed, seen, [10, 20, 30][step % 3], 60 / step].map(BigInt));
  }
});

test("a refused call launches nothing", () => {
  const out = deviceMalloc<u64>(5).fill(0);
  assert.throws(() => facts.launch({}, out, null, { seed: 1, step: 13 }), { code: "assertion", message: /unlucky/, line: 13 });
  refused("launch-config", /divides by zero/, () => facts.launch({}, out, null, { seed: 1, step: 0 }));
  refused("out-of-bounds", /./, () => facts.launch({}, out.subarray(1), null, { seed: 1, step: 1 }));
  refused("out-of-range", /options.seed/, () => facts.launch({}, out, null, { seed: -1, step: 1 }));
  refused("launch-config", /no `results`/, () => facts(out, null, { seed: 1, step: 1 }));
  assert.deepEqual(out.toHost(), new BigUint64Array(5));
});

test("wrong calls name their fault", () => {
  const x = counting(2, 2);
  refused("expects", /x.shape\[0\] <= 3/, () => scale(counting(4, 2, 2), 2));
  refused("type-mismatch", /rank up to 3/, () => scale(counting(1, 1, 1, 1), 2));
  refused("aliasing", /overlaps/, () => scale.launch({}, x, x, 2));
  refused("launch-config", /no option `grid`/, () => scale.launch(hidden({ grid: 1 }), x, x, 2));
  // @ts-expect-error
  refused("launch-config", /`by` is missing/, () => scale(x));
  // @ts-expect-error
  refused("type-mismatch", /takes elements of f32/, () => scale.launch({}, deviceMalloc<i32>(4), x, 2));
});

test("results are owned as other buffers are", () => {
  const seen: { freed: boolean }[] = [];
  region(() => void hidden(seen).push(...turnAndTotal(counting(2, 3))));
  assert.deepEqual(seen.map(({ freed }) => freed), [true, true]);
});

test("streams do not share scratch", async () => {
  const inputs = [1, 2, 3].map((value) => ({ stream: createStream(), x: deviceMalloc<i32>(8000).fill(value) }));
  const sums = Array.from({ length: 10 }, () => inputs.map(({ stream, x }) => total(x, { stream })));
  assert.deepEqual(new Set((await gather(sums)).map(String)), new Set(["8000,16000,24000"]));
});

test("a task graph holds a routine's scratch", async () => {
  const [x, turned, sum, copy] = [counting(9, 16), counting(16, 9), counting(1), counting(1)];
  using graph = taskGraph();
  const task = graph.add(turnAndTotal, {}, x, turned, sum);
  graph.add(total, { after: [task] }, sum, copy);
  for (const value of [1, 2]) {
    x.fill(value);
    const [running, other] = [graph.run(), total(counting(144), { stream: createStream() })];
    await running;
    expectEqual([copy, other], [[144 * value], [10296]]);
  }
});
