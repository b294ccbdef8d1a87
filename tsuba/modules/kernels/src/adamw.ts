// A step of AdamW, for a list of tensors in one launch.

import { blockIdxX, isAligned, kernel, loadVec, sizeOf, storeVec, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import type { bf16, const_ptr, f16, f32, f64, global_ptr, u32 } from "@tsuba/gpu/types.js";

const [THREADS, VECTOR, ROUNDS] = [256, 4, 2];
const PIECE = THREADS * VECTOR * ROUNDS;

/** `1 - beta ** step`, given `1 - beta`. Written so, it would lose most of its digits in the first steps. */
const correction = (rest: f32, step: u32): f32 => -Math.expm1((step as f32) * Math.log1p(-rest));

function makeAdamW<T extends number>(name: string) {
  return kernel(
    {
      name,
      block: THREADS,
      lists: true,
      grid: (weights) => ceilDiv(weights.length, PIECE),
      expects: (weights, gradients, means, squares, masters, scale, _rate, beta1, beta2, _epsilon, _decay, step) =>
        gradients.length === weights.length && means.length === weights.length && squares.length === weights.length &&
        (masters === null || masters.length === weights.length) && (scale === null || scale.length === 1) &&
        beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1 && step >= 1,
    },
    (
      weights: global_ptr<T>, gradients: const_ptr<T>, means: global_ptr<f32>, squares: global_ptr<f32>,
      masters: global_ptr<f32> | null, scale: const_ptr<f32> | null,
      rate: f32, beta1: f64, beta2: f64, epsilon: f32, decay: f32, step: u32,
    ) => {
      const [rest1, rest2] = [(1 - beta1) as f32, (1 - beta2) as f32];
      const [pace, growth] = [rate / correction(rest1, step), 1 / Math.sqrt(correction(rest2, step))];
      const start = blockIdxX() * PIECE;
      const factor: f32 = scale === null ? 1 : scale[0];

      /** `precise` holds the weights as they are read: the masters, or else the weights themselves. */
      function update<Precise extends number>(precise: global_ptr<Precise>, hasMasters: boolean): void {
        /** Reads `count` neighbours, and gives the function that writes them. */
        function read(at: number, count: number): () => void {
          const widened = <Of extends number>(from: const_ptr<Of>) => loadVec(from, at, count).map((x) => x as f32);
          const [slopes, mean, square, kept] = [widened(gradients), widened(means), widened(squares), widened(precise)];
          const shown = hasMasters ? widened(weights) : kept;
          return () => {
            // A weight that is not its master's rounding has been changed, and the master must not undo that.
            const weight = kept.map((own, k) => (!hasMasters || (own as T) === shown[k] ? own : shown[k]));
            const scaled = slopes.map((slope) => slope * factor);
            const newMean = scaled.map((slope, k) => mean[k] + rest1 * (slope - mean[k]));
            const newSquare = scaled.map((slope, k) => (beta2 as f32) * square[k] + rest2 * slope * slope);
            const updated = weight.map(
              (old, k) => old * (1 - rate * decay) - (pace * newMean[k]) / (Math.sqrt(newSquare[k]) * growth + epsilon),
            );
            storeVec(means, at, newMean);
            storeVec(squares, at, newSquare);
            storeVec(precise, at, updated);
            if (hasMasters) storeVec(weights, at, updated);
          };
        }

        const hasVectors = <Of>(array: const_ptr<Of>) => isAligned(array, VECTOR * sizeOf<Of>());
        const isWhole = start + PIECE <= weights.length && hasVectors(weights) && hasVectors(gradients);
        if (isWhole && hasVectors(means) && hasVectors(squares) && hasVectors(precise)) {
          const writes = unroll(ROUNDS).map((round) => read(start + (round * THREADS + threadIdxX()) * VECTOR, VECTOR));
          for (const write of writes) write();
        } else {
          for (let at = start + threadIdxX(); at < Math.min(start + PIECE, weights.length); at += THREADS) read(at, 1)();
        }
      }

      if (masters === null) update(weights, false);
      else update(masters, true);
    },
  );
}

export const adamW = {
  f32: makeAdamW<f32>("adamw_f32"),
  f16: makeAdamW<f16>("adamw_f16"),
  bf16: makeAdamW<bf16>("adamw_bf16"),
};
