// Factories for `c = a * b` on the tensor cores, with sums in f32. Each makes one kernel, with one size of tile.

import { fast } from "@tsuba/gpu/lang.js";
import type { const_tensor_map, tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32, u32 } from "@tsuba/gpu/types.js";
import { corner, productDepth, productTiles, store, stream, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";
import { hasRuns } from "./runs.js";

export interface MatmulOptions {
  /** `b` lies as N by K, like a linear layer's weights. Types that are not 16 bits wide are faster so. */
  readonly transposedB?: boolean;
  /** The tile of the result that a block computes at a time. */
  readonly rows?: number;
  readonly columns?: number;
  /** How many slices along K are in shared memory, or on their way there. */
  readonly stages?: number;
  /** On sm_90a: how many blocks, one above the other, share each slice of `b`. */
  readonly cluster?: number;
}

function specOf(name: string, options: MatmulOptions) {
  const best = productTiles()[0];
  const { rows = best[0], columns = best[1], stages, cluster } = options;
  return { name, tile: [rows, columns], stages, cluster };
}

function canMultiply<T, Out>(a: const_view<T, 2>, b: const_view<T, 2>, c: const_view<Out, 2>, transposedB = false) {
  const [k, n] = transposedB ? [b.shape[1], b.shape[0]] : b.shape;
  return a.shape[1] === k && c.shape[0] === a.shape[0] && c.shape[1] === n;
}

/** The block's tile of `a * b`. */
function multiply<T, Out>(a: const_view<T, 2>, b: const_view<T, 2>, c: const_view<Out, 2>, transposedB = false) {
  const [[top, left], sums, depth] = [corner(), zeros(c), productDepth<T>()];
  const [rows, columns] = sums.shape;
  stream(ceilDiv(a.shape[1], depth), (step) => [
    tileOf(a, [top, step * depth], [rows, depth]),
    transposedB ? tileOf(b, [left, step * depth], [columns, depth]) : tileOf(b, [step * depth, left], [depth, columns]),
  ]).forEach(([x, y]) => sums.addDot(x, transposedB ? y.transposed() : y, { tf32: true }));
  return sums;
}

export function makeMatmul<T extends number, Out extends number = T>(name: string, options: MatmulOptions = {}) {
  return tileKernel(
    {
      ...specOf(name, options),
      over: (_a, _b, c) => c.shape,
      expects: (a, b, c) => canMultiply(a, b, c, options.transposedB),
    },
    (a: const_tensor_map<T, 2>, b: const_tensor_map<T, 2>, c: tensor_map<Out, 2>) =>
      store(c, multiply(a, b, c, options.transposedB)),
  );
}

export interface Fusion<Extra> {
  /** Gives an element of the result from its sum, while that is still in a register. */
  readonly epilogue: (sum: f32, row: u32, column: u32, extra: Extra) => f32;
  /** What a launch must hold to, for the epilogue's sake. */
  readonly expects?: (extra: Extra, rows: u32, columns: u32) => bool;
}

/** The kernel takes one more parameter, of any type, and passes it to the epilogue. */
export function makeFusedMatmul<T extends number, Extra, Out extends number = T>(
  name: string,
  { epilogue, expects: suits = () => true }: Fusion<Extra>,
  options: MatmulOptions = {},
) {
  return tileKernel(
    {
      ...specOf(name, options),
      over: (_a, _b, _extra, c) => c.shape,
      expects: (a, b, extra, c) => canMultiply(a, b, c, options.transposedB) && suits(extra, c.shape[0], c.shape[1]),
    },
    (a: const_tensor_map<T, 2>, b: const_tensor_map<T, 2>, extra: Extra, c: tensor_map<Out, 2>) => {
      const sums = multiply(a, b, c, options.transposedB);
      store(c, sums.map((sum, row, column) => epilogue(sum, row, column, extra)));
    },
  );
}

/** `x * P(Z < x)` for a standard normal Z, to 1 part in 20,000 or within 1e-8, in ten instructions. */
export function gelu(x: f32): f32 {
  const size = Math.min(Math.abs(x), 6);
  // A minimax fit of log2(P(Z > size)).
  const high = ((2.299006e-5 * size - 0.0006111001) * size + 0.0071955667) * size - 0.051185343;
  const logTail = ((high * size - 0.46127191) * size - 1.1501743) * size - 1.0000648;
  return Math.max(x, 0) - size * fast.exp2(logTail);
}

/** `out = activation(x * transposed(weights) + bias)`. */
export function makeLinear<T extends number>(name: string, activation = (x: f32) => x, options: MatmulOptions = {}) {
  return makeFusedMatmul<T, const_view<T, 1>>(
    name,
    {
      epilogue: (sum, _row, column, bias) => activation(sum + bias.withUnitStride().get(column)),
      // The launch cannot tell by itself that a thread gets as far as the epilogue.
      expects: (bias, _rows, columns) => bias.shape[0] === columns && hasRuns(bias),
    },
    { ...options, transposedB: true },
  );
}
