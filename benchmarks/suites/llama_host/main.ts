// Takes the place of the Llama example's main.ts. For each line of input it continues a prompt, and prints the seconds for a token.
// It leaves the tokens, and the logits that follow them, in the model's folder.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { region } from "@tsuba/gpu/host.js";
import { readConfig } from "./config.js";
import { loadModel } from "./model.js";
import { openCheckpoint } from "./safetensors.js";

const [folder, promptLength, context] = [process.argv[2], Number(process.argv[3]), Number(process.argv[4])];
/** A time is the median over so many tokens in a row. */
const GROUP = 8;
const config = readConfig(folder);

await region(async () => {
  const model = loadModel(config, openCheckpoint(folder), { context });
  for await (const _ of createInterface({ input: process.stdin })) {
    const tokens = Array.from({ length: promptLength }, (_, i) => (7919 * i) % config.vocabulary);
    const times: number[] = [];
    for await (const token of model.generate([...tokens])) {
      tokens.push(token);
      times.push(performance.now());
    }
    writeFileSync(join(folder, "tokens.json"), JSON.stringify(tokens.slice(0, context)));
    writeFileSync(join(folder, "logits"), model.logits.toHost());
    const gaps = times.slice(GROUP).map((time, i) => (time - times[i]) / GROUP).sort((a, b) => a - b);
    console.log(gaps[gaps.length >> 1] / 1e3);
  }
});
