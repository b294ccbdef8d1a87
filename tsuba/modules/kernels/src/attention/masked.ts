// Attention under arrays of flags and of terms, with dropout, as PyTorch's `scaled_dot_product_attention` needs.

import { overloads } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, i64, u64 } from "@tsuba/gpu/types.js";
import { makePasses, makeRoutines, suitsRules } from "./passes.js";
import type { Rules } from "./rules.js";

export interface AttentionMasks {
  /** Both are `[batch, heads, queries, keys]`. */
  readonly seen: const_view<bool, 4> | null;
  readonly bias: const_view<f32, 4> | null;
  /** Query `i` sees no key after key `i`. */
  readonly triangular: bool;
  /** One element. Without it nothing is dropped. */
  readonly seed: const_view<i64, 1> | null;
  readonly dropout: f32;
}

const MASKS: Rules<AttentionMasks> = {
  mask: (_batch, _head, query, key, { triangular }) => !triangular || key <= query,
  seen: ({ seen }) => seen,
  bias: ({ bias }) => bias,
};

const WITH_DROPOUT: Rules<AttentionMasks> = {
  ...MASKS,
  dropout: ({ seed, dropout }) => ({ probability: dropout, seed: (seed?.get(0) ?? 0) as u64 }),
};

const isDropout = ({ seed, dropout }: AttentionMasks): bool =>
  seed === null ? dropout === 0 : seed.shape[0] === 1 && dropout >= 0 && dropout <= 1;

function routinesFor<T extends number>(name: string) {
  const sizes = [64, 128, 256];
  const whole = makePasses<T, AttentionMasks>(name, MASKS, sizes);
  const dropped = makePasses<T, AttentionMasks>(`${name}_dropout`, WITH_DROPOUT, sizes);
  return makeRoutines<T, AttentionMasks>(
    name,
    256,
    (given, use) => (given.seed === null ? use(whole) : use(dropped)),
    (q, k, given) => suitsRules<AttentionMasks>(MASKS, q, k, given) && isDropout(given),
  );
}

const [ofF16, ofBf16] = [routinesFor<f16>("masked_attention_f16"), routinesFor<bf16>("masked_attention_bf16")];

export const maskedAttention = overloads([ofF16.forward, ofBf16.forward]);
export const maskedAttentionBackward = overloads([ofF16.backward, ofBf16.backward]);
