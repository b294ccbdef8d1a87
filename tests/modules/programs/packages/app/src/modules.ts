import assert from "node:assert/strict";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { f32 } from "@tsuba/gpu/types.js";
import * as lang from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { expectClose, expectEqual, random, test } from "@tsuba/test/index.js";
import { bump as otherBump, storeOne } from "other/main.js";
import { bump, storeTwo } from "./kernels";
import { floats, hidden, refused } from "./support.ts";

test("a kernel is found in the package that made it", () => {
  const x = toGpu(floats(0));
  bump.launch({ grid: 1 }, x, 1);
  otherBump.launch({ grid: 1 }, x);
  expectEqual(x, [101]);
  for (const [store, value] of [
    [storeOne, 1],
    [storeTwo, 2],
  ] as const) {
    store.launch({ grid: 1 }, x);
    expectEqual(x, [value]);
  }
  assert.deepEqual([bump.name, bump.block, bump.spec.block], ["bump", [64, 1, 1], [64, 1, 1]]);
  refused("unknown-kernel", "`late`", () =>
    hidden(lang)
      ["ker" + "nel"]({ name: "late" }, () => {})
      .launch({ grid: 1 }),
  );
});

test("pure intrinsics work on the host, and the others say why not", () => {
  const { clamp, erf, erfc, fast, fma, mulHi, popcount, rsqrt, unroll } = lang;
  expectEqual(
    [ceilDiv(7, 2), ceilDiv(-7, 2), ceilDiv(2 ** 53 - 1, 2), unroll(3), unroll(5, 0, -2)],
    [4, -3, 2 ** 52, [0, 1, 2], [5, 3, 1]],
  );
  expectEqual(
    [clamp(5, 0, 3), popcount(-1), popcount(2 ** 40 + 1), mulHi(2 ** 31, 6), rsqrt(4), fast.rcp(4)],
    [3, 32, 2, 3, 0.5, 0.25],
  );
  expectEqual(fma(1 + 2 ** -30, 1 - 2 ** -30, -1), -(2 ** -60));
  expectClose(
    [erf(0.5), erf(-2), erfc(1.5), erfc(6), erf(Infinity)],
    [0.5204998778130465, -0.9953222650189527, 0.033894853524689274, 2.1519736712498913e-17, 1],
    { rtol: 1e-13 },
  );
  refused("kernel-only", "threadIdxX", () => hidden(lang).threadIdxX());
  refused("kernel-only", "derivative", () => lang.derivative(Math.sin)(0));
});

test("a module knows where it is, and workers run TypeScript", async () => {
  assert.match(import.meta.url, /\/packages\/app\/src\/modules\.ts$/);
  assert.match(new Error().stack!, /modules\.ts:54:/);
  expectEqual(await once(new Worker(new URL("./worker.ts", import.meta.url)), "message"), [[2]]);
});

test("expectClose gives the worst element, how many differ and the tolerance", () => {
  const fails = (pattern: RegExp, check: () => void) => assert.throws(check, { message: pattern });
  fails(/2 of 3 elements differ.*rtol 0, atol 0.1.*actual\[2\], 5 instead of 3/s, () =>
    expectClose(floats(1.5, 2, 5), [1, 2, 3], { atol: 0.1 }),
  );
  fails(/actual\.x\[0\], NaN/, () => expectClose({ x: [NaN] }, { x: [1] }, { atol: 1e9 }));
  fails(/Infinity/, () => expectClose([1], [Infinity], { rtol: 1 }));
  fails(/has 1 elements, and 2/, () => expectClose([1], [1, 1]));
  fails(/await/, () => expectEqual(toGpu(floats(1)).toHostAsync(), [1]));
  fails(/actual\[1\], true instead of 1/, () => expectEqual([1n, true], [1, 1]));
  refused("type-mismatch", "rtol", () => expectClose(1, 2, hidden({ tol: 5 })));
  expectClose(toGpu<f32>([NaN, 1.000001]), [NaN, 1]);
});

test("random numbers follow their seed", () => {
  const mean = (values: Float32Array) => values.reduce((sum, value) => sum + value) / values.length;
  assert.deepEqual(random(1).floats(9), random(1).floats(9));
  assert.notDeepEqual(random(1).floats(9), random(2).floats(9));
  assert.deepEqual([...new Set(random().integers(99, -1, 2))].sort(), [-1, 0, 1]);
  expectClose(
    [
      mean(random().floats(1e4, 2, 4)),
      mean(
        random()
          .normals(1e4)
          .map((x) => x * x),
      ),
    ],
    [3, 1],
    { atol: 0.05 },
  );
});

test("sizeOf knows a named type on the host, and says what to do about a generic one", () => {
  assert.equal(lang.sizeOf<[f32, f32]>(), 8);
  const width = <T>() => 16 / lang.sizeOf<T>();
  refused("kernel-only", "generic `T`", () => width<f32>());
});
