import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { max, store, strip, tileKernel } from "@tsuba/tiles/index.js";
import { expFor, FOR_HALVES, rowSpec, sumFor } from "./rows/common.js";
import { sameShape, type TileOptions } from "./runs.js";

/** The softmax of each row, computed in f32. */
export function makeSoftmax<T extends number>(name: string, options: TileOptions = {}) {
  return tileKernel(
    { name, ...rowSpec(options), over: (x) => [x.shape[0], 1], expects: (x, out) => sameShape(x, out) },
    (x: const_view<T, 2>, out: view<T, 2>) => {
      const row = strip(x).to<f32>();
      // The peak is subtracted before anything is rounded, so its power is exactly 1 and no power is greater.
      const peak = max(row);
      const powers = row.map((value) => expFor<T>(value - peak));
      store(out, powers.mul((1 / sumFor<T>(powers)) as f32));
    },
  );
}

export const softmax = {
  f32: makeSoftmax<f32>("softmax_f32", { minBlocks: 5 }),
  f16: makeSoftmax<f16>("softmax_f16", { ...FOR_HALVES, minBlocks: 6 }),
  bf16: makeSoftmax<bf16>("softmax_bf16", { ...FOR_HALVES, minBlocks: 6 }),
};
