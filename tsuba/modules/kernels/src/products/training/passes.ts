// The separate passes that follow a plain product, where no fused one suits.

import type { Kernel } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { corner, load, store, sum, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";
import { GELUS, type WithSlope } from "./slopes.js";

const TILE = [8, 256] as const;
export const SUMMED = { rows: 32, columns: 128 };

/** `slopes` holds the activation's inputs at first. */
function makeActivation<T extends number>(name: string, activation: WithSlope) {
  return tileKernel({ name, tile: TILE, over: (out) => out.shape }, (out: view<T, 2>, slopes: view<T, 2>) => {
    const inputs = load(slopes);
    store(out, inputs.map((x) => activation(x)[0]));
    store(slopes, inputs.map((x) => activation(x)[1]));
  });
}

function makeScaling<T extends number>(name: string) {
  return tileKernel(
    { name, tile: TILE, over: (_factors, out) => out.shape },
    (factors: const_view<T, 2>, out: view<T, 2>) => store(out, load(out).mul(load(factors))),
  );
}

/** Each row of `totals` gets the sums over a part of the rows of `x`. */
function makeColumnSums<T extends number>(name: string) {
  const { rows, columns } = SUMMED;
  return tileKernel(
    { name, tile: [1, columns], threads: 256, over: (_x, totals) => totals.shape },
    (x: const_view<T, 2>, totals: view<f32, 2>) => {
      const [[part, left], sums] = [corner(), zeros([rows, columns])];
      for (let top = part * rows; top < x.shape[0]; top += totals.shape[0] * rows) {
        sums.set(sums.add(load(tileOf(x, [top, left], [rows, columns])).padded(0)));
      }
      store(totals, sum(sums, 0));
    },
  );
}

const makeAll = <T extends number>(type: string): { gelus: Kernel[]; scaling: Kernel; columnSums: Kernel } => ({
  gelus: GELUS.map(([form, gelu]) => makeActivation<T>(`${form}_gelu_slopes_${type}`, gelu)),
  scaling: makeScaling<T>(`times_slopes_${type}`),
  columnSums: makeColumnSums<T>(`column_sums_${type}`),
});

export const passes = { f32: makeAll<f32>("f32"), f16: makeAll<f16>("f16"), bf16: makeAll<bf16>("bf16") };
