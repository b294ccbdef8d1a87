// The backward pass's kernels on the tensor cores. Each computes the weights again, from the log-sum-exps.
//
// One keeps a tile of keys and goes through the queries, and the other keeps queries and goes through the keys. The
// first can do the second's work too, by atomic sums, which takes five products for a pair of tiles in place of seven.

import { fast, sizeOf, staticAssert, targetHas, unroll } from "@tsuba/gpu/lang.js";
import { type const_tensor_map, intrinsic, type Packed, type tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bf16, bool, const_view, f32 } from "@tsuba/gpu/types.js";
import {
  columnOf, corner, dot, fetch, load, startDot, store, storeAdd, stream, type Tile, tileKernel, tileOf,
  zeros,
} from "@tsuba/tiles/index.js";
import { hasWholeGroups, sameShape } from "../runs.js";
import { hasTransposedSums } from "./backward-rows.js";
import { type Blocks, hasBlocks, type Rules, sightOf, type Tiling } from "./rules.js";

/** The gradients that a kernel gives. Heads of 256 leave registers for only one. */
export type Gradients = "q" | "k" | "v" | "kv" | "qkv";

export function tilingOf(size: number, gradients: Gradients, x: any = {}): Tiling {
  const side = gradients === "q" ? "queries" : "keys";
  if (!targetHas("90a")) return { side, rows: size > 64 ? 64 : 128, columns: size > 128 ? 16 : 32 };
  if (x.columns) return { side, rows: x.rows ?? 128, columns: x.columns };
  return { side, rows: 128, columns: size > 128 ? 48 : size > 64 ? 64 : 128 };
}

function specOf(name: string, size: number, rules: Rules<any>, gradients: Gradients, x: any) {
  return {
    name,
    tile: [tilingOf(size, gradients, x).rows, size],
    order: x.order ?? ((rules.causal || hasBlocks(rules)) && rules.offsets === undefined ? ("pairs" as const) : ("rows" as const)),
    early: true,
    ...(targetHas("90a") ? { stages: x.stages ?? 2, turns: x.turns, registers: x.registers ?? (gradients === "qkv" ? 240 : 232), cluster: x.cluster ?? 1 } : { threads: 128, stages: 2 }),
  };
}

/** A score that a rule has changed may be near the lowest f32, so it must not be scaled before the subtraction. */
export const logFactorOf = ({ score, bias }: Rules<any>): number => (score || bias ? 1 : Math.LOG2E);

type Sight = ReturnType<typeof sightOf<any>>;

function weightsOf(rules: Rules<any>, { factor }: Sight, scores: Tile<f32>, logs: Tile<f32>): Tile<f32> {
  if (logFactorOf(rules) === 1) return scores.zip(logs, (score, log) => fast.exp2((score - log) * Math.LOG2E));
  const toPower = factor * Math.LOG2E;
  return scores.zip(logs, (score, log) => fast.exp2(score * toPower - log));
}

/** The gradient of the scaled products, from that of the weights. With dropout, the weights lose those dropped. */
function gradientOf(
  rules: Rules<any>,
  sight: Sight,
  step: number,
  [products, weights, dWeights, means]: Tile<any>[],
): Tile<f32> {
  const whole = rules.dropout ? weights.map((weight) => weight) : weights;
  sight.drop([weights, dWeights], step);
  const dScores = whole.mul(dWeights.zip(means, (d, mean) => (rules.dropout ? d * sight.keptScale : d) - mean));
  if (rules.score === undefined) return dScores as Tile<f32>;
  // A hidden score may have any slope.
  return dScores.zip(sight.slopes(products), (d, slope): f32 => (d === 0 ? 0 : d * slope));
}

const pinFour = intrinsic(
  { ptx: "{ .reg .pred never; .reg .b32 n; mov.u32 n, %%nctaid.x; setp.eq.u32 never, n, 0; @never st.shared.v4.b32 [n], {%0, %1, %2, %3}; }" },
  (_a: Packed<bf16>, _b: Packed<bf16>, _c: Packed<bf16>, _d: Packed<bf16>): void => {},
);
const pinFloats = intrinsic(
  { ptx: "{ .reg .pred never; .reg .b32 n; mov.u32 n, %%nctaid.x; setp.eq.u32 never, n, 0; @never st.shared.v4.f32 [n], {%0, %1, %2, %3}; }" },
  (_a: f32, _b: f32, _c: f32, _d: f32): void => {},
);
function pinSome(tile: any, part: number): void {
  for (const i of unroll(0, tile.values.length * part, 4)) pinFloats(tile.values[i], tile.values[i + 1], tile.values[i + 2], tile.values[i + 3]);
}
function pin(tile: any): void {
  if (tile.packed !== undefined) for (const i of unroll(0, tile.packed.length, 4)) pinFour(tile.packed[i], tile.packed[i + 1], tile.packed[i + 2], tile.packed[i + 3]);
}

type Heads = const_view<unknown, 4>;

const haveSameStart = (a: Heads, b: Heads): bool => [0, 1, 2].every((axis) => a.shape[axis] === b.shape[axis]);

const inputsAgree = (size: number, q: Heads, k: Heads, v: Heads, dOut: Heads, notes: Heads): bool =>
  haveSameStart(q, dOut) && haveSameStart(k, v) && k.shape[0] === q.shape[0] && hasWholeGroups(q, k) &&
  k.shape[3] === q.shape[3] && dOut.shape[3] === v.shape[3] && Math.max(q.shape[3], v.shape[3]) <= size &&
  notes.shape[0] === q.shape[0] && notes.shape[1] === q.shape[1] && notes.shape[2] === 2;

const groupOf = (q: Heads, k: Heads) => Math.max(Math.floor(q.shape[1] / Math.max(k.shape[1], 1)), 1);

/** Gives `dk` and `dv`, or one of them. For `"qkv"` it also adds to `sums` what is `dq` before scaling. */
export function makeByKeys<T extends number, Given>(name: string, size: number, rules: Rules<Given>, gradients: Gradients, x: any = {}) {
  type Input = const_tensor_map<T, 4>;
  const [givesQ, givesK, givesV] = ["q", "k", "v"].map((letter) => gradients.includes(letter));
  return tileKernel(
    {
      ...specOf(name, size, rules, gradients, x),
      over: (_q, k) => [k.shape[0], k.shape[1], k.shape[2], size],
      expects: (q, k, v, dOut, notes, dk, dv) =>
        inputsAgree(size, q, k, v, dOut, notes) && sameShape(k, dk) && sameShape(v, dv),
    },
    (
      q: Input,
      k: Input,
      v: Input,
      dOut: Input,
      notes: const_tensor_map<f32, 4>,
      dk: tensor_map<T, 4>,
      dv: tensor_map<T, 4>,
      sums: tensor_map<f32, 4>,
      scale: f32,
      blocks: Blocks,
      given: Given,
    ) => {
      staticAssert(sizeOf<T>() === 2, "it takes f16 or bf16");
      const [[batch, keyHead, top], tiling] = [corner(), tilingOf(size, gradients, x)];
      const { rows, columns } = tiling;
      const keyTile = fetch(k);
      const keys = x.held?.includes("k") ? keyTile.load() : keyTile;
      const values = givesK ? (x.held?.includes("v") ? fetch(v).load() : fetch(v)) : undefined;
      const [dKeys, dValues] = [zeros([rows, givesK ? size : 1]), zeros([rows, givesV ? size : 1])];
      const sightAt = (head: number) =>
        sightOf<Given>(rules, given, blocks, { ...tiling, batch, head, top, queries: q.shape[2], keys: k.shape[2], scale });

      for (let member = 0; member < groupOf(q, k); member++) {
        const head = Math.min(keyHead * groupOf(q, k) + member, q.shape[1] - 1);
        const sight = sightAt(head);
        // A block takes a tile with many queries and then one with few. So all blocks need the same queries at a time.
        const isBackwards = givesQ && rules.causal === true && x.backwards !== false && 2 * top < k.shape[2];
        const sliceOf = (step: number) => (isBackwards ? sight.steps - 1 - step : step);
        const regionsFrom = (first: number) =>
          [
            tileOf(q, [batch, head, first, 0], [columns, size]),
            tileOf(dOut, [batch, head, first, 0], [columns, size]),
            tileOf(notes, [batch, head, 0, first], [2, columns]),
          ] as const;

        stream(sight.steps, (step) => regionsFrom(sight.startOf(sliceOf(step)))).forEach(([queries, dOuts, both], step) => {
          const slice = sliceOf(step);
          const ofScores = startDot(keys, queries.transposed());
          const ofWeights = values && startDot(values, dOuts.transposed());
          const products = ofScores.wait();
          // Keys past the edge are zeros, whose weights could overflow and spoil the queries' sums.
          const scores = givesQ ? sight.scores(products, slice).padded(-Infinity, 0) : sight.scores(products, slice);
          const weights = weightsOf(rules, sight, scores, both.slice([0, 0], [1, columns]).load());
          if (ofWeights === undefined) {
            sight.drop([weights], slice);
            return dValues.addDot(weights.to<T>(), dOuts);
          }
          if (x.exp) pinSome(weights, x.exp);
          const [dWeights, means] = [ofWeights.wait(), both.slice([1, 0], [1, columns]).load()];
          const dScores = gradientOf(rules, sight, slice, [products, weights, dWeights, means]).to<T>();
          const [halves, turned] = [weights.to<T>(), givesQ ? dScores.share() : undefined];
          if (x.pin) pin(halves);
          if (x.pin === 2) pin(dScores);
          if (givesV) dValues.addDot(halves, dOuts);
          dKeys.addDot(dScores, queries);
          if (x.rest) dKeys.inThreads(() => {});
          if (turned === undefined) return;
          const first = sight.startOf(slice);
          const aligned = x.aligned ?? true;
          if (hasTransposedSums(size)) {
            storeAdd(tileOf(sums, [batch, head, 0, first], [size, columns]), dot(keyTile.transposed(), turned), { aligned });
          } else {
            storeAdd(tileOf(sums, [batch, head, first, 0], [columns, size]), dot(turned.transposed(), keyTile), { aligned });
          }
        });
      }
      if (givesV) store(dv, rules.dropout ? dValues.mul(sightAt(0).keptScale) : dValues);
      if (givesK) store(dk, dKeys.mul(scale));
    },
  );
}

/** Gives `dq`. */
export function makeByQueries<T extends number, Given>(name: string, size: number, rules: Rules<Given>, x: any = {}) {
  type Input = const_tensor_map<T, 4>;
  return tileKernel(
    {
      ...specOf(name, size, rules, "q", x),
      over: (q) => [q.shape[0], q.shape[1], q.shape[2], size],
      expects: (q, k, v, dOut, notes, dq) => inputsAgree(size, q, k, v, dOut, notes) && sameShape(q, dq),
    },
    (
      q: Input,
      k: Input,
      v: Input,
      dOut: Input,
      notes: const_view<f32, 4>,
      dq: tensor_map<T, 4>,
      scale: f32,
      blocks: Blocks,
      given: Given,
    ) => {
      const [[batch, head, top], tiling] = [corner(), tilingOf(size, "q", x)];
      const keyHead = Math.min(Math.floor(head / groupOf(q, k)), k.shape[1] - 1);
      const place = { ...tiling, batch, head, top, queries: q.shape[2], keys: k.shape[2], scale };
      const sight = sightOf<Given>(rules, given, blocks, place);
      const [logs, means] = [0, 1].map((row) => load(columnOf(notes, [batch, head, row, top])));
      const queries = x.held?.includes("q") ? fetch(q).load() : fetch(q);
      const dOuts = x.held?.includes("o") ? fetch(dOut).load() : fetch(dOut);
      const sums = zeros([tiling.rows, size]);
      const slice = (of: Input, step: number) => tileOf(of, [batch, keyHead, sight.startOf(step), 0], [tiling.columns, size]);

      stream(sight.steps, (step) => [slice(k, step), slice(v, step)]).forEach(([keys, values], step) => {
        const [ofScores, ofWeights] = [startDot(queries, keys.transposed()), startDot(dOuts, values.transposed())];
        const products = ofScores.wait();
        const weights = weightsOf(rules, sight, sight.scores(products, step), logs);
        if (x.exp) pinSome(weights, x.exp);
        const dScores = gradientOf(rules, sight, step, [products, weights, ofWeights.wait(), means]).to<T>();
        if (x.pin) pin(dScores);
        sums.addDot(dScores, keys);
        if (x.rest) sums.inThreads(() => {});
      });
      store(dq, sums.mul(scale));
    },
  );
}
