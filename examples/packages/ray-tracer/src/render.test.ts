import assert from "node:assert/strict";
import { test } from "@tsuba/test/index.js";
import { render } from "./render.js";
import { shade } from "./trace.js";

const [WIDTH, HEIGHT] = [100, 56];

test("the kernel paints what Node paints with the same source", () => {
  const expected: number[] = [];
  for (let row = 0; row < HEIGHT; row++) {
    for (let column = 0; column < WIDTH; column++) expected.push(...shade(column, row, WIDTH, HEIGHT), 255);
  }
  // Node computes in f64, so a ray that grazes a sphere may pass on its other side.
  const different = render(WIDTH, HEIGHT).filter((value, i) => !(Math.abs(value - expected[i]) <= 1));
  assert.ok(different.length < expected.length / 1000, `${different.length} values differ`);
});

test("the left sphere is red, and the right one blue", () => {
  const pixels = render(WIDTH, HEIGHT);
  const at = (column: number, row: number) => pixels.subarray(4 * (row * WIDTH + column));
  const [left, right] = [at(20, 32), at(79, 37)];
  assert.ok(left[0] > 1.5 * left[2] && right[2] > 1.5 * right[0]);
});
