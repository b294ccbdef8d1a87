// The library's matrix products, as routines.

import { overloads, routine, scratch } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, u32, view } from "@tsuba/gpu/types.js";
import { RANK, type Rank, withRank } from "../copy.js";
import { gelu } from "../matmul.js";
import { type Family, makeFamily } from "./families.js";
import { multiply } from "./multiply.js";
import { BATCH_AXES, COLUMN, ROW, turned } from "./operands.js";

type Matrices = { readonly shape: readonly u32[] };

/** A batch of size 1 is repeated. */
const shapeOfProduct = ({ shape: a }: Matrices, { shape: b }: Matrices): u32[] => [
  ...BATCH_AXES.map((axis) => (a[axis] === 1 ? b[axis] : a[axis])),
  a[ROW],
  b[COLUMN],
];
const shapeOfLayer = (x: Matrices, weights: Matrices): u32[] => [...x.shape.slice(0, COLUMN), weights.shape[0]];

const batchesAgree = ({ shape: a }: Matrices, { shape: b }: Matrices): bool =>
  BATCH_AXES.every((axis) => a[axis] === b[axis] || a[axis] === 1 || b[axis] === 1);

function makeAnyMatmul<T extends number>(name: string, family: Family) {
  return routine(
    {
      name,
      padded: ["a", "b", "c"],
      results: (a, b) => ({ c: shapeOfProduct(a, b) }),
      expects: (a, b) => a.shape[COLUMN] === b.shape[ROW] && batchesAgree(a, b),
    },
    (a: const_view<T, Rank>, b: const_view<T, Rank>, c: view<T, Rank>) => multiply<T>(family, a, b, scratch<T>([0]), c),
  );
}

/** Gives a routine whose bias may be null, and one that takes none. */
function makeLayers<T extends number>(name: string, family: Family) {
  const apply = (
    x: const_view<T, Rank>,
    weights: const_view<T, 2>,
    bias: const_view<T, 1> | null,
    out: view<T, Rank>,
  ) => multiply<T>(family, x, turned(withRank(weights, RANK)), bias ?? scratch<T>([0]), out);
  const biased = routine(
    {
      name,
      padded: ["x", "out"],
      results: (x, weights) => ({ out: shapeOfLayer(x, weights) }),
      expects: (x, weights, bias) =>
        x.shape[COLUMN] === weights.shape[1] && (bias === null || bias.shape[0] === weights.shape[0]),
    },
    apply,
  );
  const unbiased = routine(
    {
      name: `${name}_unbiased`,
      padded: ["x", "out"],
      results: (x, weights) => ({ out: shapeOfLayer(x, weights) }),
      expects: (x, weights) => x.shape[COLUMN] === weights.shape[1],
    },
    (x: const_view<T, Rank>, weights: const_view<T, 2>, out: view<T, Rank>) => apply(x, weights, null, out),
  );
  return [biased, unbiased] as const;
}

function makeProducts<T extends number>(type: "f16" | "bf16" | "f32") {
  const family = makeFamily<T>(`product_${type}`, type);
  return {
    matmul: [makeAnyMatmul<T>(`matmul_${type}`, family)] as const,
    linear: makeLayers<T>(`linear_${type}`, family),
    linearGelu: makeLayers<T>(`linear_gelu_${type}`, makeFamily<T>(`product_gelu_${type}`, type, gelu)),
  };
}

const [ofBf16, ofF16, ofF32] = [makeProducts<bf16>("bf16"), makeProducts<f16>("f16"), makeProducts<f32>("f32")];

export const matmul = overloads([...ofBf16.matmul, ...ofF16.matmul, ...ofF32.matmul], {
  bf16: ofBf16.matmul[0],
  f16: ofF16.matmul[0],
  f32: ofF32.matmul[0],
});
export const linear = overloads([...ofBf16.linear, ...ofF16.linear, ...ofF32.linear], {
  bf16: ofBf16.linear[0],
  f16: ofF16.linear[0],
  f32: ofF32.linear[0],
});
export const linearGelu = overloads([...ofBf16.linearGelu, ...ofF16.linearGelu, ...ofF32.linearGelu], {
  bf16: ofBf16.linearGelu[0],
  f16: ofF16.linearGelu[0],
  f32: ofF32.linearGelu[0],
});
export const [smallMatmul, skinnyMatmul] = [matmul, matmul];
