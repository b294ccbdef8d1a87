// Takes a model's folder and a JSON file of sequences. Reads those in turn, and writes the logits after each to a third file.

import { readFileSync, writeFileSync } from "node:fs";
import { region } from "@tsuba/gpu/host.js";
import { readConfig } from "llama/config.js";
import { loadModel } from "llama/model.js";
import { openCheckpoint } from "llama/safetensors.js";

const [folder, input, output] = process.argv.slice(2);
const sequences: number[][] = JSON.parse(readFileSync(input, "utf8"));

await region(async () => {
  const model = loadModel(readConfig(folder), openCheckpoint(folder), { context: Math.max(...sequences.map(({ length }) => length)) });
  const logits = [];
  for (const tokens of sequences) {
    await model.read(tokens);
    logits.push(new Uint8Array(model.logits.toHost().buffer));
  }
  writeFileSync(output, Buffer.concat(logits));
});
