import assert from "node:assert/strict";
import type { f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { deviceFree, deviceMalloc, kernel, memcpyDtoD, threadIdxX } from "@tsuba/gpu/lang.js";
import { toGpu, unifiedMalloc } from "@tsuba/gpu/host.js";
import { expectEqual, test } from "@tsuba/test/index.js";
import { bump } from "./kernels.js";
import { follow } from "./language.js";
import { floats, hidden, isCpu, refused } from "./support.js";
import "./main.js";

const racy = kernel({ name: "racy", block: [2, 1, 1] } as const, (x: global_ptr<f32>, at: global_ptr<u32>): void => {
  x[at[threadIdxX()]] = threadIdxX();
});

test("a fault names its line, and the device goes on", () => {
  const x = toGpu(floats(1, 2, 3));
  assert.throws(() => bump.launch({ grid: 1 }, x.subarray(0, 2), 3), {
    code: "out-of-bounds",
    file: "app/src/kernels.ts",
    line: 15,
    message: /\(2, 0, 0\)/,
  });
  bump.launch({ grid: 1 }, x.fill(0), 3);
  expectEqual(x, [1, 1, 1]);
});

test("a race is found in a test's own kernel", { skip: !isCpu }, () => {
  assert.throws(() => racy.launch({ grid: 1 }, toGpu(floats(0)), toGpu(new Uint32Array(2))), { code: "race", line: 12 });
});

test("unwritten memory is followed through the pool, fills and copies", { skip: !isCpu }, () => {
  deviceFree(deviceMalloc<f32>(4).fill(0));
  const [x, y, shared] = [deviceMalloc<f32>(4).fill(0, 0, 2), toGpu(floats(1, 2, 3, 4)), unifiedMalloc<f32>(2)];
  memcpyDtoD(y, x);
  for (const buffer of [x, y]) {
    bump.launch({ grid: 1 }, buffer, 2);
    refused("uninitialized", "", () => bump.launch({ grid: 1 }, buffer.subarray(1), 2));
  }
  shared[0] = 1;
  bump.launch({ grid: 1 }, shared, 1);
  refused("uninitialized", "", () => bump.launch({ grid: 1 }, shared, 2));
  shared.array[1] = 1;
  bump.launch({ grid: 1 }, shared, 2);
});

test("a freed buffer says where it was freed", () => {
  const x = hidden(toGpu(floats(1)));
  deviceFree(x);
  refused("use-after-free", "checked.test.ts:48", () => hidden(x).toHost());
});

test("an assertion shows its values", () => {
  refused("assertion", "failed: -0.5 is below 0: true, -1, -3, in", () => follow.launch({ grid: 1 }, toGpu(floats(-0.5, 0, 0))));
});
