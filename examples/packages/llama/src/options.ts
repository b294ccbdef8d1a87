// The command line.

import { parseArgs } from "node:util";

export const USAGE = `Arguments: [MODEL] [--system TEXT] [--context 4096] [--tokens N] [--temperature 0.6] [--top-k 0] [--top-p 0.9] [--seed N]
MODEL is a folder, or a name on the Hugging Face hub.`;

export function parseOptions(args: string[]) {
  const names = ["system", "context", "tokens", "temperature", "top-k", "top-p", "seed"];
  const options = Object.fromEntries(names.map((name) => [name, { type: "string" as const }]));
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (positionals.length > 1) throw new Error(`Name one model, not ${positionals.length}.`);

  function number(name: string, least: number, most: number, kind: "number" | "whole number"): number | undefined {
    if (values[name] === undefined) return undefined;
    const value = Number(values[name].trim() || NaN);
    if (value >= least && value <= most && (kind === "number" || Number.isInteger(value))) return value;
    throw new Error(`--${name} takes a ${kind} from ${least} to ${most}, and got "${values[name]}".`);
  }

  return {
    model: positionals[0] ?? "HuggingFaceTB/SmolLM2-135M-Instruct",
    system: values.system,
    context: number("context", 1, 1e9, "whole number"),
    tokens: number("tokens", 1, 1e9, "whole number") ?? Infinity,
    temperature: number("temperature", 0, 100, "number") ?? 0.6,
    topK: number("top-k", 0, 1e9, "whole number") ?? 0,
    topP: number("top-p", 0, 1, "number") ?? 0.9,
    seed: number("seed", 0, 2 ** 32, "whole number") ?? Math.floor(Math.random() * 2 ** 32),
  };
}
