// Linear layers on 8-bit floats, as routines.

import {
  assert, canJoinAxes, joinAxes, type Kernel, multiprocessorCount, overloads, routine, scratch, targetHas,
} from "@tsuba/gpu/lang.js";
import type { f8e4m3 } from "@tsuba/gpu/tensorcore.js";
import type { bf16, bool, const_view, f16, f32, f64, view } from "@tsuba/gpu/types.js";
import type { Rank } from "../copy.js";
import { hasShape, isEmpty, paddedWidth, rowsOf, staged, withColumns } from "../staging.js";
import { dense, denseRows, denseVector, writeDenseRows } from "./dense.js";
import { BLOCK, makeBlockScaled, makeRowScaled, type ScaledForm } from "./scaled-kernels.js";
import { quantizers } from "./scaled-quantize.js";

type Weights = const_view<f8e4m3, 2>;
type Scales = const_view<f32, 2>;
type Bias<T> = const_view<T, 1> | null;

interface Candidate extends ScaledForm {
  /** The time of one of its steps, beside the others'. */
  readonly cost: number;
}

const candidates = (): Candidate[] =>
  targetHas("90a")
    ? [
        { rows: 128, columns: 192, cost: 1 },
        { rows: 128, columns: 128, cost: 0.82 },
        { rows: 64, columns: 64, cost: 0.5 },
      ]
    : [
        { rows: 128, columns: 128, cost: 1 },
        { rows: 64, columns: 64, cost: 0.35 },
      ];

/** The candidate whose rounds of the card take the least time. */
function fastestFor(forms: readonly Candidate[], [height, width]: readonly number[]): number {
  const times = forms.map(({ rows, columns, cost }) => {
    const tiles = ceilDiv(height, rows) * ceilDiv(width, columns);
    return (ceilDiv(tiles, multiprocessorCount()) as f64) * cost;
  });
  return times.map((time, index) => ({ time, index })).reduce((best, one) => (one.time < best.time ? one : best)).index;
}

const hasRowScales = (weights: Weights, scales: Scales): bool => hasShape(scales, [weights.shape[0], 1]);

function checkScales(weights: Weights, scales: Scales): void {
  assert(
    hasRowScales(weights, scales) || hasShape(scales, weights.shape.map((size) => ceilDiv(size, BLOCK))),
    "for weights of [n, k], `scales` is [n, 1] or [ceilDiv(n, 128), ceilDiv(k, 128)]",
  );
}

const suitsBias = (weights: Weights, bias: Bias<unknown>): bool => bias === null || bias.shape[0] === weights.shape[0];

function makeFamily<T extends number>(type: string) {
  const forms = candidates();
  const nameOf = (kind: string, { rows, columns }: ScaledForm) => `fp8_${kind}_${type}_${rows}x${columns}`;
  const byRows: Kernel[] = forms.map((form) => makeRowScaled<T>(nameOf("rows", form), form));
  const byBlocks: Kernel[] = forms.map((form) => makeBlockScaled<T>(nameOf("blocks", form), form));
  return { forms, byRows, byBlocks };
}

type Family = ReturnType<typeof makeFamily>;

interface Quantized {
  readonly codes: Weights;
  readonly scales: Scales;
}

function multiply<T>(family: Family, x: Quantized, weights: Quantized, bias: Bias<T>, out: view<T, Rank>) {
  const [codes, shift] = [dense<f8e4m3>(weights.codes), denseVector<T>(bias)];
  writeDenseRows<T>(out, (to) => {
    const chosen = fastestFor(family.forms, to.shape);
    const launch = (products: Kernel[], ofTokens: unknown, ofWeights: unknown) =>
      products.forEach((product, at) => {
        if (at === chosen) product.launch({}, x.codes, ofTokens, codes, ofWeights, shift, to);
      });
    // With no inner dimension there are no blocks, and the empty scales read as zeros.
    if (hasRowScales(weights.codes, weights.scales) || isEmpty(weights.scales)) {
      launch(family.byRows, joinAxes(x.scales, 0, 1), dense<f32>(joinAxes(weights.scales, 0, 1)));
    } else launch(family.byBlocks, rowsOf<f32>(x.scales), rowsOf<f32>(weights.scales));
  });
}

/** Gives a routine whose bias may be null, and one that takes none. */
function makeScaledLinear<T extends number>(name: string, family: Family) {
  type Tokens = const_view<f8e4m3, Rank>;
  type TokenScales = const_view<f32, Rank>;
  function apply(
    x: Tokens,
    xScales: TokenScales,
    weights: Weights,
    scales: Scales,
    bias: Bias<T>,
    out: view<T, Rank>,
  ) {
    checkScales(weights, scales);
    assert(
      hasShape(xScales, withColumns(x, scales.shape[1])),
      "for an `x` of [..., k], `xScales` is [..., 1] beside row scales, and [..., ceilDiv(k, 128)] beside block scales",
    );
    if (isEmpty(out)) return;
    const ofRows = joinAxes(staged<f32>(xScales, canJoinAxes(xScales, 0, -2)), 0, -2);
    multiply<T>(family, { codes: denseRows<f8e4m3>(x), scales: ofRows }, { codes: weights, scales }, bias, out);
  }
  const spec = {
    padded: ["x", "xScales", "out"],
    results: (x: Tokens, _xScales: TokenScales, weights: Weights) => ({ out: withColumns(x, weights.shape[0]) }),
  } as const;
  return [
    routine(
      {
        ...spec,
        name,
        expects: (x, _xScales, weights, _scales, bias) =>
          x.shape.at(-1) === weights.shape[1] && suitsBias(weights, bias),
      },
      apply,
    ),
    routine(
      {
        ...spec,
        name: `${name}_unbiased`,
        expects: (x, _xScales, weights) => x.shape.at(-1) === weights.shape[1],
      },
      (x: Tokens, xScales: TokenScales, weights: Weights, scales: Scales, out: view<T, Rank>) =>
        apply(x, xScales, weights, scales, null, out),
    ),
  ] as const;
}

/** The same two, for activations that are not quantised yet. */
function makeFp8Linear<T extends number>(type: keyof typeof quantizers, family: Family) {
  const { rows, groups } = quantizers[type].kernels;
  function apply(x: const_view<T, Rank>, weights: Weights, scales: Scales, bias: Bias<T>, out: view<T, Rank>) {
    checkScales(weights, scales);
    if (isEmpty(out)) return;
    const tokens: const_view<any, 2> = rowsOf<T>(x);
    const [count, inner] = tokens.shape;
    const codes = scratch<f8e4m3, 2>([count, paddedWidth<f8e4m3>(inner)]).slice(0, inner, 1);
    const xScales = scratch<f32, 2>([count, scales.shape[1]]);
    if (hasRowScales(weights, scales)) rows.launch({}, tokens, codes, xScales);
    else groups.launch({}, tokens, codes, xScales);
    multiply<T>(family, { codes, scales: xScales }, { codes: weights, scales }, bias, out);
  }
  const spec = {
    padded: ["x", "out"],
    results: (x: const_view<T, Rank>, weights: Weights) => ({ out: withColumns(x, weights.shape[0]) }),
  } as const;
  return [
    routine(
      {
        ...spec,
        name: `fp8_linear_${type}`,
        expects: (x, weights, _scales, bias) => x.shape.at(-1) === weights.shape[1] && suitsBias(weights, bias),
      },
      apply,
    ),
    routine(
      {
        ...spec,
        name: `fp8_linear_${type}_unbiased`,
        expects: (x, weights) => x.shape.at(-1) === weights.shape[1],
      },
      (x: const_view<T, Rank>, weights: Weights, scales: Scales, out: view<T, Rank>) =>
        apply(x, weights, scales, null, out),
    ),
  ] as const;
}

function makeLayers<T extends number>(type: keyof typeof quantizers) {
  const family = makeFamily<T>(type);
  return { scaled: makeScaledLinear<T>(`scaled_linear_${type}`, family), plain: makeFp8Linear<T>(type, family) };
}

const [ofBf16, ofF16, ofF32] = [makeLayers<bf16>("bf16"), makeLayers<f16>("f16"), makeLayers<f32>("f32")];

export const scaledLinear = overloads([...ofBf16.scaled, ...ofF16.scaled, ...ofF32.scaled], {
  bf16: ofBf16.scaled[0],
  f16: ofF16.scaled[0],
  f32: ofF32.scaled[0],
});
export const fp8Linear = overloads([...ofBf16.plain, ...ofF16.plain, ...ofF32.plain], {
  bf16: ofBf16.plain[0],
  f16: ofF16.plain[0],
  f32: ofF32.plain[0],
});
