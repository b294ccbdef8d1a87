// The product for a layer's weights' gradient on Hopper, which adds up the bias's gradient on the way.

import { type Kernel, kernel, laneId, localArray, shflXor, targetHas, unroll } from "@tsuba/gpu/lang.js";
import { fenceProxyAsync, ldmatrix, tileAddr, unpack } from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f16, f32, u32, view } from "@tsuba/gpu/types.js";
import { plus } from "../../collectives.js";
import { columnOfSum, rowOfSum } from "../../fragments.js";
import { pairwise } from "../../summing.js";
import { makeJoin } from "../kernels.js";
import { blockOf, DEPTH, type Form, gridOf, multiply, WARP_ROWS } from "./hopper.js";

export type Size = Pick<Form, "rows" | "columns">;

/**
 * `parts` gets `transposed(dy) * x` for each part of their rows. `totals` gets partial sums of `dy`'s columns: a row
 * for each part and each column of tiles, since the tiles that share a slice of `dy` take turns at adding it up.
 */
export function makeWeightsProduct<T extends number>(name: string, size: Size) {
  const form: Form = { ...size, turns: { a: true, b: false } };
  return kernel(
    { name, block: blockOf(form), grid: (_dy, _x, parts) => gridOf(form, parts.shape) },
    (dy: const_view<T, 2>, x: const_view<T, 2>, parts: view<f32, 3>, totals: view<f32, 2>) =>
      multiply<T>(form, [dy, x], parts.shape, (warp) => {
        const across = ceilDiv(parts.shape[2], form.columns) as u32;
        const own = localArray<f32>(2);
        let turn: u32 = 0;
        return {
          inStep(_step, _steps, slice, { left }) {
            const isOwn = turn * form.columns === left;
            turn = turn + 1 < across ? turn + 1 : 0;
            if (!isOwn) return;
            for (const half of unroll(2)) {
              const words = unroll(0, DEPTH, 32).flatMap((row) =>
                ldmatrix(tileAddr(slice, row + laneId(), warp * WARP_ROWS + 8 * half), 4, { transposed: true }));
              own[half] += pairwise(words.flatMap((word) => unpack(word).map((value) => value as f32)), plus);
            }
            fenceProxyAsync(); // The compiler's own would come in every step.
          },
          beforeSums({ part, top, left }) {
            for (const half of unroll(2)) {
              const total = [1, 2].reduce((sum, lanes) => sum + shflXor(sum, lanes), own[half]);
              const [row, column] = [part * across + Math.floor(left / form.columns), top + rowOfSum(2 * half)];
              const isInside = row < totals.shape[0] && column < totals.shape[1];
              if (laneId() % 4 === 0 && isInside) totals.set(row, column, total);
              own[half] = 0;
            }
            turn = 0;
          },
          withSums(sums, { part, top, left }) {
            const plane = parts.withAlignedRows(2).row(Math.min(part, parts.shape[0] - 1));
            const to = plane.slice(top).slice(left, undefined, 1);
            for (const i of unroll(0, sums.length, 2)) {
              const [row, column] = [rowOfSum(i), columnOfSum(i)];
              if (row < to.shape[0] && column + 1 < to.shape[1]) to.storeVec(row, column, sums.slice(i, i + 2));
            }
          },
          atEnd() {},
        };
      }),
  );
}

export const SIZES: Size[] = [{ rows: 128, columns: 256 }, { rows: 192, columns: 192 }];

const makeAll = <T extends number>(type: string) => ({
  products: SIZES.map((size) => makeWeightsProduct<T>(`product_weights_${type}_${size.rows}x${size.columns}`, size)),
  join: makeJoin<T>(`product_weights_${type}_join`, (sum) => sum),
});

export const forWeights: Record<string, { products: Kernel[]; join: Kernel }> = targetHas("90a")
  ? { f16: makeAll<f16>("f16"), bf16: makeAll<bf16>("bf16") }
  : {};
