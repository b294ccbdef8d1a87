// A kernel and the host share a class and vectors, and a view may be null.

import assert from "node:assert/strict";
import type { const_view, f32, global_ptr } from "@tsuba/gpu/types.js";
import type { Vec3 } from "@tsuba/math/index.js";
import { kernel } from "@tsuba/gpu/lang.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { add, inverse, scale, transform } from "@tsuba/math/index.js";
import { expectEqual, test } from "@tsuba/test/index.js";
import { floats } from "./support.js";

class Ray {
  constructor(
    readonly origin: Vec3,
    private direction: Vec3,
  ) {}

  at(t: f32): Vec3 {
    return transform(inverse([[0, 2, 0], [1, 0, 0], [0, 0, 4]])!, add(this.origin, scale(this.direction, t)));
  }
}

const RAY = new Ray([1, 2, 3], [0, 4, 1]);

export const follow = kernel({ name: "follow", block: 1 }, (values: global_ptr<f32>): void => {
  const t = values[0];
  console.assert(t >= 0, `${t} is below ${values.length - 3}: ${t < 0}, ${t * 2}, ${-values.length}`);
  RAY.at(t).forEach((value, i) => (values[i] = value));
});

test("a class gives the same on the host and in a kernel", () => {
  const values = toGpu(floats(2, 0, 0));
  follow.launch({ grid: 1 }, values);
  assert.deepEqual(RAY.at(2), [5, 1, 1.25]);
  expectEqual(values, RAY.at(2));
});

const biased = kernel({ name: "biased", block: 1 }, (out: global_ptr<f32>, bias: const_view<f32, 1> | null): void => {
  out[0] += bias?.get(1) ?? 100;
});

test("a view may be null", () => {
  const out = toGpu(floats(0));
  for (const bias of [null, toGpu(floats(1, 2)), null]) biased.launch({ grid: 1 }, out, bias);
  expectEqual(out, [202]);
});
