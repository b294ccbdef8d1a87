import { region } from "@tsuba/gpu/host.js";
import { expectClose, expectEqual, random, test } from "@tsuba/test/index.js";
import { parseConfig } from "./config.js";
import { loadModel, type Model } from "./model.js";

const config = parseConfig({
  model_type: "llama",
  hidden_size: 40,
  intermediate_size: 24,
  num_hidden_layers: 2,
  num_attention_heads: 2,
  num_key_value_heads: 1,
  head_dim: 64,
  vocab_size: 37,
});
const TOKENS = [5, 36, 0, 17, 5, 9];

/** A bf16 is the upper half of an f32. */
function withRandomModel(context: number, use: (model: Model) => Promise<void>) {
  const numbers = random(1);
  const checkpoint = (_name: string, [rows, columns]: number[]) =>
    Uint16Array.from(new Uint32Array(numbers.normals(rows * (columns ?? 1), columns ? 0 : 1, 0.15).buffer), (bits) => bits >>> 16);
  return region(() => use(loadModel(config, checkpoint, { context })));
}

test("tokens give the same logits one by one and all at once", () =>
  withRandomModel(8, async (model) => {
    for (let count = 1; count <= TOKENS.length; count++) await model.read(TOKENS.slice(0, count));
    const oneByOne = model.logits.toHost();
    await model.read([1]);
    expectEqual(model.remembered(TOKENS), 0);
    await model.read(TOKENS);
    expectClose(model.logits, oneByOne, { atol: 0.05 });
  }));

test("it writes until the context is full", () =>
  withRandomModel(8, async (model) => {
    const tokens = [...TOKENS];
    for await (const token of model.generate(TOKENS)) tokens.push(token);
    const logits = model.logits.toHost();
    expectEqual(tokens.slice(8), [logits.indexOf(Math.max(...logits))]);
    expectEqual(model.remembered(tokens), 8);
  }));
