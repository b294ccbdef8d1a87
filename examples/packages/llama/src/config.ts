// What a model's config.json says, and whether this program can run it.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export type Config = ReturnType<typeof parseConfig>;

export function readJson(folder: string, name: string): any {
  const path = join(folder, name);
  if (!existsSync(path)) throw new Error(`${folder} has no ${name}.`);
  try {
    return JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
  } catch (error) {
    throw new Error(`${path} is not JSON: ${(error as Error).message}`);
  }
}

export function readConfig(folder: string): Config {
  const generation = existsSync(join(folder, "generation_config.json")) ? readJson(folder, "generation_config.json") : {};
  return parseConfig(readJson(folder, "config.json"), generation);
}

/** The defaults are those of Transformers. */
export function parseConfig(json: any, generation: any = {}) {
  // Transformers 5 writes `rope_parameters`, and earlier versions the other two.
  const rope = { rope_theta: json.rope_theta ?? 10_000, ...(json.rope_parameters ?? json.rope_scaling) };
  oneOf("model_type", json.model_type, ["llama"]);
  oneOf("hidden_act", json.hidden_act ?? "silu", ["silu"]);
  oneOf("attention_bias", json.attention_bias ?? false, [false]);
  oneOf("mlp_bias", json.mlp_bias ?? false, [false]);
  oneOf("quantization_config", json.quantization_config ?? null, [null]);
  oneOf("partial_rotary_factor", rope.partial_rotary_factor ?? json.partial_rotary_factor ?? 1, [1]);
  const isScaled = oneOf("rope_type", rope.rope_type ?? rope.type ?? "default", ["default", "llama3"]) === "llama3";

  const [width, heads] = [size(json, "hidden_size", 8), size(json, "num_attention_heads")];
  const keyHeads = json.num_key_value_heads == null ? heads : size(json, "num_key_value_heads");
  if (heads % keyHeads) refuse("num_key_value_heads", keyHeads, `a divisor of the ${heads} heads`);
  const headSize = oneOf("head_dim", json.head_dim ?? width / heads, [64, 128] as const);
  const frequencies = Array.from({ length: headSize / 2 }, (_, pair) => positive(rope, "rope_theta") ** ((-2 * pair) / headSize));
  return {
    width,
    heads,
    keyHeads,
    headSize,
    hiddenWidth: size(json, "intermediate_size", 8),
    layers: size(json, "num_hidden_layers"),
    vocabulary: size(json, "vocab_size"),
    longestContext: size({ max_position_embeddings: 2048, ...json }, "max_position_embeddings"),
    epsilon: positive({ rms_norm_eps: 1e-6, ...json }, "rms_norm_eps"),
    hasTiedEmbeddings: Boolean(json.tie_word_embeddings),
    /** For each pair of a head's numbers, the angle by which it turns from one position to the next. */
    frequencies: isScaled ? frequencies.map((frequency) => slowed(frequency, rope)) : frequencies,
    endTokens: [json.eos_token_id ?? [], generation.eos_token_id ?? []].flat() as number[],
  };
}

/** Llama 3 reaches a longer context than it was trained on by slowing the pairs that made few turns in that one. */
function slowed(frequency: number, rope: any): number {
  const turns = (frequency * positive(rope, "original_max_position_embeddings")) / (2 * Math.PI);
  const [few, many] = [positive(rope, "low_freq_factor"), positive(rope, "high_freq_factor")];
  const kept = Math.min(Math.max((turns - few) / (many - few), 0), 1);
  return frequency * (kept + (1 - kept) / positive(rope, "factor"));
}

function refuse(key: string, value: unknown, wanted: string): never {
  throw new Error(`This model's ${key} is ${JSON.stringify(value) ?? "missing"}, and this program needs ${wanted}.`);
}

function oneOf<T>(key: string, value: any, allowed: readonly T[]): T {
  return allowed.includes(value) ? value : refuse(key, value, allowed.map((one) => JSON.stringify(one)).join(" or "));
}

function positive(json: any, key: string): number {
  return typeof json[key] === "number" && json[key] > 0 ? json[key] : refuse(key, json[key], "a number above 0");
}

function size(json: any, key: string, unit = 1): number {
  return positive(json, key) % unit === 0 ? json[key] : refuse(key, json[key], unit > 1 ? `a multiple of ${unit}` : "a whole number");
}
