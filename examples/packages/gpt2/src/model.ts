import type { f32, u32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, toGpu } from "@tsuba/gpu/host.js";
import { layerNorm, softmax } from "@tsuba/kernels/index.js";
import { addLinear, attend, embed, geluLinear, linear, sample, score, unembed } from "./kernels.js";
import type { Weights } from "./weights.js";

/** The keys of the checkpoint's config.json. */
export interface Config {
  n_layer: number;
  n_head: number;
  n_embd: number;
  n_positions: number;
  vocab_size: number;
  layer_norm_epsilon: number;
}

/** Puts the model on the device, for one sequence. Call it in a `region`, which frees it. */
export function loadModel(config: Config, weights: Weights) {
  const { n_head: heads, n_embd: width, n_positions: longest } = config;
  const floats = (length: number) => deviceMalloc<f32>(length);
  function upload(name: string) {
    const { shape, values } = weights(name);
    return toGpu(values).reshape(...shape);
  }
  const weightAndBias = (name: string) => [upload(`${name}.weight`), upload(`${name}.bias`)] as const;

  const [tokens, positions, lastNorm] = [upload("wte.weight"), upload("wpe.weight"), weightAndBias("ln_f")];
  const layers = Array.from({ length: config.n_layer }, (_, i) => ({
    attentionNorm: weightAndBias(`h.${i}.ln_1`),
    intoAttention: weightAndBias(`h.${i}.attn.c_attn`),
    outOfAttention: weightAndBias(`h.${i}.attn.c_proj`),
    mlpNorm: weightAndBias(`h.${i}.ln_2`),
    intoMlp: weightAndBias(`h.${i}.mlp.c_fc`),
    outOfMlp: weightAndBias(`h.${i}.mlp.c_proj`),
    cache: floats(longest * 3 * width),
  }));
  const [x, normed, attended, hidden] = [floats(width), floats(width), floats(width), floats(4 * width)];
  const [scores, shares] = [floats(heads * longest), floats(heads * longest)];
  const [logits, chosen] = [floats(config.vocab_size), deviceMalloc<u32>(1)];
  let length = 0;

  function normalize(norm: typeof lastNorm): void {
    layerNorm.f32.launch({}, x.reshape(1, width), ...norm, normed.reshape(1, width), config.layer_norm_epsilon);
  }

  return {
    /** For the token after those that have been read. */
    logits,

    read(token: number): void {
      embed.launch({}, x, tokens, token, positions, length);
      length++;
      const byHead = (buffer: typeof scores) => buffer.subarray(0, heads * length).reshape(heads, length);
      for (const layer of layers) {
        const filled = layer.cache.subarray(0, length * 3 * width);
        const cache = filled.reshape(length, 3, heads, width / heads);
        normalize(layer.attentionNorm);
        linear.launch({}, normed, ...layer.intoAttention, filled.subarray(filled.length - 3 * width));
        score.launch({}, cache, byHead(scores));
        softmax.f32.launch({}, byHead(scores), byHead(shares));
        attend.launch({}, cache, byHead(shares), attended);
        addLinear.launch({}, attended, ...layer.outOfAttention, x);

        normalize(layer.mlpNorm);
        geluLinear.launch({}, normed, ...layer.intoMlp, hidden);
        addLinear.launch({}, hidden, ...layer.outOfMlp, x);
      }
      normalize(lastNorm);
      unembed.launch({}, normed, tokens, logits);
    },

    choose(temperature: number): number {
      sample.launch({}, logits, temperature, Math.floor(Math.random() * 2 ** 32), chosen);
      return chosen.toHost()[0];
    },
  };
}
