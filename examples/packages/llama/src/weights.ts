// Puts a checkpoint on the device, with its rows in the order that the kernels want.

import type { bf16, f32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, memcpyHtoD, toGpu } from "@tsuba/gpu/host.js";
import type { Config } from "./config.js";
import type { Checkpoint } from "./safetensors.js";

export type Weights = ReturnType<typeof uploadWeights>;

/** Shows what is being done, and which share of it is finished. */
export type Progress = (doing: string, share: number) => void;

/** `context` is the most tokens that there will be. */
export function uploadWeights(config: Config, checkpoint: Checkpoint, context: number, progress: Progress) {
  const { width, hiddenWidth, headSize, vocabulary, epsilon } = config;
  const [queryWidth, keyWidth] = [config.heads * headSize, config.keyHeads * headSize];
  const read = (name: string, ...shape: number[]) => checkpoint(`${name}.weight`, shape);

  /** A matrix with the rows of all the parts. */
  function upload(columns: number, ...parts: Uint16Array[]) {
    const values = deviceMalloc<bf16>(parts.reduce((length, part) => length + part.length, 0));
    let start = 0;
    for (const part of parts) memcpyHtoD(values.subarray(start, (start += part.length)), part);
    return { values, height: values.length / columns, width: columns };
  }

  /** Takes rows from the two in turns, so that two results which are needed together come from one block. */
  function inTurns(first: Uint16Array, second: Uint16Array): Uint16Array {
    const both = new Uint16Array(2 * first.length);
    for (let start = 0; start < first.length; start += width) {
      both.set(first.subarray(start, start + width), 2 * start);
      both.set(second.subarray(start, start + width), 2 * start + width);
    }
    return both;
  }

  /** Each row in the first half of a head is rotated with one in the second. Reordering both queries and keys changes no score. */
  function headsInPairs(rows: Uint16Array): Uint16Array[] {
    const half = (index: number) => rows.subarray((index * width * headSize) / 2, ((index + 1) * width * headSize) / 2);
    return Array.from({ length: rows.length / width / headSize }, (_, head) => inTurns(half(2 * head), half(2 * head + 1)));
  }

  const normed = (norm: string, weights: ReturnType<typeof upload>) => ({ scales: toGpu<bf16>(read(norm, width)), epsilon, weights });

  const layers = Array.from({ length: config.layers }, (_, index) => {
    progress("Loading the weights", index / (config.layers + 1));
    const layer = `model.layers.${index}`;
    const rowsOf = (name: string, count: number) => read(`${layer}.${name}_proj`, count, width);
    const rotated = [rowsOf("self_attn.q", queryWidth), rowsOf("self_attn.k", keyWidth)].flatMap(headsInPairs);
    const gated = inTurns(rowsOf("mlp.gate", hiddenWidth), rowsOf("mlp.up", hiddenWidth));
    return {
      intoAttention: normed(`${layer}.input_layernorm`, upload(width, ...rotated, rowsOf("self_attn.v", keyWidth))),
      outOfAttention: upload(queryWidth, read(`${layer}.self_attn.o_proj`, width, queryWidth)),
      intoHidden: normed(`${layer}.post_attention_layernorm`, upload(width, gated)),
      outOfHidden: upload(hiddenWidth, read(`${layer}.mlp.down_proj`, width, hiddenWidth)),
      /** The cache, which has a row for each token. */
      keys: deviceMalloc<bf16>(context * keyWidth).reshape(context, keyWidth),
      values: deviceMalloc<bf16>(context * keyWidth).reshape(context, keyWidth),
    };
  });
  const embeddings = upload(width, read("model.embed_tokens", vocabulary, width));
  const intoLogits = normed("model.norm", config.hasTiedEmbeddings ? embeddings : upload(width, read("lm_head", vocabulary, width)));
  const [cos, sin] = [Math.cos, Math.sin].map((wave) => {
    const pairs = headSize / 2;
    const table = new Float32Array(context * pairs).map((_, i) => wave(Math.floor(i / pairs) * config.frequencies[i % pairs]));
    return toGpu<f32>(table).reshape(context, pairs);
  });
  progress("Loading the weights", 1);
  return { layers, embeddings: embeddings.values.reshape(vocabulary, width), intoLogits, cos, sin };
}
