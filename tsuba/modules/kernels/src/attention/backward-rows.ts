// The backward pass's first and last kernels, which each go once over the queries. They serve every kind of attention.

import { type Kernel, typeName } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { columnOf, corner, load, store, sum, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";
import { sameShape } from "../runs.js";

/** The block's corner, with the heads counted from the last. So they meet the main kernel's where those are in the cache. */
function cornerFromTheEnd({ shape }: const_view<unknown, 4>): number[] {
  return corner().map((at, axis) => (axis < 2 ? Math.max(shape[axis] - 1 - at, 0) : at));
}

/**
 * Writes two rows of `notes` for each head: the log-sum-exps times `factor`, and each query's `out` times `dOut`, which
 * is the weighted mean of its weights' gradients. It also clears `sums`, which has a row for each query or none.
 */
function makeNoting<T extends number>(name: string, size: number) {
  const rows = 4096 / size;
  return tileKernel(
    {
      name,
      tile: [rows, size],
      early: true,
      over: (_out, _dOut, _logSumExp, _dLogSumExp, notes) => [notes.shape[0], notes.shape[1], notes.shape[3], size],
      expects: (out, dOut) => sameShape(out, dOut) && out.shape[3] <= size,
    },
    (
      out: const_view<T, 4>,
      dOut: const_view<T, 4>,
      logSumExp: const_view<f32, 3>,
      dLogSumExp: const_view<f32, 3> | null,
      notes: view<f32, 4>,
      sums: view<f32, 4>,
      factor: f32,
    ) => {
      const start = cornerFromTheEnd(notes);
      const [batch, head, top] = start;
      const logs = load(columnOf(logSumExp, [batch, head, top]));
      const means = sum(load(tileOf(out, start)).mul(load(tileOf(dOut, start))), 1);
      if (dLogSumExp !== null) means.set(means.sub(load(columnOf(dLogSumExp, [batch, head, top]))));
      store(tileOf(sums, start), zeros([rows, size]));
      // A query that sees no key has only scores of -Infinity, from which any number can be taken.
      store(columnOf(notes, [batch, head, 0, top]), logs.map((log): f32 => (log === -Infinity ? 0 : log * factor)));
      store(columnOf(notes, [batch, head, 1, top]), means);
    },
  );
}

/** `dq = scale * sums`. With `isTransposed` the sums have the queries last. */
function makeFinishing<T extends number>(name: string, size: number, isTransposed: boolean) {
  // A larger tile would be turned in two passes.
  const rows = isTransposed ? 16 : 32;
  return tileKernel(
    { name, tile: [rows, size], early: true, over: (_sums, dq) => [dq.shape[0], dq.shape[1], dq.shape[2], size] },
    (sums: const_view<f32, 4>, dq: view<T, 4>, scale: f32) => {
      const start = cornerFromTheEnd(dq);
      const [batch, head, top] = start;
      const region = isTransposed ? tileOf(sums, [batch, head, 0, top], [size, rows]) : tileOf(sums, start);
      const scaled = load(region).mul(scale).to<T>();
      store(tileOf(dq, start), isTransposed ? scaled.transposed() : scaled);
    },
  );
}

/** A product's sums need 128 rows to keep two warpgroups busy, and a step has that many queries only for small heads. */
export const hasTransposedSums = (size: number): boolean => size > 64;

function kernelsOf<T extends number>(type: string) {
  const noting = (size: number) => makeNoting<T>(`attention_notes_${type}_${size}`, size);
  const finishing = (size: number) => makeFinishing<T>(`attention_dq_${type}_${size}`, size, hasTransposedSums(size));
  return {
    noting: { 64: noting(64), 128: noting(128), 256: noting(256) } as Record<number, Kernel>,
    finishing: { 64: finishing(64), 128: finishing(128) } as Record<number, Kernel>,
  };
}

const rowKernels: Record<string, ReturnType<typeof kernelsOf<any>>> = {
  f16: kernelsOf<f16>("f16"),
  bf16: kernelsOf<bf16>("bf16"),
};

/** In a routine. */
export const rowKernelsOf = <T>() => rowKernels[typeName<T>()];
