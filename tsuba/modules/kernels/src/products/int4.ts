// Linear layers with 4-bit weights, as routines.

import { assert, multiprocessorCount, overloads, type Routine, routine, scratch, unroll } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, u32, u8, view } from "@tsuba/gpu/types.js";
import { hasLittleSharedMemory, LITTLE_SHARED_BYTES } from "../cards.js";
import { RANK, type Rank } from "../copy.js";
import { byType, isDense, isEmpty, paddedWidth, rowsOf, withColumns, writeRows, writeStaged } from "../staging.js";
import { dense, denseRows } from "./dense.js";
import { linear } from "./index.js";
import { describeSameGroups, makeDequantizeInt4, makeQuantizeInt4 } from "./int4-convert.js";
import { type Int4Form, makeInt4Product, sharedBytesOf } from "./int4-kernel.js";

type Bytes = const_view<u8, 2>;

/** A group has `2 ** shift` weights, for one of these. */
const SHIFTS = unroll(5, 32);
const isPowerOfTwoFrom32 = (size: u32): bool => SHIFTS.some((shift) => size === 2 ** shift);

/** Two sizes give as many groups only if that is one, so their number tells the size. */
const shiftFor = (columns: u32, groups: u32): u32 =>
  SHIFTS.reduce((found: u32, shift) => (ceilDiv(columns, 2 ** shift) === groups ? shift : found), 0);

function checkWeights(columns: u32, codes: Bytes, scales: const_view<unknown, 2>, zeros: Bytes): void {
  assert(codes.shape[1] === ceilDiv(columns, 2), "for weights of [n, k], `codes` is [n, ceilDiv(k, 2)]");
  assert(
    describeSameGroups(codes, scales, zeros) && shiftFor(columns, scales.shape[1]) > 0,
    "for weights of [n, k], `scales` and `zeros` are [n, ceilDiv(k, size)], for a power of two from 32 up",
  );
}

const FORMS: Int4Form[] = [
  { tokens: 1, strips: 1, span: 512, down: 1, along: 4, stages: 2 },
  { tokens: 8, strips: 2, span: 128, down: 1, along: 8, stages: 2 },
  { tokens: 16, strips: 2, span: 128, down: 1, along: 8, stages: 2 },
  { tokens: 16, strips: 2, span: 128, down: 1, along: 4, stages: 2 },
];
/** With more, converting all weights first takes less time than converting them again for each block of tokens. */
const MOST_TOKENS = 64;

/** Few blocks need more warps each, to keep the card busy. */
function formFor(tokens: number, rows: number): number {
  if (tokens <= 8) return tokens === 1 ? 0 : 1;
  return ceilDiv(tokens, 16) * ceilDiv(rows, 32) <= 2 * multiprocessorCount() ? 2 : 3;
}

const fitted = (form: Int4Form, granule: number): Int4Form =>
  hasLittleSharedMemory() && sharedBytesOf(form, granule) >= LITTLE_SHARED_BYTES - 1024
    ? { ...form, along: form.along / 2 }
    : form;

function makeInt4<T extends number>(type: "bf16" | "f16") {
  const toCodes = makeQuantizeInt4<T>(`int4_${type}_to_codes`);
  const fromCodes = makeDequantizeInt4<T>(`int4_${type}_from_codes`);
  const products = FORMS.flatMap((form, index) =>
    [5, 7].map((shift) => {
      const name = `int4_${type}_${form.tokens}x${form.span * form.along}_by_${2 ** shift}`;
      return { index, shift, kernel: makeInt4Product<T>(name, fitted(form, 2 ** shift), 2 ** shift) };
    }));

  const quantize = routine(
    {
      name: `quantize_int4_${type}`,
      expects: (_weights, _codes, _scales, _zeros, groupSize) => isPowerOfTwoFrom32(groupSize),
      results: ({ shape: [rows, columns] }, _codes, _scales, _zeros, groupSize) => {
        const groups = [rows, ceilDiv(columns, Math.max(groupSize, 1))];
        return { codes: [rows, ceilDiv(columns, 2)], scales: groups, zeros: groups };
      },
    },
    (weights: const_view<T, 2>, codes: view<u8, 2>, scales: view<T, 2>, zeros: view<u8, 2>, groupSize: u32) =>
      toCodes.launch({}, weights, codes, scales, zeros, Math.floor(groupSize / 2)),
  );

  function restore(codes: Bytes, scales: const_view<T, 2>, zeros: Bytes, out: view<T, 2>): void {
    checkWeights(out.shape[1], codes, scales, zeros);
    if (isEmpty(out)) return;
    const shift = shiftFor(out.shape[1], scales.shape[1]);
    writeStaged<T>(out, isDense<T>(out), (to) => fromCodes.launch({}, dense<u8>(codes), scales, zeros, to, shift));
  }

  const dequantize = routine(
    {
      name: `dequantize_int4_${type}`,
      results: (codes, _scales, _zeros, _out, columns) => ({ out: [codes.shape[0], columns] }),
    },
    (codes: Bytes, scales: const_view<T, 2>, zeros: Bytes, out: view<T, 2>, _columns: u32) =>
      restore(codes, scales, zeros, out),
  );

  type Tokens = const_view<T, Rank>;
  type Bias = const_view<T, 1> | null;
  function apply(x: Tokens, codes: Bytes, scales: const_view<T, 2>, zeros: Bytes, bias: Bias, out: view<T, Rank>) {
    checkWeights(x.shape[RANK - 1], codes, scales, zeros);
    if (isEmpty(out)) return;
    const [tokens, inner] = [x.shape.slice(0, -1).reduce((count, size) => count * size, 1), x.shape[RANK - 1]];
    if (tokens > MOST_TOKENS || inner === 0) {
      const weights = scratch<T, 2>([codes.shape[0], paddedWidth<T>(inner)]).slice(0, inner, 1);
      restore(codes, scales, zeros, weights);
      return (linear[type] as Routine).launch({}, x, weights, bias, out);
    }
    const [shift, chosen] = [shiftFor(inner, scales.shape[1]), formFor(tokens, codes.shape[0])];
    const inputs = [denseRows<T>(x), dense<u8>(codes), rowsOf<T>(scales), rowsOf<u8>(zeros)] as const;
    writeRows<T>(out, (to) => {
      for (const made of products) {
        if (made.index !== chosen || made.shift !== (shift < 7 ? 5 : 7)) continue;
        made.kernel.launch({}, ...inputs, bias ?? scratch<T>([0]), to, shift - made.shift);
      }
    });
  }
  const spec = {
    padded: ["x", "out"],
    results: (x: Tokens, codes: Bytes) => ({ out: withColumns(x, codes.shape[0]) }),
  } as const;
  const biased = routine(
    {
      ...spec,
      name: `int4_linear_${type}`,
      expects: (_x, codes, _scales, _zeros, bias) => bias === null || bias.shape[0] === codes.shape[0],
    },
    apply,
  );
  const unbiased = routine(
    { ...spec, name: `int4_linear_${type}_unbiased` },
    (x: Tokens, codes: Bytes, scales: const_view<T, 2>, zeros: Bytes, out: view<T, Rank>) =>
      apply(x, codes, scales, zeros, null, out),
  );
  return { quantize, dequantize, biased, unbiased };
}

const [ofBf16, ofF16] = [makeInt4<bf16>("bf16"), makeInt4<f16>("f16")];

export const quantizeInt4 = byType({ bf16: ofBf16.quantize, f16: ofF16.quantize });
export const dequantizeInt4 = byType({ bf16: ofBf16.dequantize, f16: ofF16.dequantize });
export const int4Linear = overloads([ofBf16.biased, ofBf16.unbiased, ofF16.biased, ofF16.unbiased], {
  bf16: ofBf16.biased,
  f16: ofF16.biased,
});
