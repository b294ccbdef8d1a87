// Attention's backward pass for any rules, layout and size of head, by the kernels that suit it.

import { joinAxes, overloads, routine, scratch, splitAxis, targetHas } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { sameShape } from "../runs.js";
import { hasAlignedRows, hasShape, staged, writeStaged } from "../staging.js";
import { hasTransposedSums, rowKernelsOf } from "./backward-rows.js";
import { type Gradients, logFactorOf, makeByKeys, makeByQueries, tilingOf } from "./backward-tiles.js";
import { listBlocks, type Lister, makeLister } from "./blocks.js";
import type { Rules, Tiling } from "./rules.js";

/** `[batch, heads, tokens, size]`, in any layout. The values, and so `out`, may have another size than the keys. */
export interface BackwardArrays<T> {
  readonly q: const_view<T, 4>;
  readonly k: const_view<T, 4>;
  readonly v: const_view<T, 4>;
  readonly out: const_view<T, 4>;
  readonly logSumExp: const_view<f32, 3>;
  readonly dOut: const_view<T, 4>;
  readonly dLogSumExp: const_view<f32, 3> | null;
  readonly dq: view<T, 4>;
  readonly dk: view<T, 4>;
  readonly dv: view<T, 4>;
}

const SIZES = [64, 128, 256];
/** For each element of a head. */
const FEWEST_FUSED_KEYS = 10;

function formOf<T extends number, Given>(name: string, size: number, rules: Rules<Given>) {
  const byKeys = (gradients: Gradients) => ({
    tiling: tilingOf<T>(size, rules, gradients),
    kernel: makeByKeys<T, Given>(`${name}_${size}_${gradients}`, size, rules, gradients),
  });
  return {
    size,
    byQueries: {
      tiling: tilingOf<T>(size, rules, "q"),
      kernel: makeByQueries<T, Given>(`${name}_${size}_q`, size, rules),
    },
    byKeys: size > 128 ? [byKeys("k"), byKeys("v")] : [byKeys("kv")],
    fused: size > 128 ? undefined : byKeys("qkv"),
  };
}

/** The kernels for `launchBackward`, which suit heads of these sizes. It may share the forward pass's `lister`. */
export function makeBackward<T extends number, Given>(
  name: string,
  rules: Rules<Given>,
  sizes: readonly number[] = SIZES,
  lister: Lister<Given> = makeLister<Given>(name, rules),
) {
  const needed = SIZES.filter((size) => sizes.some((given) => SIZES.find((fitting) => given <= fitting) === size));
  return { lister, forms: needed.map((size) => formOf<T, Given>(name, size, rules)) };
}

export type Backward<T extends number, Given> = ReturnType<typeof makeBackward<T, Given>>;

function launchForm<T extends number, Given>(
  { size, byQueries, byKeys, fused }: Backward<T, Given>["forms"][number],
  lister: Lister<Given>,
  { q, k, v, out, logSumExp, dOut, dLogSumExp, dq, dk, dv }: BackwardArrays<T>,
  given: Given,
  scale: f32,
  deterministic: bool,
): void {
  const { noting, finishing } = rowKernelsOf<T>();
  const listed = (tiling: Tiling) => listBlocks<Given>(lister, q, k, given, tiling);
  // Only the copy engine makes the atomic sums cheap, and only many keys make up for clearing and converting them.
  const seenKeys = k.shape[2] - (lister.rules.causal ? Math.floor(Math.min(q.shape[2], k.shape[2]) / 2) : 0);
  const isFused = fused !== undefined && targetHas("90a") && !deterministic && seenKeys >= FEWEST_FUSED_KEYS * size;
  // The copy engine needs rows of whole 16 bytes.
  const [batch, heads, queries] = [q.shape[0], q.shape[1], ceilDiv(q.shape[2], 4) * 4];
  const notes = scratch<f32, 4>([batch, heads, 2, queries]);
  const sums = scratch<f32, 4>([batch, heads, isFused ? queries : 0, size]);
  noting[size].launch({}, out, dOut, logSumExp, dLogSumExp, notes, sums, logFactorOf(lister.rules));
  if (isFused) {
    const turned = hasTransposedSums(size) ? splitAxis(joinAxes(sums, 2, 3), 2, size) : sums;
    fused.kernel.launch({}, q, k, v, dOut, notes, dk, dv, turned, scale, listed(fused.tiling), given as any);
    return finishing[size].launch({}, turned, dq, scale);
  }
  const blocks = listed(byKeys[0].tiling);
  for (const { kernel } of byKeys) kernel.launch({}, q, k, v, dOut, notes, dk, dv, sums, scale, blocks, given as any);
  byQueries.kernel.launch({}, q, k, v, dOut, notes, dq, scale, listed(byQueries.tiling), given as any);
}

/** In a routine. Unless it is `deterministic`, the last bits of `dq` may differ from run to run. */
export function launchBackward<T extends number, Given>(
  { lister, forms }: Backward<T, Given>,
  arrays: BackwardArrays<T>,
  given: Given,
  scale: f32,
  deterministic: bool,
): void {
  const suits = (x: const_view<T, 4>): bool => hasAlignedRows<T>(x) && x.strides.every((stride) => stride >= 0);
  const [q, k, v, dOut] = [arrays.q, arrays.k, arrays.v, arrays.dOut].map((x) => staged(x, suits(x)));
  const write = (to: view<T, 4>, work: (ready: view<T, 4>) => void) => writeStaged(to, suits(to), work);
  write(arrays.dq, (dq) =>
    write(arrays.dk, (dk) =>
      write(arrays.dv, (dv) => {
        const ready = { ...arrays, q, k, v, dOut, dq, dk, dv };
        for (const form of forms) {
          const fits = form.size === forms.at(-1)!.size || Math.max(q.shape[3], v.shape[3]) <= form.size;
          if (fits) return launchForm<T, Given>(form, lister, ready, given, scale, deterministic);
        }
      })));
}

function routinesFor<T extends number>(name: string, causal: boolean) {
  type In = const_view<T, 4>;
  type Out = view<T, 4>;
  type Logs = const_view<f32, 3>;
  const backward = makeBackward<T, bool>(name, { causal });
  const either = routine(
    {
      name: `${name}_either`,
      results: (q, k, v) => ({ dq: q.shape, dk: k.shape, dv: v.shape }),
      expects: (q, _k, v, out, logSumExp, dOut, dLogSumExp) =>
        sameShape(out, dOut) && hasShape(logSumExp, out.shape.slice(0, 3)) && Math.max(q.shape[3], v.shape[3]) <= 256 &&
        (dLogSumExp === null || sameShape(logSumExp, dLogSumExp)),
    },
    (
      q: In, k: In, v: In, out: In, logSumExp: Logs, dOut: In, dLogSumExp: Logs | null,
      dq: Out, dk: Out, dv: Out, scale: f32, deterministic: bool,
    ) => {
      const arrays = { q, k, v, out, logSumExp, dOut, dLogSumExp, dq, dk, dv };
      launchBackward<T, bool>(backward, arrays, false, scale, deterministic);
    },
  );
  const fastest = routine(
    { name, results: (q, k, v) => ({ dq: q.shape, dk: k.shape, dv: v.shape }) },
    (q: In, k: In, v: In, out: In, logSumExp: Logs, dOut: In, dq: Out, dk: Out, dv: Out, scale: f32) =>
      either.launch({}, q, k, v, out, logSumExp, dOut, null, dq, dk, dv, scale, false),
  );
  return { either, fastest };
}

function backwardOf(name: string, causal: boolean) {
  const [ofF16, ofBf16] = [routinesFor<f16>(`${name}_f16`, causal), routinesFor<bf16>(`${name}_bf16`, causal)];
  return overloads([ofF16.either, ofBf16.either, ofF16.fastest, ofBf16.fastest]);
}

export const attentionBackward = backwardOf("attention_backward", false);
export const causalAttentionBackward = backwardOf("causal_attention_backward", true);
