// Kernels that work element by element, on arrays of any layout.

import { canJoinAxes, joinAxes, type Kernel, splitAxis } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { load, store, tileKernel } from "@tsuba/tiles/index.js";
import { sameShape } from "../runs.js";
import { isEmpty, rowsOf, writeRows } from "../staging.js";

export const SPEC = { tile: [1, 2048], threads: 128 };

export const makeUnary = <T extends number>(name: string, f: (x: f32) => f32) =>
  tileKernel(
    { name, ...SPEC, over: (_x, out) => out.shape, expects: (x, out) => sameShape(x, out) },
    (x: const_view<T, 2>, out: view<T, 2>) => store(out, load(x).map(f)),
  );

export const makeBinary = <T extends number>(name: string, f: (a: f32, b: f32) => f32) =>
  tileKernel(
    { name, ...SPEC, over: (_a, _b, out) => out.shape, expects: (a, b, out) => sameShape(a, out) && sameShape(b, out) },
    (a: const_view<T, 2>, b: const_view<T, 2>, out: view<T, 2>) => store(out, load(a).zip(load(b), f)),
  );

export const add = {
  f32: makeBinary<f32>("add_f32", (a, b) => a + b),
  f16: makeBinary<f16>("add_f16", (a, b) => a + b),
  bf16: makeBinary<bf16>("add_bf16", (a, b) => a + b),
};

/** Whether a matrix has few enough elements to be one row. */
export const fitsOneRow = ({ shape }: const_view<unknown, any>) => shape[0] * shape[1] < 2 ** 32;
export const asOneRow = (matrix: any): any => splitAxis(joinAxes(matrix, 0, 1), 0, 1);

/** In a routine: has `write` fill several results as matrices with contiguous rows. */
export function writeAllRows<T>(outputs: view<T, any>[], write: (to: view<T, 2>[]) => void, ready: view<T, 2>[] = []) {
  if (ready.length === outputs.length) write(ready);
  else writeRows(outputs[ready.length], (to) => writeAllRows<T>(outputs, write, [...ready, to]));
}

/** In a routine, for arrays of one shape. Contiguous ones go as a single row, which fills the tiles. */
export function mapElements<T>(work: Kernel, inputs: const_view<T, any>[], outputs: view<T, any>[]): void {
  if (isEmpty(outputs[0])) return;
  const sources = inputs.map((input) => rowsOf(input));
  writeAllRows<T>(outputs, (targets) => {
    const matrices = [...sources, ...targets];
    if (fitsOneRow(targets[0]) && matrices.every((matrix) => canJoinAxes(matrix, 0, 1)))
      work.launch({}, ...matrices.map(asOneRow));
    else work.launch({}, ...matrices);
  });
}
