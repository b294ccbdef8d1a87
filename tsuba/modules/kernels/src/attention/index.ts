// Attention for any layout and size of head, by the kernel that suits the shape.

import {
  canJoinAxes, joinAxes, type Kernel, multiprocessorCount, overloads, routine, unroll,
} from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { makeAttention } from "./forward.js";
import { RANK, type Rank } from "../copy.js";
import { sameShape } from "../runs.js";
import { hasAlignedRows, isEmpty, staged, usualScale, writeStaged } from "../staging.js";

export { type AttentionOptions, makeAttention } from "./forward.js";

/** The kernels for heads of exactly 64 and 128, in tiles of 128 and of 64 queries, and for all heads up to 256. */
function kernelsFor<T extends number>(name: string, causal: boolean) {
  const exact = (size: number) => ({
    size,
    tall: makeAttention<T>(`${name}_${size}`, size, { causal }),
    short: makeAttention<T>(`${name}_${size}_short`, size, { causal, rows: 64 }),
  });
  const upTo = (size: number) => ({
    size,
    any: makeAttention<T>(`${name}_up_to_${size}`, size, { causal, narrower: true }),
  });
  return { causal, exact: [exact(64), exact(128)], upTo: [upTo(64), upTo(128), upTo(256)] };
}

/** In a routine. */
function attend<T extends number>(
  { causal, exact, upTo }: ReturnType<typeof kernelsFor<T>>,
  inputs: const_view<T, Rank>[],
  out: view<T, Rank>,
  scale: f32,
): void {
  if (isEmpty(out)) return;
  const suits = (x: const_view<T, Rank>): bool =>
    hasAlignedRows<T>(x) && canJoinAxes(x, 0, -4) && x.strides.every((stride) => stride >= 0);
  const [q, k, v] = inputs.map((x) => joinAxes(staged(x, suits(x)), 0, -4));
  const [batch, heads, queries, size] = q.shape;
  // Short tiles are slower, but fill more multiprocessors. Under a mask they also share the work out more evenly.
  const isShort = queries <= 64 || 2 * batch * heads * ceilDiv(queries, 64) <= (causal ? 3 : 2) * multiprocessorCount();

  writeStaged(out, suits(out), (to) => {
    const launch = (kernel: Kernel) => kernel.launch({}, q, k, v, joinAxes(to, 0, -4), scale);
    for (const form of exact) if (size === form.size) return isShort ? launch(form.short) : launch(form.tall);
    for (const form of upTo) if (size <= form.size) return launch(form.any);
  });
}

const sameBatches = (q: const_view<unknown, Rank>, k: const_view<unknown, Rank>): bool =>
  unroll(RANK - 3).every((axis) => q.shape[axis] === k.shape[axis]);

function routinesFor<T extends number>(name: string, causal: boolean) {
  type Input = const_view<T, Rank>;
  const kernels = kernelsFor<T>(name, causal);
  const scaled = routine(
    {
      name: `${name}_scaled`,
      padded: ["q", "k", "v", "out"],
      results: (q) => ({ out: q.shape }),
      expects: (q, k, v, out) => sameShape(q, out) && sameShape(k, v) && sameBatches(q, k) && q.shape[RANK - 1] <= 256,
    },
    (q: Input, k: Input, v: Input, out: view<T, Rank>, scale: f32) => attend<T>(kernels, [q, k, v], out, scale),
  );
  const usual = routine(
    { name, padded: ["q", "k", "v", "out"], results: (q) => ({ out: q.shape }) },
    (q: Input, k: Input, v: Input, out: view<T, Rank>) => scaled.launch({}, q, k, v, out, usualScale(q)),
  );
  return { scaled, usual };
}

function attentionOf(name: string, causal: boolean) {
  const [ofF16, ofBf16] = [routinesFor<f16>(`${name}_f16`, causal), routinesFor<bf16>(`${name}_bf16`, causal)];
  return overloads([ofF16.scaled, ofBf16.scaled, ofF16.usual, ofBf16.usual], {
    f16: { 64: ofF16.scaled, 128: ofF16.scaled },
    bf16: { 64: ofBf16.scaled, 128: ofBf16.scaled },
  });
}

export const attention = attentionOf("attention", false);
export const causalAttention = attentionOf("causal_attention", true);
