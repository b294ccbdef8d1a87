// The backward pass's kernels on the tensor cores. Each computes the weights again, from the log-sum-exps.
//
// One keeps a tile of keys and goes through the queries, and the other keeps queries and goes through the keys. The
// first can do the second's work too, by atomic sums, which takes five products for a pair of tiles in place of seven.

import { fast, sizeOf, staticAssert, targetHas } from "@tsuba/gpu/lang.js";
import type { const_tensor_map, tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32 } from "@tsuba/gpu/types.js";
import {
  columnOf, computeNow, corner, dot, fetch, load, type SharedTile, startDot, store, storeAdd, stream, type Tile,
  tileKernel, tileOf, widened, zeros,
} from "@tsuba/tiles/index.js";
import { hasWholeGroups, sameShape } from "../runs.js";
import { hasTransposedSums } from "./backward-rows.js";
import { type Blocks, hasBlocks, type Rules, sightOf, type Tiling } from "./rules.js";

/** The gradients that a kernel gives. Heads of 256 leave registers for only one. */
export type Gradients = "q" | "k" | "v" | "kv" | "qkv";

/**
 * Whether a step packs its weights before it computes their gradients. That leaves registers for more queries, and
 * wider products read less shared memory. But a score's slope and dropout need more than the packed weights,
 * and only bf16, which has room for 2 ** 20, is unpacked fast enough.
 */
const packsEarly = <T extends number>(size: number, { score, dropout }: Rules<any>, gradients: Gradients): boolean =>
  targetHas("90a") && size === 128 && gradients === "qkv" && (score ?? dropout) === undefined &&
  Number.isFinite((2 ** 20) as T);

export function tilingOf<T extends number>(size: number, rules: Rules<any>, gradients: Gradients): Tiling {
  const side = gradients === "q" ? "queries" : "keys";
  if (!targetHas("90a")) return { side, rows: size > 64 ? 64 : 128, columns: size > 128 ? 16 : 32 };
  if (size > 128 || packsEarly<T>(size, rules, gradients)) return { side, rows: 128, columns: size > 128 ? 48 : 96 };
  // A rule's own work needs registers too. The fused kernel for small heads cannot do with fewer queries.
  const isWide = gradients === "qkv" ? size === 64 : (gradients === "q" || size === 64) && !needsRegisters(rules);
  return { side, rows: 128, columns: isWide ? 128 : 64 };
}

const needsRegisters = ({ score, dropout }: Rules<any>): boolean => (score ?? dropout) !== undefined;

function specOf<T extends number>(name: string, size: number, rules: Rules<any>, gradients: Gradients) {
  const { rows, columns } = tilingOf<T>(size, rules, gradients);
  const isUneven = (rules.causal || hasBlocks(rules)) && rules.offsets === undefined;
  const stages = gradients !== "qkv" && size * columns <= 8192 ? 3 : 2;
  const registers = gradients === "qkv" && size > 64 ? (240 as const) : (232 as const);
  return {
    name,
    tile: [rows, size],
    order: isUneven ? ("pairs" as const) : ("rows" as const),
    early: true,
    ...(targetHas("90a") ? { stages, registers, cluster: 1 } : { threads: 128, stages: 2 }),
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
  slice: number,
  [products, weights, dWeights, means]: Tile<any>[],
): Tile<f32> {
  const whole = rules.dropout ? weights.map((weight) => weight) : weights;
  sight.drop([weights, dWeights], slice);
  const dScores = whole.mul(dWeights.zip(means, (d, mean) => (rules.dropout ? d * sight.keptScale : d) - mean));
  if (rules.score === undefined) return dScores as Tile<f32>;
  // A hidden score may have any slope.
  return dScores.zip(sight.slopes(products), (d, slope): f32 => (d === 0 ? 0 : d * slope));
}

/** Waits for the products that add to these sums. Their operands and the next step's sums do not fit in registers. */
const awaitSums = (sums: Tile<f32>): void => sums.inThreads(() => {});

type Heads = const_view<unknown, 4>;

const haveSameStart = (a: Heads, b: Heads): bool => [0, 1, 2].every((axis) => a.shape[axis] === b.shape[axis]);

const inputsAgree = (size: number, q: Heads, k: Heads, v: Heads, dOut: Heads, notes: Heads): bool =>
  haveSameStart(q, dOut) && haveSameStart(k, v) && k.shape[0] === q.shape[0] && hasWholeGroups(q, k) &&
  k.shape[3] === q.shape[3] && dOut.shape[3] === v.shape[3] && Math.max(q.shape[3], v.shape[3]) <= size &&
  notes.shape[0] === q.shape[0] && notes.shape[1] === q.shape[1] && notes.shape[2] === 2;

const groupOf = (q: Heads, k: Heads) => Math.max(Math.floor(q.shape[1] / Math.max(k.shape[1], 1)), 1);

/** What a block keeps of its keys, and the steps that add to their gradients. The scores have a row for each key. */
function keysOfBlock<T extends number>(
  size: number,
  rules: Rules<any>,
  gradients: Gradients,
  [k, v]: const_view<T, 4>[],
) {
  const [givesQ, givesK, givesV] = ["q", "k", "v"].map((letter) => gradients.includes(letter));
  const { rows, columns } = tilingOf<T>(size, rules, gradients);
  const [keys, values] = [fetch(k), givesK ? fetch(v) : undefined];
  const [dKeys, dValues] = [zeros([rows, givesK ? size : 1]), zeros([rows, givesV ? size : 1])];

  const rowOf = (notes: SharedTile<f32>, row: number) => notes.slice([row, 0], [1, columns]).load();

  function weigh(sight: Sight, slice: number, products: Tile<number>, notes: SharedTile<f32>): Tile<f32> {
    const scores = sight.scores(products, slice);
    // Keys past the edge are zeros, whose weights could overflow and spoil the queries' sums.
    return weightsOf(rules, sight, givesQ ? scores.padded(-Infinity, 0) : scores, rowOf(notes, 0));
  }

  /** What these keys add to the sums for `dq`. It takes the rows of all warps, which meet in shared memory. */
  const startQueries = (dScores: SharedTile<T>) =>
    hasTransposedSums(size) ? startDot(keys.transposed(), dScores) : startDot(dScores.transposed(), keys);

  type Step = readonly [queries: SharedTile<T>, dOuts: SharedTile<T>, notes: SharedTile<f32>];

  function addInTwoTurns(sight: Sight, slice: number, [queries, dOuts, notes]: Step): Tile<number> | undefined {
    const ofScores = startDot(keys, queries.transposed());
    const ofWeights = values && startDot(values, dOuts.transposed());
    const products = ofScores.wait();
    const weights = weigh(sight, slice, products, notes);
    if (ofWeights === undefined) {
      sight.drop([weights], slice);
      dValues.addDot(weights.to<T>(), dOuts);
      return undefined;
    }
    const dScores = gradientOf(rules, sight, slice, [products, weights, ofWeights.wait(), rowOf(notes, 1)]).to<T>();
    const [halves, shared] = [weights.to<T>(), givesQ ? dScores.share() : undefined];
    if (gradients === "kv" && columns > 64) for (const tile of [halves, dScores]) computeNow(tile);
    if (givesV) dValues.addDot(halves, dOuts);
    dKeys.addDot(dScores, queries);
    if (shared !== undefined) return startQueries(shared).wait();
    awaitSums(dKeys);
    return undefined;
  }

  /** The last two turns each start with the product that the warpgroup then works on. */
  function addInThreeTurns(sight: Sight, slice: number, [queries, dOuts, notes]: Step): Tile<number> {
    const weights = weigh(sight, slice, dot(keys, queries.transposed()), notes).to<T>();
    const ofWeights = startDot(values!, dOuts.transposed());
    dValues.addDot(weights, dOuts, { background: true });
    const dWeights = ofWeights.wait();
    const dScores = widened(weights).mul(dWeights.sub(rowOf(notes, 1))).to<T>();
    const ofQueries = startQueries(dScores.share());
    dKeys.addDot(dScores, queries, { background: true });
    return ofQueries.wait();
  }

  return { dKeys, dValues, add: packsEarly<T>(size, rules, gradients) ? addInThreeTurns : addInTwoTurns };
}

/** Gives `dk` and `dv`, or one of them. For `"qkv"` it also adds to `sums` what is `dq` before scaling. */
export function makeByKeys<T extends number, Given>(
  name: string,
  size: number,
  rules: Rules<Given>,
  gradients: Gradients,
) {
  type Input = const_tensor_map<T, 4>;
  return tileKernel(
    {
      ...specOf<T>(name, size, rules, gradients),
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
      const [[batch, keyHead, top], tiling] = [corner(), tilingOf<T>(size, rules, gradients)];
      const { dKeys, dValues, add } = keysOfBlock<T>(size, rules, gradients, [k, v]);
      const place = { ...tiling, batch, top, queries: q.shape[2], keys: k.shape[2], scale };
      const sightOfHead = (head: number) => sightOf<Given>(rules, given, blocks, { ...place, head });

      for (let member = 0; member < groupOf(q, k); member++) {
        const head = Math.min(keyHead * groupOf(q, k) + member, q.shape[1] - 1);
        const sight = sightOfHead(head);
        const rowsOf = (of: any, first: number) => tileOf(of, [batch, head, first, 0], [tiling.columns, size]);
        const columnsOf = (of: any, first: number, rows: number) =>
          tileOf(of, [batch, head, 0, first], [rows, tiling.columns]);
        const regionsFrom = (first: number) =>
          [rowsOf(q, first), rowsOf(dOut, first), columnsOf(notes, first, 2)] as const;

        stream(sight.steps, (step) => regionsFrom(sight.startOf(step))).forEach((tiles, step) => {
          const part = add(sight, step, tiles as any);
          if (part === undefined) return;
          const first = sight.startOf(step);
          const region = hasTransposedSums(size) ? columnsOf(sums, first, size) : rowsOf(sums, first);
          storeAdd(region, part, { aligned: true });
        });
      }
      if (gradients.includes("v")) store(dv, rules.dropout ? dValues.mul(sightOfHead(0).keptScale) : dValues);
      if (gradients.includes("k")) store(dk, dKeys.mul(scale));
    },
  );
}

/** Gives `dq`. */
export function makeByQueries<T extends number, Given>(name: string, size: number, rules: Rules<Given>) {
  type Input = const_tensor_map<T, 4>;
  return tileKernel(
    {
      ...specOf<T>(name, size, rules, "q"),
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
      const [[batch, head, top], tiling] = [corner(), tilingOf<T>(size, rules, "q")];
      const keyHead = Math.min(Math.floor(head / groupOf(q, k)), k.shape[1] - 1);
      const place = { ...tiling, batch, head, top, queries: q.shape[2], keys: k.shape[2], scale };
      const sight = sightOf<Given>(rules, given, blocks, place);
      const [logs, means] = [0, 1].map((row) => load(columnOf(notes, [batch, head, row, top])));
      // Keeping small heads in registers frees their tiles early, and saves shared memory's bandwidth.
      const [queries, dOuts] = [q, dOut].map((of) => (targetHas("90a") && size === 64 ? fetch(of).load() : fetch(of)));
      const sums = zeros([tiling.rows, size]);
      const rowsOf = (of: Input, step: number) =>
        tileOf(of, [batch, keyHead, sight.startOf(step), 0], [tiling.columns, size]);

      stream(sight.steps, (step) => [rowsOf(k, step), rowsOf(v, step)]).forEach(([keys, values], step) => {
        const [ofScores, ofWeights] = [startDot(queries, keys.transposed()), startDot(dOuts, values.transposed())];
        const products = ofScores.wait();
        const weights = weightsOf(rules, sight, sight.scores(products, step), logs);
        const dScores = gradientOf(rules, sight, step, [products, weights, ofWeights.wait(), means]).to<T>();
        if (size === 64) computeNow(dScores);
        sums.addDot(dScores, keys);
        awaitSums(sums);
      });
      store(dq, sums.mul(scale));
    },
  );
}
