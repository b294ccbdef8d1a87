import type { u32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, region, toGpu } from "@tsuba/gpu/host.js";
import { expectClose, expectEqual, random, test } from "@tsuba/test/index.js";
import { sample } from "./kernels.js";
import { loadModel } from "./model.js";

const [WIDTH, HEADS, VOCABULARY] = [24, 3, 301];
const SIZE = WIDTH / HEADS;
const config = { n_layer: 2, n_head: HEADS, n_embd: WIDTH, n_positions: 8, vocab_size: VOCABULARY, layer_norm_epsilon: 1e-5 };

/** Random weights, which depend on the name alone. */
function weights(name: string) {
  const [, layer, part] = name.match(/^(?:h\.\d+\.)?(.*)\.(\w+)$/)!;
  const matrices: Record<string, number[]> = {
    "wte": [VOCABULARY, WIDTH],
    "wpe": [config.n_positions, WIDTH],
    "attn.c_attn": [WIDTH, 3 * WIDTH],
    "attn.c_proj": [WIDTH, WIDTH],
    "mlp.c_fc": [WIDTH, 4 * WIDTH],
    "mlp.c_proj": [4 * WIDTH, WIDTH],
  };
  const shape = (matrices[layer] ?? [WIDTH]).slice(part === "bias" ? -1 : 0);
  const seed = [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) >>> 0, 0);
  return { shape, values: random(seed).normals(shape.reduce((a, b) => a * b), 0, 0.5) };
}

const get = (name: string) => [...weights(name).values];
const range = (length: number) => [...Array(length).keys()];
const total = (x: number[]) => x.reduce((a, b) => a + b);
const add = (x: number[], y: number[]) => x.map((value, i) => value + y[i]);
const dot = (x: number[], y: number[]) => total(x.map((value, i) => value * y[i]));
const part = (x: number[], index: number, length: number) => x.slice(index * length, (index + 1) * length);
const gelu = (x: number) => 0.5 * x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));

function linear(x: number[], name: string): number[] {
  const weight = get(`${name}.weight`);
  return get(`${name}.bias`).map((bias, j, { length }) => bias + total(x.map((value, i) => value * weight[i * length + j])));
}

function norm(x: number[], name: string): number[] {
  const centred = x.map((value) => value - total(x) / WIDTH);
  const deviation = Math.sqrt(dot(centred, centred) / WIDTH + config.layer_norm_epsilon);
  return add(get(`${name}.weight`).map((weight, i) => (weight * centred[i]) / deviation), get(`${name}.bias`));
}

/** For the last of the rows, each of which has the heads' queries, then their keys, then their values. */
function attention(rows: number[][]): number[] {
  return range(HEADS).flatMap((head) => {
    const query = part(rows.at(-1)!, head, SIZE);
    const powers = rows.map((row) => Math.exp(dot(query, part(row, HEADS + head, SIZE)) / Math.sqrt(SIZE)));
    return range(SIZE).map((i) => dot(powers, rows.map((row) => part(row, 2 * HEADS + head, SIZE)[i])) / total(powers));
  });
}

/** The logits at every position, with no cache. */
function reference(tokens: number[]): number[][] {
  const embeddings = get("wte.weight");
  let rows = tokens.map((token, at) => add(part(embeddings, token, WIDTH), part(get("wpe.weight"), at, WIDTH)));
  for (const h of ["h.0", "h.1"]) {
    const inputs = rows.map((x) => linear(norm(x, `${h}.ln_1`), `${h}.attn.c_attn`));
    rows = rows.map((x, at) => add(x, linear(attention(inputs.slice(0, at + 1)), `${h}.attn.c_proj`)));
    rows = rows.map((x) => add(x, linear(linear(norm(x, `${h}.ln_2`), `${h}.mlp.c_fc`).map(gelu), `${h}.mlp.c_proj`)));
  }
  return rows.map((x) => norm(x, "ln_f")).map((x) => range(VOCABULARY).map((token) => dot(x, part(embeddings, token, WIDTH))));
}

test("the logits are those of plain TypeScript", () => {
  const tokens = [5, 300, 0, 17, 5];
  region(() => {
    const model = loadModel(config, weights);
    reference(tokens).forEach((logits, at) => {
      model.read(tokens[at]);
      expectClose(model.logits, logits, { atol: 1e-4 });
      expectEqual(model.choose(0), logits.indexOf(Math.max(...logits)));
    });
  });
});

test("samples follow the softmax", () => {
  const [chances, draws] = [[0.6, 0.1, 0.3], 400];
  const logits = toGpu(Float32Array.from(chances, (chance) => 2 * Math.log(chance)));
  const chosen = deviceMalloc<u32>(draws);
  for (const seed of range(draws)) sample.launch({}, logits, 2, seed, chosen.subarray(seed, seed + 1));
  const shares = chances.map((_, token) => chosen.toHost().filter((each) => each === token).length / draws);
  expectClose(shares, chances, { atol: 0.06 });
});
