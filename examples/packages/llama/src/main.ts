// A chat in the terminal. Answers go to standard output, and all else to standard error.

import { existsSync } from "node:fs";
import { stderr, stdin, stdout } from "node:process";
import { createInterface } from "node:readline";
import { region } from "@tsuba/gpu/host.js";
import { answer, type Language, type Message, readLanguage } from "./chat.js";
import { readConfig } from "./config.js";
import { download, isHubName } from "./hub.js";
import { loadModel, type Model } from "./model.js";
import { parseOptions, USAGE } from "./options.js";
import { openCheckpoint } from "./safetensors.js";

let shown = "";

/** One line that is rewritten, or in a log one line for each task. */
function progress(doing: string, share: number): void {
  const line = !stderr.isTTY ? `${doing}\n` : `\r${share < 1 ? `${doing}: ${Math.floor(100 * share)}%` : ""}\x1b[K`;
  if (line !== shown) stderr.write((shown = line));
}

async function chat(model: Model, language: Language, system: string | undefined, mostTokens: number): Promise<void> {
  const opening: Message[] = system === undefined ? [] : [{ role: "system", content: system }];
  let [messages, isAnswering] = [opening, false];

  async function reply(content: string): Promise<void> {
    const mark = language.markIn(content);
    if (mark) return console.error(`Leave out ${mark}, which the model would not read as text.`);
    const [asked, start]: [Message[], number] = [[...messages, { role: "user", content }], performance.now()];
    isAnswering = true;
    const said = await answer(model, language, asked, (text) => stdout.write(text), (count) => isAnswering && count < mostTokens);
    isAnswering = false;
    stdout.write("\n");
    if (said.tokens) messages = [...asked, { role: "assistant", content: said.content }];
    const seconds = ((performance.now() - start) / 1000).toFixed(2);
    console.error(`[read ${said.read} tokens and wrote ${said.tokens} in ${seconds} s${said.ending === "stopped" ? ", cut short" : ""}]`);
    if (said.ending === "full") console.error(`The context of ${model.context} tokens is full. Type /new to start again, or run with a larger --context.`);
  }

  const lines = createInterface({ input: stdin, output: stdin.isTTY ? stderr : undefined });
  let isOpen = true;
  lines.on("close", () => (isOpen = false));
  lines.on("SIGINT", () => (isAnswering ? (isAnswering = false) : lines.close()));
  if (stdin.isTTY) console.error("Type a message. /new starts again, Ctrl-C stops an answer, and Ctrl-D ends.");
  lines.prompt();
  for await (const line of lines) {
    if (line.trim() === "/new") messages = opening;
    else if (line.trim()) await reply(line);
    if (isOpen) lines.prompt();
  }
}

let options: ReturnType<typeof parseOptions>;
try {
  options = parseOptions(process.argv.slice(2));
} catch (error) {
  console.error(`${(error as Error).message}\n${USAGE}`);
  process.exit(2);
}

try {
  const isRemote = !existsSync(options.model);
  if (isRemote && !isHubName(options.model)) throw new Error(`${options.model} is neither a folder nor a name such as owner/model.`);
  const folder = isRemote ? await download(options.model, progress) : options.model;
  const [config, language] = [readConfig(folder), readLanguage(folder)];
  const context = options.context ?? Math.min(4096, config.longestContext);
  if (context > config.longestContext) throw new Error(`This model's context has at most ${config.longestContext} tokens.`);
  await region(() => chat(loadModel(config, openCheckpoint(folder), { ...options, context, progress }), language, options.system, options.tokens));
} catch (error) {
  console.error(`${stderr.isTTY ? "\r\x1b[K" : ""}${(error as Error).message}`);
  process.exit(1);
}
