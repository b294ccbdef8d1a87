// Attention's backward pass for any rules, layout and size of head, by the kernels that suit it.

import { joinAxes, scratch, splitAxis, targetHas, typeName } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, view } from "@tsuba/gpu/types.js";
import { hasAlignedRows, staged, writeStaged } from "../staging.js";
import { hasTransposedSums, rowKernels } from "./backward-rows.js";
import { type Gradients, logFactorOf, makeByKeys, makeByQueries, tilingOf } from "./backward-tiles.js";
import { listBlocks, type Lister, makeLister } from "./blocks.js";
import type { Rules } from "./rules.js";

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

/** Gives a function for a routine, which takes heads up to the greatest of `sizes`. */
export function makeBackward<T extends number, Given>(
  name: string,
  rules: Rules<Given>,
  sizes: readonly number[] = SIZES,
  lister: Lister<Given> = makeLister<Given>(name, rules),
  x: any = {},
) {
  const needed = SIZES.filter((size) => sizes.some((given) => SIZES.find((fitting) => given <= fitting) === size));
  const forms = needed.map((size) => {
    const byKeys = (gradients: Gradients) => ({
      tiling: tilingOf(size, gradients, x[gradients]),
      kernel: makeByKeys<T, Given>(`${name}_${size}_${gradients}`, size, rules, gradients, x[gradients]),
    });
    return {
      size,
      byQueries: makeByQueries<T, Given>(`${name}_${size}_q`, size, rules, x.q),
      byKeys: size > 128 ? [byKeys("k"), byKeys("v")] : [byKeys("kv")],
      fused: size <= 128 ? byKeys("qkv") : undefined,
    };
  });
  const suits = (x: const_view<T, 4>): bool => hasAlignedRows<T>(x) && x.strides.every((stride) => stride >= 0);

  function launch(form: (typeof forms)[number], arrays: BackwardArrays<T>, given: Given, scale: f32, deterministic: bool) {
    const { q, k, v, out, logSumExp, dOut, dLogSumExp, dq, dk, dv } = arrays;
    const [{ size, byQueries, byKeys, fused }, { noting, finishing }] = [form, rowKernels[typeName<T>()]];
    // Only the copy engine makes the atomic sums cheap.
    const isFused = fused !== undefined && targetHas("90a") && !deterministic;
    // The copy engine needs rows of whole 16 bytes.
    const [batch, heads, queries] = [q.shape[0], q.shape[1], ceilDiv(q.shape[2], 4) * 4];
    const notes = scratch<f32, 4>([batch, heads, 2, queries]);
    const sums = scratch<f32, 4>([batch, heads, isFused ? queries : 0, size]);
    noting[size].launch({}, out, dOut, logSumExp, dLogSumExp, notes, sums, logFactorOf(rules));
    if (isFused) {
      const turned = hasTransposedSums(size) ? splitAxis(joinAxes(sums, 2, 3), 2, size) : sums;
      const blocks = listBlocks<Given>(lister, q, k, given, fused.tiling);
      fused.kernel.launch({}, q, k, v, dOut, notes, dk, dv, turned, scale, blocks, given);
      return finishing[size].launch({}, turned, dq, scale);
    }
    const blocks = listBlocks<Given>(lister, q, k, given, byKeys[0].tiling);
    for (const { kernel } of byKeys) kernel.launch({}, q, k, v, dOut, notes, dk, dv, sums, scale, blocks, given);
    const ofQueries = listBlocks<Given>(lister, q, k, given, tilingOf(size, "q", x.q));
    byQueries.launch({}, q, k, v, dOut, notes, dq, scale, ofQueries, given);
  }

  return (arrays: BackwardArrays<T>, given: Given, scale: f32, deterministic: bool): void => {
    const [q, k, v, dOut] = [arrays.q, arrays.k, arrays.v, arrays.dOut].map((x) => staged(x, suits(x)));
    const write = (to: view<T, 4>, work: (ready: view<T, 4>) => void) => writeStaged(to, suits(to), work);
    write(arrays.dq, (dq) =>
      write(arrays.dk, (dk) =>
        write(arrays.dv, (dv) => {
          for (const form of forms) {
            const fits = form.size === needed.at(-1) || Math.max(q.shape[3], v.shape[3]) <= form.size;
            if (fits) return launch(form, { ...arrays, q, k, v, dOut, dq, dk, dv }, given, scale, deterministic);
          }
        })));
  };
}
