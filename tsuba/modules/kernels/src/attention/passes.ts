// The kernels of both passes for one set of rules, and the routines that choose among them.

import { routine, staticAssert } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, view } from "@tsuba/gpu/types.js";
import { hasWholeGroups, sameShape } from "../runs.js";
import { hasAlignedRows, staged, withColumns, writeStaged } from "../staging.js";
import { type BackwardArrays, launchBackward, makeBackward } from "./backward.js";
import { listBlocks, makeLister } from "./blocks.js";
import { isBetter, otherTilesFor, type TileKind, TILES } from "./choice.js";
import { haveSameRows, makeForwardKernel, SIZES, tilingOf } from "./forward.js";
import type { Rules } from "./rules.js";

export type Heads<T> = const_view<T, 4>;

/** Kernels for heads of up to each of the `sizes`, which ascend. With `allTiles`, common sizes get several tiles. */
export function makeForward<T extends number, Given>(
  name: string,
  rules: Rules<Given>,
  sizes: readonly number[],
  allTiles = false,
) {
  const suffixOf = (kind: TileKind) => (kind === "usual" ? "" : `_${kind}`);
  const tiled = (size: number, kind: TileKind) => ({
    kind,
    kernel: makeForwardKernel<T, Given>(`${name}_${size}${suffixOf(kind)}`, size, rules, TILES[kind]),
    tiling: tilingOf(size, TILES[kind]),
  });
  return {
    lister: makeLister<Given>(name, rules),
    forms: sizes.map((size) => ({
      size,
      usual: tiled(size, "usual"),
      others: (allTiles ? otherTilesFor(size, rules.causal === true) : []).map((kind) => tiled(size, kind)),
    })),
  };
}

export function makePasses<T extends number, Given>(name: string, rules: Rules<Given>, sizes: readonly number[]) {
  const forward = makeForward<T, Given>(name, rules, sizes);
  return { forward, backward: makeBackward<T, Given>(`${name}_backward`, rules, sizes, forward.lister) };
}

export type Passes<T extends number, Given> = ReturnType<typeof makePasses<T, Given>>;

/** Whether the queries, keys and values fit together. */
export function areHeads(q: Heads<unknown>, k: Heads<unknown>, v: Heads<unknown>): bool {
  return k.shape[0] === q.shape[0] && hasWholeGroups(q, k) && k.shape[3] === q.shape[3] && haveSameRows(k, v);
}

/** In a routine. The arrays may have any layout. */
export function attend<T extends number, Given>(
  { lister, forms }: ReturnType<typeof makeForward<T, Given>>,
  inputs: Heads<T>[],
  out: view<T, 4>,
  logSumExp: view<f32, 3> | null,
  given: Given,
  scale: f32,
): void {
  const [batch, heads, queries] = out.shape;
  if (batch * heads * queries === 0 || (logSumExp === null && out.shape[3] === 0)) return;
  const suits = (x: Heads<T>): bool => hasAlignedRows<T>(x) && x.strides.every((stride) => stride >= 0);
  const [q, k, v] = inputs.map((x) => staged(x, suits(x)));
  const work = { stacks: batch * heads, queries, keys: k.shape[2], causal: lister.rules.causal === true };

  writeStaged(out, suits(out), (to) => {
    function launch({ kernel, tiling }: (typeof forms)[0]["usual"]): void {
      kernel.launch({}, q, k, v, to, logSumExp, scale, listBlocks<Given>(lister, q, k, given, tiling), given as any);
    }
    for (const { size, usual, others } of forms) {
      if (size === forms.at(-1)!.size || Math.max(q.shape[3], v.shape[3]) <= size) {
        for (const other of others) if (isBetter(other.kind, work)) return launch(other);
        return launch(usual);
      }
    }
  });
}

export const resultsOf = (q: Heads<unknown>, v: Heads<unknown>) => ({
  out: withColumns(q, v.shape[3]),
  logSumExp: q.shape.slice(0, 3),
});

export const gradientsOf = (q: const_view<unknown, any>, k: const_view<unknown, any>, v: const_view<unknown, any>) => ({
  dq: q.shape,
  dk: k.shape,
  dv: v.shape,
});

/** Whether the forward pass's results, and their gradients, have the shapes that it gives. */
function areResults(
  q: Heads<unknown>,
  v: Heads<unknown>,
  out: Heads<unknown>,
  logSumExp: const_view<f32, 3>,
  dOut: Heads<unknown>,
  dLogSumExp: const_view<f32, 3> | null,
): bool {
  const areLogs = haveSameRows(q, logSumExp) && (dLogSumExp === null || haveSameRows(q, dLogSumExp));
  return haveSameRows(q, out) && out.shape[3] === v.shape[3] && sameShape(out, dOut) && areLogs;
}

/** Routines that take a `given`. `withPasses` hands its closure the kernels that suit that. */
export function makeRoutines<T extends number, Given>(
  name: string,
  largest: number,
  withPasses: (given: Given, use: (passes: Passes<T, Given>) => void) => void,
  suits: (q: Heads<unknown>, k: Heads<unknown>, given: any) => bool = () => true,
) {
  const forward = routine(
    {
      name,
      results: (q, _k, v) => resultsOf(q, v),
      expects: (q, k, v, given) =>
        areHeads(q, k, v) && Math.max(q.shape[3], v.shape[3]) <= largest && suits(q, k, given),
    },
    (q: Heads<T>, k: Heads<T>, v: Heads<T>, given: Given, out: view<T, 4>, logSumExp: view<f32, 3>, scale: f32) =>
      withPasses(given, (passes) => attend<T, Given>(passes.forward, [q, k, v], out, logSumExp, given, scale)),
  );
  const backward = routine(
    {
      name: `${name}_backward`,
      results: gradientsOf,
      expects: (q, k, v, given, out, logSumExp, dOut, dLogSumExp) =>
        areHeads(q, k, v) && Math.max(q.shape[3], v.shape[3]) <= largest && suits(q, k, given) &&
        areResults(q, v, out, logSumExp, dOut, dLogSumExp),
    },
    (
      q: Heads<T>, k: Heads<T>, v: Heads<T>, given: Given,
      out: Heads<T>, logSumExp: const_view<f32, 3>, dOut: Heads<T>, dLogSumExp: const_view<f32, 3> | null,
      dq: view<T, 4>, dk: view<T, 4>, dv: view<T, 4>, scale: f32, deterministic: bool,
    ) => {
      const arrays: BackwardArrays<T> = { q, k, v, out, logSumExp, dOut, dLogSumExp, dq, dk, dv };
      withPasses(given, (passes) => launchBackward<T, Given>(passes.backward, arrays, given, scale, deterministic));
    },
  );
  return { forward, backward };
}

/** The routines `forward` and `backward` of attention with your own rules, for heads of up to `size`. */
export function makeAttentionPair<T extends number, Given = bool>(name: string, size: number, rules: Rules<Given>) {
  staticAssert(size >= 1 && size <= SIZES.at(-1)!, "a head has from 1 to 256 elements");
  const passes = makePasses<T, Given>(name, rules, [SIZES.find((fitting) => size <= fitting)!]);
  const suits = (q: Heads<unknown>, k: Heads<unknown>, given: any) => suitsRules<Given>(rules, q, k, given);
  return makeRoutines<T, Given>(name, size, (_given, use) => use(passes), suits);
}

/** Whether the arrays and numbers that the rules take from `given` suit these queries and keys. */
export function suitsRules<Given>(rules: Rules<Given>, q: Heads<unknown>, k: Heads<unknown>, given: Given): bool {
  const coversPairs = (array: Heads<unknown> | null | undefined) =>
    !array || (haveSameRows(q, array) && array.shape[3] === k.shape[2]);
  const offsets = rules.offsets?.(given);
  const areOffsets = !offsets || (offsets.queries.shape[0] === offsets.keys.shape[0] && offsets.keys.shape[0] > 0);
  return coversPairs(rules.seen?.(given)) && coversPairs(rules.bias?.(given)) && areOffsets;
}
