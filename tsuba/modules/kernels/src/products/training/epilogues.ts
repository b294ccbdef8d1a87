// Products for Hopper that go through an activation, and back.

import {
  bitcast, type Kernel, kernel, laneId, loadVec, reinterpret, shfl, syncwarp, targetHas, threadIdxX, unroll,
} from "@tsuba/gpu/lang.js";
import {
  electOne, ldmatrix, mbarrierArrive, mbarrierInit, mbarriers, mbarrierWait, pack, type Packed, packedMul, sharedTiles,
  stmatrix, tmaLoad, tmaStore, tmaStoreCommit, tmaStoreWait, unpack,
} from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f16, f32, u32, view } from "@tsuba/gpu/types.js";
import { blockOf, type Form, gridOf, multiply, WARP_ROWS, warpsOf } from "./hopper.js";
import { addressOf, duringNextTile, TILE, WIDTH, WORDS } from "./pieces.js";
import { GELUS, type WithSlope } from "./slopes.js";

type Matrix<T> = const_view<T, 2>;

/** `out = activation(x * transposed(weights) + bias)`, and the activation's slopes. An empty `bias` is none. */
export function makeActivatedProduct<T extends number>(name: string, activation: WithSlope) {
  const form: Form = { ...TILE, turns: { a: false, b: true } };
  return kernel(
    { name, block: blockOf(form), grid: (_x, _w, _bias, out) => gridOf(form, [1, out.shape[0], out.shape[1]]) },
    (x: Matrix<T>, weights: Matrix<T>, bias: const_view<T, 1>, out: view<T, 2>, slopes: view<T, 2>) =>
      multiply<T>(form, [x, weights], [1, out.shape[0], out.shape[1]], (warp) => {
        const tiles = sharedTiles<T>(2 * warpsOf(form), WARP_ROWS, WIDTH);
        /** Each lane has two neighbours of the piece's bias. */
        let ownBias: u32 = 0;
        return duringNextTile<T>(warp, {
          prepare(_top, left) {
            const column = left + 2 * laneId();
            ownBias = column + 2 <= bias.shape[0] ? loadVec(reinterpret<u32>(bias.addr(column, 2)), 0, 1)[0] : 0;
          },
          send(sums, top, left) {
            if (electOne()) tmaStoreWait(0);
            syncwarp();
            for (const first of unroll(0, WORDS, 4)) {
              const shifts = [0, 4].map((lane) => bitcast<[T, T]>(shfl(ownBias, 2 * first + lane + (laneId() & 3))));
              const results = unroll(4).map((i) =>
                unpack(sums[first + i]).map((sum, at) => activation((sum as f32) + shifts[i >> 1][at])));
              for (const which of unroll(2)) {
                const words = results.map(([one, other]) => pack<T>(one[which], other[which]));
                stmatrix(addressOf(tiles[2 * warp + which], first), words);
              }
            }
            syncwarp();
            if (electOne()) {
              tmaStore(out, [top, left], tiles[2 * warp]);
              tmaStore(slopes, [top, left], tiles[2 * warp + 1]);
              tmaStoreCommit();
            }
          },
        });
      }),
  );
}

/** `out` is `a * b`, times `factors` element by element. */
export function makeScaledProduct<T extends number>(name: string) {
  const form: Form = { ...TILE, turns: { a: false, b: false } };
  return kernel(
    { name, block: blockOf(form), grid: (_a, _b, _factors, out) => gridOf(form, [1, out.shape[0], out.shape[1]]) },
    (a: Matrix<T>, b: Matrix<T>, factors: Matrix<T>, out: view<T, 2>) =>
      multiply<T>(form, [a, b], [1, out.shape[0], out.shape[1]], (warp) => {
        // A piece's results take the place of its factors, while the next one's arrive in the warp's other tile.
        const [tiles, landed] = [sharedTiles<T>(2 * warpsOf(form), WARP_ROWS, WIDTH), mbarriers(warpsOf(form))];
        if (threadIdxX() === 0) for (const own of unroll(warpsOf(form))) mbarrierInit(landed[own], 1);
        return duringNextTile<T>(warp, {
          prepare(top, left, piece) {
            if (!electOne()) return;
            tmaStoreWait(1);
            mbarrierArrive(landed[warp], { bytes: tiles[0].bytes });
            tmaLoad(tiles[2 * warp + (piece % 2)], factors, [top, left], landed[warp]);
          },
          send(sums, top, left, piece) {
            const tile = tiles[2 * warp + (piece % 2)];
            mbarrierWait(landed[warp], piece % 2);
            const by = unroll(0, WORDS, 4).flatMap((first) => ldmatrix(addressOf(tile, first), 4));
            syncwarp();
            const words = by.map((factor, i) => packedMul<any>(sums[i], factor) as Packed<T>);
            for (const first of unroll(0, WORDS, 4)) stmatrix(addressOf(tile, first), words.slice(first, first + 4));
            syncwarp();
            if (electOne()) {
              tmaStore(out, [top, left], tile);
              tmaStoreCommit();
            }
          },
        });
      }),
  );
}

const makeAll = <T extends number>(type: string) => ({
  gelus: GELUS.map(([form, gelu]) => makeActivatedProduct<T>(`product_${form}_gelu_slopes_${type}`, gelu)),
  scaled: makeScaledProduct<T>(`product_times_slopes_${type}`),
});

export const withEpilogues: Record<string, { gelus: Kernel[]; scaled: Kernel }> = targetHas("90a")
  ? { f16: makeAll<f16>("f16"), bf16: makeAll<bf16>("bf16") }
  : {};
