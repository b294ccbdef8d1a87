// Gets a model from the Hugging Face hub, once.

import { createHash } from "node:crypto";
import { createWriteStream, existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { downloadFile, HUB_URL, type ListFileEntry, listFiles } from "@huggingface/hub";
import { readConfig } from "./config.js";
import type { Progress } from "./weights.js";

const WANTED = /^((generation_|tokenizer_)?config\.json|tokenizer\.json|chat_template\.jinja|model[\w-]*\.safetensors(\.index\.json)?)$/;

export const isHubName = (name: string) => /^\w[\w.-]*\/\w[\w.-]*$/.test(name);

/** Gives the model's folder. A download that was cut off goes on from its last whole file. */
export async function download(repo: string, progress: Progress): Promise<string> {
  const folder = join(process.env.HF_HOME || join(homedir(), ".cache", "huggingface"), "tsuba-llama", repo);
  const finished = join(folder, ".finished");
  if (existsSync(finished)) return folder;
  const hub = { repo, hubUrl: process.env.HF_ENDPOINT || HUB_URL, accessToken: process.env.HF_TOKEN || undefined };

  async function fetchFile({ path, size, oid, lfs }: ListFileEntry): Promise<void> {
    const target = join(folder, path);
    if (existsSync(target)) return;
    const downloadInfo = { size, etag: oid ?? "", url: `${hub.hubUrl}/${repo}/resolve/main/${path}` };
    const blob = await downloadFile({ ...hub, path, downloadInfo });
    const hash = createHash("sha256");
    let bytes = 0;
    async function* counted() {
      for await (const chunk of blob!.stream() as unknown as AsyncIterable<Uint8Array>) {
        hash.update(chunk);
        progress(`Downloading ${path} (${Math.ceil(size / 1e6)} MB)`, (bytes += chunk.length) / size);
        yield chunk;
      }
    }
    await pipeline(counted, createWriteStream(`${target}.part`));
    if (bytes !== size || (lfs && lfs.oid !== hash.digest("hex"))) throw new Error(`${path} did not arrive whole.`);
    renameSync(`${target}.part`, target);
  }

  function failed(error: any): never {
    const help = [401, 403, 404].includes(error.statusCode) ? "Check the name. A gated model needs your token in HF_TOKEN." : "Try again.";
    throw new Error(`Could not get ${repo} from the hub: ${error.message ?? error}\n${help}`);
  }

  const files: ListFileEntry[] = [];
  try {
    for await (const file of listFiles(hub)) if (WANTED.test(file.path)) files.push(file);
  } catch (error) {
    failed(error);
  }
  mkdirSync(folder, { recursive: true });
  for (const file of files.filter(({ path }) => path === "config.json")) await fetchFile(file).catch(failed);
  readConfig(folder); // A model that cannot run here is refused before its weights are fetched.
  for (const file of files) await fetchFile(file).catch(failed);
  writeFileSync(finished, "");
  return folder;
}
