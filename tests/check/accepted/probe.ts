import type { f32, f64, global_ptr, i32, u32, u64, u8 } from "@tsuba/gpu/types.js";
import { kernel, unchecked } from "@tsuba/gpu/lang.js";

/** Run-time values. test_values.py gives them. */
export interface Inputs {
  /** 5 */
  n: u32;
  /** -3 */
  s: i32;
  /** 1.5 */
  x: f32;
  /** 0.1 */
  d: f64;
  /** 2 ** 40 + 1 */
  big: u64;
  /** true */
  yes: boolean;
  /** 1, 2, ... 16 */
  floats: global_ptr<f32>;
  /** 10, 20, ... 160 */
  ints: global_ptr<i32>;
  /** 200, 201, ... 215 */
  bytes: global_ptr<u8>;
}

/** A kernel whose every `put` must give the next number in its `// =` comments. */
export function probe(name: string, body: (put: (...values: number[]) => void, inputs: Inputs) => void) {
  return kernel({ name, block: 1 }, (out: global_ptr<f64>, count: global_ptr<u32>, inputs: Inputs): void => {
    // Guards here would be most of the code to compile.
    body((...values) => values.forEach((value) => (unchecked(out)[unchecked(count)[0]++] = value as f64)), inputs);
  });
}
