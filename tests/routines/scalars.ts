// Routines that hand scalars on in each way.

import type { f32, f64, global_ptr, u32, u64 } from "@tsuba/gpu/types.js";
import { kernel, routine } from "@tsuba/gpu/lang.js";

const put = kernel(
  { name: "put_sum", block: 1, grid: (out, wide, narrow, count) => count },
  (out: global_ptr<f64>, wide: f64, narrow: f32, count: u32) => {
    if (count === 1) out[0] = wide + narrow;
  },
);

export const handOn = routine({ name: "hand_on" }, (out: global_ptr<f64>, a: f32, b: f64, c: f32, count: u32, big: u64) => {
  if (count > 2) put.launch({}, out, b * 2, c, big as u32);
  else put.launch({}, out, a, c, count);
});
