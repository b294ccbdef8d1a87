import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Tokenizer } from "@huggingface/tokenizers";
import { region } from "@tsuba/gpu/host.js";
import { loadModel } from "./model.js";
import { readSafetensors } from "./weights.js";

const { values, positionals: [folder, prompt] } = parseArgs({
  allowPositionals: true,
  options: { tokens: { type: "string" }, temperature: { type: "string" }, logits: { type: "string" } },
});
const [count, temperature] = [Number(values.tokens ?? 20), Number(values.temperature ?? 0)];
if (!prompt || !(count >= 0 && temperature >= 0)) {
  console.error("Arguments: MODEL_FOLDER PROMPT [--tokens 20] [--temperature 0] [--logits FILE]");
  process.exit(2);
}

const readJson = (name: string) => JSON.parse(readFileSync(join(folder, name), "utf8"));
const config = readJson("config.json");
const tokenizer = new Tokenizer(readJson("tokenizer.json"), {});
const { ids } = tokenizer.encode(prompt);
if (ids.length + count > config.n_positions) {
  console.error(`The prompt has ${ids.length} tokens, and with the ${count} new ones there may be ${config.n_positions}.`);
  process.exit(2);
}

region(() => {
  const model = loadModel(config, readSafetensors(join(folder, "model.safetensors")));
  for (const token of ids) model.read(token);
  if (values.logits) writeFileSync(values.logits, model.logits.toHost());
  for (let made = 0; made < count; made++) {
    const token = model.choose(temperature);
    if (token === config.eos_token_id) break;
    ids.push(token);
    model.read(token);
  }
});
console.log(tokenizer.decode(ids, { clean_up_tokenization_spaces: false }));
