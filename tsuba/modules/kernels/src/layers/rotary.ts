// Rotary embeddings. `x` is `[batch, tokens, heads, size]`, and the tables are `[positions, pairs]`.

import { assert, blockIdxX, kernel, overloads, routine, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, i32, i64, u32, view } from "@tsuba/gpu/types.js";
import { sameShape, vectorWidth } from "../runs.js";
import { hasAlignedRows, isEmpty, move } from "../staging.js";
import { indexAt, type Indices, indicesOf } from "./indices.js";

/** The threads of a block, and the heads that a thread turns by the same angles. */
const [THREADS, HEADS] = [128, 4];

type Heads<T> = const_view<T, 4>;
type Table = const_view<f32, 2>;

function loadRun<T extends number>(run: const_view<T, 1>, at: u32, count: number): f32[] {
  if (count === 1) return [run.get(at) as f32];
  return unroll(0, count, vectorWidth<T>()).flatMap((i) => run.loadVec(at + i, vectorWidth<T>()).map((x) => x as f32));
}

/** A thread has a vector of pairs if the kernel is lean, and otherwise one pair, with any strides. */
function makeRotation<T extends number>(name: string, isLean: boolean) {
  const widthOf = () => (isLean ? vectorWidth<T>() : 1);
  const sizesOf = ({ shape }: const_view<T, 4>, cos: Table): u32[] => [
    shape[1], ceilDiv(shape[2], HEADS), Math.floor(cos.shape[1] / widthOf()),
  ];
  return kernel(
    {
      name,
      block: THREADS,
      grid: (x, cos) => ceilDiv(sizesOf(x, cos).reduce((count, size) => count * size, x.shape[0]), THREADS),
      expects: (x, cos, sin, _positions, out) =>
        sameShape(x, out) && sameShape(cos, sin) && !isEmpty(x) && !isEmpty(cos) &&
        2 * cos.shape[1] <= x.shape[3] && cos.shape[1] % widthOf() === 0,
    },
    (x: Heads<T>, cos: Table, sin: Table, positions: Indices<2>, out: view<T, 4>, isInterleaved: bool, turn: f32) => {
      const [width, [tokens, groups, runs]] = [widthOf(), sizesOf(x, cos)];
      const thread = blockIdxX() * THREADS + threadIdxX();
      const [pair, ofGroup] = [(thread % runs) * width, Math.floor(thread / runs)];
      const [first, ofToken] = [(ofGroup % groups) * HEADS, Math.floor(ofGroup / groups)];
      const [token, batch] = [ofToken % tokens, Math.floor(ofToken / tokens)];
      if (batch >= x.shape[0]) return;

      const batches = positions.wide?.shape[0] ?? positions.narrow?.shape[0] ?? 1;
      const position = indexAt(positions, [batches === 1 ? 0 : batch, token], token);
      const isKnown = position >= 0 && position < cos.shape[0];
      const angles = isKnown ? (position as u32) : 0;
      const [cosines, sines] = [cos, sin].map((table) => loadRun(table.row(angles), pair, width));
      const sign: f32 = isKnown ? turn : NaN;
      const places = isInterleaved ? [2 * pair, 2 * pair + width] : [pair, pair + cos.shape[1]];
      const [source, target] = [x.row(batch).row(token), out.row(batch).row(token)];
      const heads = unroll(HEADS).map((i) =>
        places.flatMap((at) => loadRun(source.row(Math.min(first + i, x.shape[2] - 1)), at, width)),
      );

      /** `placesOf` says where among a head's values each pair lies. */
      const turnAll = (placesOf: (pair: number) => number[]) =>
        heads.forEach((values, i) => {
          const turned = [...values];
          for (const j of unroll(width)) {
            const [[one, other], sine] = [placesOf(j), sines[j] * sign];
            turned[one] = values[one] * cosines[j] - values[other] * sine;
            turned[other] = values[other] * cosines[j] + values[one] * sine;
          }
          if (first + i >= x.shape[2]) return;
          places.forEach((at, half) => {
            if (isLean) target.row(first + i).storeVec(at, turned.slice(half * width, (half + 1) * width));
            else target.set(first + i, at, turned[half]);
          });
        });
      if (isLean && isInterleaved) turnAll((j) => [2 * j, 2 * j + 1]);
      else turnAll((j) => [j, j + width]);
    },
  );
}

function rotariesOf<T extends number>(type: string) {
  const lean = makeRotation<T>(`rotary_${type}_lean`, true);
  const general = makeRotation<T>(`rotary_${type}_general`, false);
  const routineOf = <I>(name: string, turn: number) =>
    routine(
      {
        name,
        padded: ["x", "positions", "out"],
        results: (x) => ({ out: x.shape }),
        expects: (_x, cos, sin) => sameShape(cos, sin) && !isEmpty(cos),
      },
      (
        x: Heads<T>,
        cos: Table,
        sin: Table,
        positions: const_view<I, 2> | null,
        out: view<T, 4>,
        isInterleaved: bool,
      ) => {
        const [[batch, tokens], pairs] = [x.shape, cos.shape[1]];
        assert(2 * pairs <= x.shape[3], "the tables have a column for each pair, so at most half a head's size");
        if (positions === null) assert(tokens <= cos.shape[0], "`x` has more tokens than the tables have positions");
        else {
          const isForX = positions.shape[1] === tokens && (positions.shape[0] === 1 || positions.shape[0] === batch);
          assert(isForX, "`positions` is [batch, tokens] or [tokens], for an `x` of [batch, tokens, heads, size]");
        }
        if (isEmpty(out)) return;
        const isLean =
          pairs % vectorWidth<T>() === 0 && hasAlignedRows<T>(x) && hasAlignedRows<T>(out) &&
          hasAlignedRows<f32>(cos) && hasAlignedRows<f32>(sin);
        function launch(indices: Indices<2>): void {
          if (isLean) lean.launch({}, x, cos, sin, indices, out, isInterleaved, turn);
          else general.launch({}, x, cos, sin, indices, out, isInterleaved, turn);
        }
        if (positions === null) launch(indicesOf<I>(null));
        else launch(indicesOf<I>(positions));
        if (2 * pairs < x.shape[3]) move(x.slice(2 * pairs, undefined, 3), out.slice(2 * pairs, undefined, 3));
      },
    );
  const withPositions = <I>(kind: string) => ({
    forward: routineOf<I>(`rotary_${kind}`, 1),
    backward: routineOf<I>(`rotary_backward_${kind}`, -1),
  });
  return [withPositions<i64>(`${type}_i64`), withPositions<i32>(`${type}_i32`)];
}

const all = [...rotariesOf<bf16>("bf16"), ...rotariesOf<f16>("f16"), ...rotariesOf<f32>("f32")];

export const rotary = overloads(all.map(({ forward }) => forward));
export const rotaryBackward = overloads(all.map(({ backward }) => backward));
