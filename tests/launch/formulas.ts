// Kernels that do nothing, for the `grid` and `expects` of their specs.

import { kernel, multiprocessorCount, unroll } from "@tsuba/gpu/lang.js";
import type { bool, const_ptr, const_view, f32, i32, i64, u32 } from "@tsuba/gpu/types.js";

type Matrix = const_view<f32, 2>;

const sameShape = (a: Matrix, b: Matrix) => a.shape[0] === b.shape[0] && a.shape[1] === b.shape[1];

function branches(n: u32, flag: bool) {
  if (n === 0) return 1;
  let total = 20;
  for (const i of unroll(3)) {
    if (i !== n) continue;
    return 10 + i;
  }
  if (flag) total += 1;
  return total;
}

kernel({ name: "rounded", grid: (n) => (n + 255) / 256 }, (n: u32) => {});
kernel({ name: "tiled", grid: ({ shape, strides }) => [ceilDiv(shape[1], 4), ceilDiv(shape[0], 2), strides[0]] }, (x: Matrix) => {});
kernel({ name: "quotients", grid: (a, b) => [100 + a / b, 100 + Math.floor(a / b), 100 + (a % b)] }, (a: i32, b: i32) => {});
kernel(
  { name: "bits", grid: (n, by) => [((n + 31) & ~31) >> 20, 1 << by, Math.min(32 - Math.clz32(n), 8 ^ by ^ by)] },
  (n: u32, by: u32) => {},
);
kernel({ name: "product", grid: (a, b) => (a * b) / 1048576 / 1048576 }, (a: u32, b: u32) => {});
kernel({ name: "difference", grid: (a, b) => a - b }, (a: i64, b: i64) => {});
kernel({ name: "branches", grid: branches }, (n: u32, flag: bool) => {});
kernel(
  { name: "scaled", grid: (n, by) => Math.ceil(n * by) as u32, expects: (_, by) => by > 0 && Number.isFinite(by) },
  (n: u32, by: f32) => {},
);
kernel({ name: "persistent", grid: (n) => Math.min(n, 100 * multiprocessorCount()) }, (n: u32) => {});
kernel(
  {
    name: "paired",
    grid: (x) => x.shape[0],
    expects(x, y, bias, group) {
      const isPlain = bias === null;
      return sameShape(x, y) && group > 0 && x.shape[1] % group === 0 && (isPlain || group === 1);
    },
  },
  (x: Matrix, y: Matrix, bias: const_ptr<f32> | null, group: u32) => {},
);
