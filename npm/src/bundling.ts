// Resolves and loads modules for a bundler, and remembers which files each came from.

import { readFileSync } from "node:fs";
import { dirname, isAbsolute, resolve } from "node:path";
import { transform } from "esbuild";
import { isSource, readSource, SCHEME } from "../../tsuba/runtime/node/tools/resolving.js";
import { staleSource } from "../../tsuba/runtime/node/staleness.js";
import { ask, type Failure, type Target } from "./compiler.js";
import { facade, findOwn, resolver, START, startCode, stripping } from "./modules.js";
import { finish, isCompiled, Resolutions } from "./resolutions.js";
import { type Tool, withoutQuery } from "./tools.js";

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
  makesKernels?: boolean;
}

/** It counts the changes to files, for every instance of the plugin, as they share one compiler. */
let generation = 0;
const knownImports = new Map<string, Promise<Record<string, string | null>>>();
const resolutions = new Map<object, Resolutions>();

/** `edited` is a source whose text alone has changed. Any other change may lead any import elsewhere. */
export function noteChange(edited?: string): void {
  generation++;
  knownImports.clear();
  if (edited) for (const known of resolutions.values()) known.forget(edited);
  else resolutions.clear();
}

export function resolveOwn(specifier: string, importer: string | undefined): string | undefined {
  const isInside = importer && resolver.isShipped(importer) && specifier.startsWith(".");
  const found = isInside ? resolver.find(dirname(importer), specifier) : findOwn(specifier);
  return found?.startsWith(SCHEME) ? `\0${found}` : found;
}

function importsOf(file: string, target: Target) {
  const key = `${target.folders}\0${file}`;
  const asked = knownImports.get(key) ?? ask({ ...target, kind: "imports", file, generation }).then((reply) => (reply.error ? {} : reply.imports));
  knownImports.set(key, asked);
  return asked;
}

/** For an import that the tool cannot resolve: the source that tsconfig's `paths` give, say, or a package of the workspace. */
export async function resolveSource(specifier: string, importer: string | undefined, target: Target) {
  const file = withoutQuery(importer ?? "");
  if (!isAbsolute(file) || !isSource(file)) return undefined;
  const imports = await importsOf(file, target);
  return (Object.hasOwn(imports, specifier) && imports[specifier]) || undefined;
}

async function redirectsFor(file: string, target: Target, tool: Tool) {
  if (resolver.isShipped(file)) return {};
  for (;;) {
    const [began, known] = [generation, resolutions.get(tool.settings) ?? new Resolutions()];
    resolutions.set(tool.settings, known);
    await finish(known.settle(file, (importer) => importsOf(importer, target), tool.resolve));
    if (began === generation) return known.redirects;
    resolutions.delete(tool.settings); // It may have learnt of a file as that was before the change.
  }
}

export const warm = (target: Target) => ask({ ...target, kind: "warm", generation });

/** With no code and no error, the module is left to the tool. */
export async function load(id: string, target: Target, tool: Tool): Promise<Loaded> {
  if (id === `\0${START}`) {
    const reply = await ask({ ...target, kind: "settings", generation });
    if (reply.error) return reply;
    const isUnchecked = target.insistsOnChecks && reply.settings.device === "webgpu";
    const warnings = isUnchecked ? ["The option `checked` does nothing here: `webgpu` has no checked runs."] : [];
    return { code: startCode(reply, target), watched: reply.watched, warnings };
  }
  if (id.startsWith(VIRTUAL)) return { code: facade(id.slice(1)), watched: [] };
  const file = withoutQuery(id);
  if (!isAbsolute(file) || NOT_THE_MODULE.test(id)) return { watched: [] };
  if (file.endsWith(".webgpu.js")) return { watched: [], error: outOfDate(dirname(file)) };
  if (!isCompiled(file)) return { watched: [] };
  const redirects = await redirectsFor(file, target, tool);
  const reply = await ask({ ...target, kind: "module", file, redirects, generation });
  if (reply.error) return reply;
  const { script, watched, warnings } = reply;
  // Many setups strip the types of the project's own files alone.
  if (!script && !file.includes("/node_modules/") && !resolver.isShipped(file)) return { watched: [] };
  const { code, map } = await transform(script?.text ?? readSource(file), { ...stripping(file, reply), sourcemap: true });
  const makesKernels = Boolean(script?.sites.length && script.builds.length);
  return { code, map: JSON.stringify({ ...JSON.parse(map), sources: [file] }), watched, warnings, makesKernels };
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
