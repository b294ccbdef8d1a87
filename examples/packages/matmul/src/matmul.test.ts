import assert from "node:assert/strict";
import type { f32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, toGpu } from "@tsuba/gpu/host.js";
import { expectClose, random, test } from "@tsuba/test/index.js";
import { matmul } from "./matmul.js";

for (const [m, k, n] of [[1, 1, 1], [16, 32, 16], [37, 50, 21]]) {
  test(`multiplies ${m} by ${k} with ${k} by ${n}`, () => {
    const [a, b] = [random(1).normals(m * k), random(2).normals(k * n)];
    const expected = new Float64Array(m * n);
    for (let i = 0; i < m; i++) {
      for (let j = 0; j < n; j++) for (let l = 0; l < k; l++) expected[i * n + j] += a[i * k + l] * b[l * n + j];
    }
    const c = deviceMalloc<f32>(m * n);
    matmul.launch({}, toGpu(a).reshape(m, k), toGpu(b).reshape(k, n), c.reshape(m, n));
    expectClose(c, expected, { atol: 1e-4 });
  });
}

test("refuses shapes that do not fit", () => {
  const [a, c] = [deviceMalloc<f32>(6).reshape(2, 3), deviceMalloc<f32>(6).reshape(2, 3)];
  assert.throws(() => matmul.launch({}, a, a, c), { code: "expects" });
});
