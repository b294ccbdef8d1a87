// Resolves and loads modules for a bundler, and remembers which files each came from.

import { readFileSync } from "node:fs";
import { dirname, isAbsolute, resolve } from "node:path";
import { transform } from "esbuild";
import { isSource, readSource, SCHEME } from "../../tsuba/runtime/node/tools/resolving.js";
import { staleSource } from "../../tsuba/runtime/node/staleness.js";
import { ask, type Failure, type Target } from "./compiler.js";
import { facade, findOwn, resolver, START, startCode, stripping } from "./modules.js";

/** Bundlers leave a module alone whose id begins with a null character. */
export const VIRTUAL = `\0${SCHEME}`;
/** The ids that `load` may have to do with. */
export const LOADED = /^\0tsuba:|(\.m?ts|\.webgpu\.js)(\?|$)/;
/** Vite's queries that ask for something other than the module. */
const NOT_THE_MODULE = /[?&](raw|url|inline|worker|sharedworker)(&|$)/;

export interface Loaded {
  code?: string;
  map?: string;
  watched: string[];
  warnings?: string[] | undefined;
  error?: Failure | undefined;
}

/** It counts the changes to files, for every instance of the plugin, as they share one compiler. */
let generation = 0;
const importsOf = new Map<string, Promise<Record<string, string>>>();

export function noteChange(): void {
  generation++;
  importsOf.clear();
}

export const withoutQuery = (id: string) => id.replace(/\?[^/]*$/, "");

export function resolveOwn(specifier: string, importer: string | undefined): string | undefined {
  const isInside = importer && resolver.isShipped(importer) && specifier.startsWith(".");
  const found = isInside ? resolver.find(dirname(importer), specifier) : findOwn(specifier);
  return found?.startsWith(SCHEME) ? `\0${found}` : found;
}

/** The source that the compiler takes an import to mean: by tsconfig's `paths`, say, or a package of the workspace. */
export async function resolveSource(specifier: string, importer: string | undefined, target: Target) {
  const file = withoutQuery(importer ?? "");
  if (!isAbsolute(file) || !isSource(file)) return undefined;
  const key = `${target.folders}\0${file}`;
  if (!importsOf.has(key)) {
    const asked = ask({ ...target, kind: "imports", file, generation });
    importsOf.set(key, asked.then((reply) => (reply.error ? {} : reply.imports)));
  }
  const imports = (await importsOf.get(key)) ?? {};
  return Object.hasOwn(imports, specifier) ? imports[specifier] : undefined;
}

export const warm = (target: Target) => ask({ ...target, kind: "warm", generation });

/** With no code and no error, the module is left to the tool. */
export async function load(id: string, target: Target): Promise<Loaded> {
  if (id === `\0${START}`) {
    const reply = await ask({ ...target, kind: "settings", generation });
    return reply.error ? reply : { code: startCode(reply, target), watched: reply.watched };
  }
  if (id.startsWith(VIRTUAL)) return { code: facade(id.slice(1)), watched: [] };
  const file = withoutQuery(id);
  if (!isAbsolute(file) || NOT_THE_MODULE.test(id)) return { watched: [] };
  if (file.endsWith(".webgpu.js")) return { watched: [], error: outOfDate(dirname(file)) };
  if (!/(?<!\.d)\.m?ts$/.test(file)) return { watched: [] };
  const reply = await ask({ ...target, kind: "module", file, generation });
  if (reply.error) return reply;
  const { script, watched, warnings } = reply;
  // Many setups strip the types of the project's own files alone.
  if (!script && !file.includes("/node_modules/") && !resolver.isShipped(file)) return { watched: [] };
  const { code, map } = await transform(script?.text ?? readSource(file), { ...stripping(file, reply), sourcemap: true });
  return { code, map: JSON.stringify({ ...JSON.parse(map), sources: [file] }), watched, warnings };
}

/** The glue for browsers cannot look at its sources itself. */
function outOfDate(folder: string): Failure | undefined {
  let manifest;
  try {
    manifest = JSON.parse(readFileSync(resolve(folder, "manifest.json"), "utf8"));
  } catch {
    return undefined;
  }
  const file = staleSource(folder, manifest.sources);
  if (!file) return undefined;
  const message = `error[not-built]: ${file} has changed since ${folder} was built. Run \`tsuba build --device webgpu\`.`;
  return { message, file, line: 1, column: 1 };
}
