// The separate passes that follow a plain product, where no fused one suits.

import type { const_view, f32, view } from "@tsuba/gpu/types.js";
import { corner, load, store, sum, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";
import type { WithSlope } from "./slopes.js";

const TILE = [8, 256] as const;

/** `slopes` holds the activation's inputs at first. */
export function makeActivation<T extends number>(name: string, activation: WithSlope) {
  return tileKernel({ name, tile: TILE, over: (out) => out.shape }, (out: view<T, 2>, slopes: view<T, 2>) => {
    const inputs = load(slopes);
    store(out, inputs.map((x) => activation(x)[0]));
    store(slopes, inputs.map((x) => activation(x)[1]));
  });
}

export function makeScaling<T extends number>(name: string) {
  return tileKernel({ name, tile: TILE, over: (_factors, out) => out.shape }, (factors: const_view<T, 2>, out: view<T, 2>) =>
    store(out, load(out).mul(load(factors))),
  );
}

/** Each row of `totals` gets the sums over a part of the rows of `x`. */
export function makeColumnSums<T extends number>(name: string) {
  const [rows, columns] = [32, 128];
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
