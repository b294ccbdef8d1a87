// Products for a mixture of experts, as routines: each group of rows has a matrix of its own.

import { multiprocessorCount, routine, scratch, swapAxes, targetHas } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, i32, u32, view } from "@tsuba/gpu/types.js";
import { byType, isEmpty } from "../staging.js";
import { dense, writeDense } from "./dense.js";
import {
  type GroupedForm, listTiles, makeGroupedOuter, makeGroupedProduct, orderOffsets, TILE_FIELDS,
} from "./grouped-kernels.js";

type Offsets = const_view<i32, 1>;

/** About how many rows share a pass over their matrix. */
const BAND_ROWS = 1024;

/** A large tile and a small one. */
const formsFor = (type: string): GroupedForm[] =>
  targetHas("90a") && type !== "f32"
    ? [{ rows: 128, columns: 256 }, { rows: 64, columns: 128 }]
    : [{ rows: 128, columns: 128 }, { rows: 64, columns: 64 }];

/** Large tiles need groups that fill more than one, and enough of them to keep the card busy. */
const suitsLarge = ({ rows, columns }: GroupedForm, [height, width]: readonly number[], groups: number) =>
  4 * height >= 5 * groups * rows && 2 * ceilDiv(height, rows) * ceilDiv(width, columns) >= multiprocessorCount();

function makeGrouped<T extends number>(type: string) {
  const forms = formsFor(type);
  const products = forms.flatMap((form, index) =>
    [false, true].map((isTurned) => {
      const name = `grouped_${type}_${form.rows}x${form.columns}_${isTurned ? "nt" : "nn"}`;
      return { index, isTurned, kernel: makeGroupedProduct<T>(name, form, isTurned) };
    }));
  const outerProduct = makeGroupedOuter<T>(`grouped_${type}_tn`, forms[0]);

  function multiply(x: const_view<T, 2>, matrices: const_view<T, 3>, offsets: Offsets, out: view<T, 2>): void {
    if (isEmpty(out)) return;
    const isTurned = matrices.strides[1] === 1 && (matrices.strides[2] !== 1 || matrices.shape[2] === 1);
    const [a, b] = [dense<T>(x), dense<T>(isTurned ? swapAxes(matrices, 1, 2) : matrices)];
    const [count, groups] = [x.shape[0], matrices.shape[0]];
    const isLarge = suitsLarge(forms[0], out.shape, groups);
    const [height, width] = [isLarge ? forms[0].rows : forms[1].rows, isLarge ? forms[0].columns : forms[1].columns];
    // Each group, and the rows on either side of them all, may end in a tile that is not full.
    const [down, across] = [Math.floor(count / height) + Math.min(groups + 2, count), ceilDiv(out.shape[1], width)];
    const tiles = scratch<u32, 2>([down * across, TILE_FIELDS]);
    listTiles.launch({}, offsets, tiles, count, across, height, width, Math.floor(BAND_ROWS / height));
    writeDense<T>(out, (to) => {
      for (const made of products) {
        if (made.index === (isLarge ? 0 : 1) && made.isTurned === isTurned) made.kernel.launch({}, a, b, tiles, to);
      }
    });
  }

  /** `inner` is the axis of the matrices along which the sums run. */
  const productAlong = (name: string, inner: 1 | 2) =>
    routine(
      {
        name,
        results: (x, weights) => ({ out: [x.shape[0], weights.shape[3 - inner]] }),
        expects: (x, weights, offsets) =>
          x.shape[1] === weights.shape[inner] && offsets.shape[0] === weights.shape[0] + 1 && weights.shape[0] > 0,
      },
      (x: const_view<T, 2>, weights: const_view<T, 3>, offsets: Offsets, out: view<T, 2>) =>
        multiply(x, inner === 1 ? weights : swapAxes(weights, 1, 2), offsets, out),
    );

  const outer = routine(
    {
      name: `grouped_outer_${type}`,
      results: (a, b, offsets) => ({ out: [offsets.shape[0] - 1, a.shape[1], b.shape[1]] }),
      expects: (a, b, offsets) => a.shape[0] === b.shape[0] && offsets.shape[0] > 0,
    },
    (a: const_view<T, 2>, b: const_view<T, 2>, offsets: Offsets, out: view<T, 3>) => {
      if (isEmpty(out)) return;
      const ordered = scratch<u32>([offsets.shape[0]]);
      orderOffsets.launch({}, offsets, ordered, a.shape[0]);
      writeDense<T>(out, (to) => outerProduct.launch({}, dense<T>(a), dense<T>(b), ordered, to));
    },
  );
  const [matmul, linear] = [productAlong(`grouped_matmul_${type}`, 1), productAlong(`grouped_linear_${type}`, 2)];
  return { matmul, linear, outer };
}

const [ofBf16, ofF16, ofF32] = [makeGrouped<bf16>("bf16"), makeGrouped<f16>("f16"), makeGrouped<f32>("f32")];

export const groupedMatmul = byType({ bf16: ofBf16.matmul, f16: ofF16.matmul, f32: ofF32.matmul });
export const groupedLinear = byType({ bf16: ofBf16.linear, f16: ofF16.linear, f32: ofF32.linear });
export const groupedOuter = byType({ bf16: ofBf16.outer, f16: ofF16.outer, f32: ofF32.outer });
