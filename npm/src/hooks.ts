// Makes Node load `.ts` files, with their kernels. The hooks never await, as the newer kind may not.

import { writeSync } from "node:fs";
import type { LoadHookContext, ResolveFnOutput, ResolveHookContext } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { transformSync } from "esbuild";
import { isSource, readSource, SCHEME } from "../../tsuba/runtime/node/tools/resolving.js";
import type { Answers, Reply, Target } from "./compiler.js";
import { WORKER } from "./locations.js";
import { facade, findOwn, resolver, START, startCode, stripping } from "./modules.js";
import { finish, isCompiled, Resolutions, type Steps } from "./resolutions.js";

const flag = new Int32Array(new SharedArrayBuffer(4));
const knownImports = new Map<string, Record<string, string | null>>();
const resolutions = new Resolutions();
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
  channel.port1.postMessage({ ...target, kind, file, generation: 0, ...(kind === "module" && { redirects: resolutions.redirects }) });
  Atomics.wait(flag, 0, 0);
  const reply: Reply<Answers[Kind]> = receiveMessageOnPort(channel.port1)?.message;
  if (reply.error) throw Object.assign(new Error(reply.error.message), { stack: reply.error.message });
  return reply;
}

const pathOf = (url = "") => (url.startsWith("file:") ? fileURLToPath(url) : "");
const urlOf = (path: string) => pathToFileURL(path).href;

function importsOf(file: string) {
  const imports = knownImports.get(file) ?? ask("imports", file).imports;
  knownImports.set(file, imports);
  return imports;
}

type Next = (specifier: string, context: ResolveHookContext) => ResolveFnOutput | Promise<ResolveFnOutput>;

/** A relative path means what it does to TypeScript. For any other, Node's answer comes first, with its conditions. */
function* locate(specifier: string, context: ResolveHookContext, next: Next): Steps<ResolveFnOutput> {
  const importer = pathOf(context.parentURL);
  const isFromSource = isSource(importer) && !specifier.includes(":");
  const isRelative = isFromSource && /^\.\.?(\/|$)/.test(specifier);
  const found = isRelative ? resolver.find(dirname(importer), specifier) : findOwn(specifier);
  if (found?.startsWith(SCHEME)) return { url: found, format: "module", shortCircuit: true };
  try {
    return yield next(found ? urlOf(found) : specifier, { ...context });
  } catch (error) {
    // package.json may name `x.js` for `x.ts`, as tsc lets it.
    const missing = pathOf((error as { url?: string }).url);
    const imports = isFromSource && !missing ? importsOf(importer) : {};
    const source = missing ? resolver.find("/", missing) : Object.hasOwn(imports, specifier) && imports[specifier];
    if (!isFromSource || !source) throw error;
    return yield next(urlOf(source), { ...context });
  }
}

/** Only this hook can ask Node, so it also resolves all that the compiler will read for the module. */
function* resolveAhead(specifier: string, context: ResolveHookContext, next: Next): Steps<ResolveFnOutput> {
  const given = { ...context }; // Node writes each call's context into the first.
  const found = yield* locate(specifier, given, next);
  const file = pathOf(found.url);
  if (!isCompiled(file) || resolver.isShipped(file)) return found;
  const conditions = [...given.conditions].map((name) => (name === "require" ? "import" : name));
  function* pathFor(written: string, importer: string): Steps<string> {
    const from = { ...given, conditions, importAttributes: {}, parentURL: urlOf(importer) };
    return pathOf((yield* locate(written, from, next)).url);
  }
  yield* resolutions.settle(file, importsOf, (written, importer) => finish(pathFor(written, importer)));
  Object.assign(context, given);
  return found;
}

export const resolve = (specifier: string, context: ResolveHookContext, next: Next) =>
  finish(resolveAhead(specifier, context, next));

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
