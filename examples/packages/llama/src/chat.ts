// A conversation: from messages to tokens, and from tokens to text.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Template } from "@huggingface/jinja";
import { Tokenizer } from "@huggingface/tokenizers";
import { readJson } from "./config.js";
import type { Model } from "./model.js";

export interface Message {
  role: "system" | "user" | "assistant";
  content: string;
}

export type Language = ReturnType<typeof readLanguage>;

/** The model's tokenizer, and its template, which writes a conversation as the model saw them in training. */
export function readLanguage(folder: string) {
  const settings = readJson(folder, "tokenizer_config.json");
  const tokenizer = new Tokenizer(readJson(folder, "tokenizer.json"), settings);
  const templateFile = join(folder, "chat_template.jinja");
  const source = existsSync(templateFile) ? readFileSync(templateFile, "utf8") : settings.chat_template;
  const text = Array.isArray(source) ? source.find(({ name }) => name === "default")?.template : source;
  if (!text) throw new Error(`${folder} has no chat template. Choose a model that is tuned for chat, whose name often ends in "Instruct".`);
  const template = new Template(text);
  const [bos_token, eos_token] = [settings.bos_token, settings.eos_token].map((token) => token?.content ?? token ?? "");
  const marks = [...tokenizer.get_added_tokens_decoder().values()].filter((token) => token.special).map((token) => token.content);
  return {
    endToken: tokenizer.token_to_id(eos_token),
    /** The tokenizer would turn such a part of a message into a token that, for example, ends the turn. */
    markIn: (content: string) => marks.find((mark) => content.includes(mark)),
    encode: (messages: Message[]) =>
      tokenizer.encode(template.render({ messages, bos_token, eos_token, add_generation_prompt: true }), { add_special_tokens: false }).ids,
    decode: (tokens: number[]) =>
      tokens.length ? tokenizer.decode(tokens, { skip_special_tokens: true, clean_up_tokenization_spaces: false }) : "",
  };
}

export interface Answer {
  content: string;
  /** The numbers of tokens that the model read for it, and that it has. */
  read: number;
  tokens: number;
  /** Why it ended. */
  ending: "finished" | "stopped" | "full";
}

/** Passes the answer to `write` as it comes. `goesOn` gets the number of its tokens so far. */
export async function answer(
  model: Model,
  language: Language,
  messages: Message[],
  write: (text: string) => void,
  goesOn: (tokens: number) => boolean,
): Promise<Answer> {
  const [prompt, tokens] = [language.encode(messages), [] as number[]];
  if (prompt.length > model.context) return { content: "", read: 0, tokens: 0, ending: "full" };
  let [written, ending]: [number, Answer["ending"]] = [0, "full"];
  // The model finds the earlier turns in its cache, so it reads only the last message.
  const read = prompt.length - model.remembered(prompt);
  for await (const token of model.generate(prompt)) {
    if (token === language.endToken || model.endTokens.includes(token)) {
      ending = "finished";
      break;
    }
    tokens.push(token);
    // A character may take several tokens, and is U+FFFD until its last one has come.
    const whole = language.decode(tokens).replace(/\uFFFD+$/, "");
    write(whole.slice(written));
    written = Math.max(written, whole.length);
    if (!goesOn(tokens.length)) {
      ending = "stopped";
      break;
    }
  }
  return { content: language.decode(tokens).slice(0, written), read, tokens: tokens.length, ending };
}
