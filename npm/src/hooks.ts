// Makes Node load `.ts` files, with their kernels. The hooks never await, as the newer kind may not.

import { writeSync } from "node:fs";
import type { LoadHookContext, ResolveHookContext } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { transformSync } from "esbuild";
import { isSource, readSource, SCHEME } from "../../tsuba/runtime/node/tools/resolving.js";
import type { Answers, Reply, Target } from "./compiler.js";
import { WORKER } from "./locations.js";
import { facade, findOwn, resolver, START, startCode, stripping } from "./modules.js";

const flag = new Int32Array(new SharedArrayBuffer(4));
const importsOf = new Map<string, Record<string, string>>();
let channel: MessageChannel | undefined;
let target: Target;

export function initialize(given: Target): void {
  target = given;
}

function ask<Kind extends keyof Answers>(kind: Kind, file?: string): Answers[Kind] {
  if (!channel) {
    const { port2: port } = (channel = new MessageChannel());
    // Node's options would bring these hooks into the worker.
    const env = { ...process.env, NODE_OPTIONS: "" };
    new Worker(WORKER, { workerData: { port, flag }, transferList: [port], execArgv: [], env }).unref();
  }
  Atomics.store(flag, 0, 0);
  channel.port1.postMessage({ ...target, kind, file, generation: 0 });
  Atomics.wait(flag, 0, 0);
  const reply: Reply<Answers[Kind]> = receiveMessageOnPort(channel.port1)?.message;
  if (reply.error) throw Object.assign(new Error(reply.error.message), { stack: reply.error.message });
  return reply;
}

const pathOf = (url = "") => (url.startsWith("file:") ? fileURLToPath(url) : "");
const urlOf = (path: string) => pathToFileURL(path).href;

function locate(specifier: string, importer: string): string | undefined {
  const own = findOwn(specifier);
  if (own) return own;
  if (!isSource(importer) || specifier.includes(":")) return undefined;
  if (/^\.\.?(\/|$)/.test(specifier)) return resolver.find(dirname(importer), specifier);
  const imports = importsOf.get(importer) ?? ask("imports", importer).imports;
  importsOf.set(importer, imports);
  return Object.hasOwn(imports, specifier) ? imports[specifier] : undefined;
}

export function resolve<Result>(
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string, context: ResolveHookContext) => Result,
) {
  const found = locate(specifier, pathOf(context.parentURL));
  if (!found) return next(specifier, context);
  if (found.startsWith(SCHEME)) return { url: found, format: "module", shortCircuit: true };
  return next(urlOf(found), context);
}

export function load<Result>(
  url: string,
  context: LoadHookContext,
  next: (url: string, context: LoadHookContext) => Result,
) {
  const found = (source: string) => ({ format: "module", source, shortCircuit: true });
  if (url === START) return found(startCode(ask("settings"), target, urlOf));
  if (url.startsWith(SCHEME)) return found(facade(url));
  const file = pathOf(url);
  if (!isSource(file)) return next(url, context);
  const answer = ask("module", file);
  for (const warning of answer.warnings ?? []) writeSync(2, `${warning}\n\n`);
  const text = answer.script?.text ?? readSource(file);
  return found(transformSync(text, { ...stripping(file, answer), sourcemap: "inline" }).code);
}
