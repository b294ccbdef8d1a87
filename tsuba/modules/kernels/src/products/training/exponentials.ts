// The kernels of a last layer's cross-entropy on Hopper, which never write or read the logits.
//
// A softmax usually subtracts the row's greatest logit, which is known only after the whole product. The label's logit
// serves as well, and is known before. The product's epilogue can then take the exponentials, and bf16 has the range
// for them. They are the gradient already, but for a factor for each row, and the label's own element.

import {
  blockIdxX, fast, type Kernel, kernel, laneId, localArray, shfl, shflXor, syncwarp, targetHas, threadIdxX, threadIdxY,
  unroll,
} from "@tsuba/gpu/lang.js";
import {
  electOne, pack, sharedTiles, stmatrix, tmaStore, tmaStoreCommit, tmaStoreWait, unpack,
} from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f32, i64, u32, view } from "@tsuba/gpu/types.js";
import { greater, plus, warpReduce } from "../../collectives.js";
import { rowOfSum } from "../../fragments.js";
import { indexAt, type Indices } from "../../layers/indices.js";
import { dot } from "../../summing.js";
import { blockOf, type Form, gridOf, multiply, WARP_ROWS, warpsOf } from "./hopper.js";
import { addressOf, duringNextTile, PIECES, TILE, WIDTH, WORDS } from "./pieces.js";

type Matrix = const_view<bf16, 2>;

const [WARP, WARPS, VECTOR] = [32, 4, 8];
/** A greater sum, which is a loss above 46, would bring the row's factor too near the end of the type's range. */
const GREATEST_SUM = 1e20;

const vectorOf = (matrix: Matrix, row: number, column: number): f32[] =>
  matrix.withAlignedRows(VECTOR).row(row).loadVec(column, VECTOR).map((value) => value as f32);

/** The part of a logit that comes from the vector number `first`, and from each `apart` further on. */
function partOfLogit(x: Matrix, weights: Matrix, token: number, output: number, first: u32, apart: number): f32 {
  let sum: f32 = 0;
  for (let column = first * VECTOR; column + VECTOR <= x.shape[1]; column += apart * VECTOR) {
    sum += dot(vectorOf(x, token, column), vectorOf(weights, output, column));
  }
  return sum;
}

/** Gives each token its label's logit. A token with no class gets infinity, and so a row of zeros. */
const makeAnchors = (name: string) =>
  kernel(
    { name, block: [WARP, WARPS], grid: (x) => ceilDiv(x.shape[0], WARPS) },
    (x: Matrix, weights: Matrix, labels: Indices, anchors: view<f32, 1>, ignored: i64) => {
      const token = blockIdxX() * WARPS + threadIdxY();
      const label = token < x.shape[0] ? indexAt(labels, [token as u32]) : -1;
      const hasClass = label !== ignored && label >= 0 && label < weights.shape[0];
      const logit = warpReduce(hasClass ? partOfLogit(x, weights, token, label, threadIdxX(), WARP) : 0, plus);
      if (threadIdxX() === 0 && token < x.shape[0]) anchors.set(token, hasClass ? (logit as bf16) : Infinity);
    },
  );

/** `out` gets `exp(logit - anchor)`, and has whole pieces. `totals` gets their sums, a row for each column of tiles. */
function makeExponentials(name: string) {
  const form: Form = { ...TILE, turns: { a: false, b: true } };
  return kernel(
    { name, block: blockOf(form), grid: (_x, _w, _anchors, out) => gridOf(form, [1, out.shape[0], out.shape[1]]) },
    (x: Matrix, weights: Matrix, anchors: const_view<f32, 1>, out: view<bf16, 2>, totals: view<f32, 2>) =>
      multiply<bf16>(form, [x, weights], [1, out.shape[0], out.shape[1]], (warp) => {
        const tiles = sharedTiles<bf16>(warpsOf(form), WARP_ROWS, WIDTH);
        /** For each of the lane's two rows. */
        const [own, total] = [localArray<f32>(2), localArray<f32>(2)];

        function sendTotals(top: u32, left: u32): void {
          for (const half of unroll(2)) {
            const sum = [1, 2].reduce((all, lanes) => all + shflXor(all, lanes), total[half]);
            const [row, token] = [Math.floor(left / TILE.columns), top + rowOfSum(2 * half)];
            if (laneId() % 4 === 0 && row < totals.shape[0] && token < totals.shape[1]) totals.set(row, token, sum);
            total[half] = 0;
          }
        }

        return duringNextTile<bf16>(warp, {
          prepare(top, _left, piece) {
            if (piece > 0) return;
            for (const half of unroll(2)) {
              const token = top + rowOfSum(2 * half);
              own[half] = token < anchors.shape[0] ? anchors.get(token) : 0;
            }
          },
          send(sums, top, left, piece) {
            if (left < out.shape[1]) {
              if (electOne()) tmaStoreWait(0);
              syncwarp();
              for (const first of unroll(0, WORDS, 4)) {
                const words = unroll(4).map((i) => {
                  const shift = own[i % 2] * Math.LOG2E;
                  const [one, other] = unpack(sums[first + i]).map((sum) => (sum as f32) * Math.LOG2E - shift);
                  return pack<bf16>(fast.exp2(one), fast.exp2(other));
                });
                // The sums are of what is stored, so that the label's element can be taken out again.
                words.forEach((word, i) => unpack(word).forEach((value) => (total[i % 2] += value)));
                stmatrix(addressOf(tiles[warp], first), words);
              }
              syncwarp();
              if (electOne()) {
                tmaStore(out, [top, left], tiles[warp]);
                tmaStoreCommit();
              }
            }
            if (piece === PIECES - 1) sendTotals(top, left);
          },
        });
      }),
  );
}

/** A warp does one token again, from its greatest logit. Gives the other classes' sum, and the label's logarithm. */
function redo(x: Matrix, weights: Matrix, out: view<bf16, 2>, token: u32, label: i64): [others: f32, own: f32] {
  let [peak, others, own] = [-Infinity as f32, 0 as f32, 0 as f32];
  for (let output = laneId(); output < out.shape[1]; output += WARP) {
    const logit = partOfLogit(x, weights, token, output, 0, 1) as bf16;
    out.set(token, output, logit);
    peak = Math.max(peak, logit);
  }
  peak = warpReduce(peak, greater);
  for (let output = laneId(); output < out.shape[1]; output += WARP) {
    const shifted = out.get(token, output) - peak;
    const value = Math.exp(shifted) as bf16;
    out.set(token, output, value);
    if (output === label) own = shifted;
    else others += value;
  }
  syncwarp();
  return [warpReduce(others, plus), warpReduce(own, plus)];
}

interface Results {
  readonly losses: view<f32, 1>;
  readonly factors: view<f32, 1>;
}

/** A thread finishes each token. */
const makeLosses = (name: string) =>
  kernel(
    { name, block: WARP, grid: (x) => ceilDiv(x.shape[0], WARP) },
    (
      x: Matrix, weights: Matrix, labels: Indices, totals: const_view<f32, 2>, out: view<bf16, 2>, results: Results,
      ignored: i64,
    ) => {
      const token = (blockIdxX() * WARP + threadIdxX()) as u32;
      const label: i64 = token < x.shape[0] ? indexAt(labels, [token]) : ignored;
      const hasClass = label !== ignored && label >= 0 && label < out.shape[1];
      let [sum, others, own] = [0 as f32, 0 as f32, 0 as f32];
      if (hasClass) {
        for (let first = 0; first < totals.shape[0]; first += 16) {
          sum += unroll(16).map((i) => (first + i < totals.shape[0] ? totals.get(first + i, token) : 0)).reduce(plus);
        }
        others = Math.max(sum - out.get(token, label), 0);
      }
      syncwarp();
      for (let lane: u32 = 0; lane < WARP; lane++) {
        if (!shfl(sum >= GREATEST_SUM, lane)) continue;
        const found = redo(x, weights, out, shfl(token, lane), shfl(label, lane));
        if (lane === laneId()) [others, own] = found;
      }
      if (token >= x.shape[0]) return;
      if (hasClass) out.set(token, label, -others);
      const [whole, otherwise] = [others + Math.exp(own), label === ignored ? 0 : NaN];
      results.losses.set(token, !hasClass ? otherwise : own === 0 ? Math.log1p(others) : Math.log(whole) - own);
      results.factors.set(token, hasClass ? 1 / whole : otherwise);
    },
  );

export const forEntropy: Record<string, Kernel> = targetHas("90a")
  ? {
      anchors: makeAnchors("linear_entropy_anchors"),
      exponentials: makeExponentials("product_exponentials"),
      losses: makeLosses("linear_entropy_losses"),
    }
  : {};
