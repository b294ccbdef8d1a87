// Dropout. Its mask depends only on the seed and the shape, so the same call on a gradient is the backward pass.

import { canJoinAxes, joinAxes, overloads, routine, scratch } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, f64, i64, u32, u64, view } from "@tsuba/gpu/types.js";
import { load, randomBits, store, tileKernel } from "@tsuba/tiles/index.js";
import type { Rank } from "../copy.js";
import { sameShape } from "../runs.js";
import { isEmpty, move } from "../staging.js";
import { asOneRow, fitsOneRow, SPEC } from "./elementwise.js";

function dropoutOf<T extends number>(name: string) {
  const masked = tileKernel(
    {
      name: `${name}_masked`,
      ...SPEC,
      over: (x) => x.shape,
      expects: (x, seed, out) => sameShape(x, out) && seed.shape[0] === 1,
    },
    (x: const_view<T, 2>, seed: const_view<i64, 1>, out: view<T, 2>, least: u32, scale: f32) => {
      const [values, random] = [load(x), randomBits(x, seed.get(0) as u64)];
      // A product, as in PyTorch, so that a NaN is never hidden.
      store(out, values.zip(random, (value, bits) => value * (bits < least ? 0 : scale)));
    },
  );
  return routine(
    {
      name,
      padded: ["x", "out"],
      results: (x) => ({ out: x.shape }),
      expects: (_x, seed, _out, probability) => seed.shape[0] === 1 && probability >= 0 && probability <= 1,
    },
    (x: const_view<T, Rank>, seed: const_view<i64, 1>, out: view<T, Rank>, probability: f64) => {
      if (isEmpty(out)) return;
      const [isDense, staysDense] = [canJoinAxes(x, 0, -1), canJoinAxes(out, 0, -1)];
      const [source, target] = [isDense, staysDense].map((isReady) =>
        scratch<T, Rank>([...x.shape.slice(0, -1), isReady ? 0 : x.shape[5]]),
      );
      if (!isDense) move(x, source);
      const [from, to] = [joinAxes(isDense ? x : source, 0, -2), joinAxes(staysDense ? out : target, 0, -2)];
      const least = Math.min(Math.floor(probability * 2 ** 32), 2 ** 32 - 1) as u32;
      const scale = (probability < 1 ? 1 / (1 - probability) : 0) as f32;
      if (fitsOneRow(to)) masked.launch({}, asOneRow(from), seed, asOneRow(to), least, scale);
      else masked.launch({}, from, seed, to, least, scale);
      if (!staysDense) move(target, out);
    },
  );
}

export const dropout = overloads([
  dropoutOf<bf16>("dropout_bf16"),
  dropoutOf<f16>("dropout_f16"),
  dropoutOf<f32>("dropout_f32"),
]);
