// A model on the device, with the cache of one sequence.

import type { f32, i32, i64 } from "@tsuba/gpu/types.js";
import { adopt, createStream, deviceMalloc, type Gpu, taskGraph, toGpu } from "@tsuba/gpu/host.js";
import { sample } from "@tsuba/kernels/index.js";
import type { Config } from "./config.js";
import { EXTRA, PARTS } from "./kernels/attention.js";
import { addHidden, attention, embed, expand, project, unembed } from "./kernels/step.js";
import { fillCache } from "./prompt.js";
import type { Checkpoint } from "./safetensors.js";
import { type Progress, uploadWeights } from "./weights.js";

/** It limits the memory that reading a prompt takes. */
const MOST_AT_ONCE = 1024;

export type Model = ReturnType<typeof loadModel>;

export interface Options {
  /** The most tokens that the cache holds. */
  context: number;
  /** By default the likeliest token is taken. */
  temperature?: number;
  topK?: number;
  topP?: number;
  seed?: number;
  progress?: Progress;
}

/** Call it in a `region`, which frees the model. */
export function loadModel(config: Config, checkpoint: Checkpoint, options: Options) {
  const { context, temperature = 0, topK = 0, topP = 1, seed = 0, progress = () => {} } = options;
  const { heads, keyHeads, headSize } = config;
  const weights = uploadWeights(config, checkpoint, context, progress);
  const [x, queries, hidden, logits] = [config.width, heads * headSize, config.hiddenWidth, config.vocabulary].map((size) => deviceMalloc<f32>(size));
  const turns = deviceMalloc<f32>(2 * headSize).reshape(headSize, 2);
  const parts = deviceMalloc<f32>(heads * PARTS * (headSize + EXTRA)).reshape(heads, PARTS, headSize + EXTRA);
  const settings = [toGpu<f32>([temperature]), toGpu<i32>([topK]), toGpu<f32>([topP]), toGpu<i64>([seed])] as const;
  const length = deviceMalloc<i32>(1);

  /** A step reads `token`, and chooses the `next`. They and the length stay on the device, so a graph serves at any position. */
  function graphOfStep(token: Gpu<0, i32>, next: Gpu<0, i32>) {
    const graph = adopt(taskGraph());
    const { attend, addAttended } = attention[headSize];
    graph.add(embed, {}, weights.embeddings, weights.cos, weights.sin, token, length, x, turns);
    for (const { keys, values, ...layer } of weights.layers) {
      const byHead = (cache: typeof keys) => cache.reshape(context, keyHeads, headSize);
      graph.add(project, {}, x, layer.intoAttention, turns, length, { queries, keys, values });
      graph.add(attend, {}, queries.reshape(heads, headSize), byHead(keys), byHead(values), length, parts);
      graph.add(addAttended, {}, parts, layer.outOfAttention, x);
      graph.add(expand, {}, x, layer.intoHidden, hidden);
      graph.add(addHidden, {}, hidden, layer.outOfHidden, x);
    }
    graph.add(unembed, {}, x, weights.intoLogits, logits);
    graph.add(sample.f32, {}, logits.reshape(1, config.vocabulary), ...settings, length, next);
    return { graph, token, next };
  }

  // Two graphs take turns, so that one's token can go to the host while the other runs.
  const [one, other] = [deviceMalloc<i32>(1), deviceMalloc<i32>(1)];
  const [steps, computing, copying] = [[graphOfStep(one, other), graphOfStep(other, one)], createStream(), createStream()];

  /** The tokens that the cache has, or will have when the queued steps are done. */
  let cached: number[] = [];

  async function step(): Promise<number> {
    const [{ graph, next }] = steps;
    steps.reverse();
    const running = graph.run({ stream: computing });
    copying.wait(computing.record());
    const [[chosen]] = await Promise.all([next.toHostAsync({ stream: copying }), running]);
    if (chosen < 0) throw new Error("The model's logits are not numbers.");
    return chosen;
  }

  /** How many of these need not be read again. The last always is, for its logits. */
  function remembered(tokens: readonly number[]): number {
    let count = 0;
    while (count < tokens.length - 1 && cached[count] === tokens[count]) count++;
    return count;
  }

  /** Gives the token that follows these. */
  function read(tokens: readonly number[]): Promise<number> {
    if (!tokens.length || tokens.length > context) throw new Error(`The model reads 1 to ${context} tokens, and got ${tokens.length}.`);
    const stray = tokens.find((id) => !(id >= 0 && id < config.vocabulary));
    if (stray !== undefined) throw new Error(`The model has no token ${stray}. Is the tokenizer its own?`);
    const last = tokens.length - 1;
    for (let start = remembered(tokens); start < last; start += MOST_AT_ONCE) {
      fillCache(config, weights, tokens.slice(start, Math.min(start + MOST_AT_ONCE, last)), start);
    }
    cached = [...tokens];
    steps[0].token.fill(tokens[last]);
    length.fill(last);
    return step();
  }

  /** Yields tokens until the caller stops, or the context is full. */
  async function* generate(prompt: readonly number[]): AsyncGenerator<number> {
    let next = read(prompt);
    try {
      while (cached.length < context) {
        // The next step is queued before this one has ended, so the device never waits for the host.
        const current = next;
        (next = step()).catch(() => {});
        cached.push(await current);
        yield cached.at(-1)!;
      }
      yield await next;
    } finally {
      await next;
    }
  }

  return { context, endTokens: config.endTokens, remembered, read, generate, /** Those of the latest step. */ logits };
}
