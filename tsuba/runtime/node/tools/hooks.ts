// Makes Node resolve imports as TypeScript and Tsuba do, and load `.ts` files.

import { createRequire, type LoadHookContext, type ResolveHookContext } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type * as Esbuild from "esbuild";
import { isSource, readSource, Resolver, SCHEME, WEBGPU } from "./resolving.js";
import { stripOptions } from "./strip.js";

/** What `tsuba/run/session.py` writes. */
export interface Modules {
  esbuild: string;
  tsconfig: string;
  /** By real path: the JavaScript, the folder of the name by which the file was reached, and the sources it imports. */
  code: Record<string, { text: string; folder: string; imports?: Record<string, string> }>;
  packages: Record<string, { entry: string; sources: string }>;
}

const resolver = new Resolver(fileURLToPath(new URL(".", import.meta.url)));

let modules: Modules;

export function initialize(given: Modules): void {
  modules = given;
}

function locate(specifier: string, parent: string | undefined): string | undefined {
  const [, name, rest] = /^([^/]*)\/?(.*)$/s.exec(specifier) ?? [];
  const importer = parent?.startsWith("file:") ? fileURLToPath(parent) : undefined;
  const { folder, imports = {} } = modules.code[importer ?? ""] ?? {};
  if (Object.hasOwn(imports, specifier)) return imports[specifier];
  // An npm package's own imports are Node's business.
  if (importer?.includes("/node_modules/") && !isSource(importer)) return undefined;
  if (Object.hasOwn(modules.packages, name)) {
    const { entry, sources } = modules.packages[name];
    return rest ? resolver.find(sources, rest) : resolver.find("/", entry);
  }
  if (specifier === "tsuba/webgpu") return WEBGPU;
  if (specifier.startsWith("@tsuba/")) return resolver.findShipped(specifier);
  if (!importer || !["", ".", ".."].includes(name)) return undefined;
  return resolver.find(folder ?? dirname(importer), specifier) ?? resolver.find(dirname(importer), specifier);
}

export function resolve<Result>(
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string, context: ResolveHookContext) => Result,
) {
  const found = locate(specifier, context.parentURL);
  if (!found) return next(specifier, context);
  return found.startsWith(SCHEME) ? { url: found, shortCircuit: true } : next(pathToFileURL(found).href, context);
}

export function load<Result>(
  url: string,
  context: LoadHookContext,
  next: (url: string, context: LoadHookContext) => Result,
) {
  const found = (source: string) => ({ format: "module", source, shortCircuit: true });
  if (url.startsWith(SCHEME)) return found(resolver.facade(url, new URL("runtime.mjs", import.meta.url).href));
  const path = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (!isSource(path)) return next(url, context);
  if (Object.hasOwn(modules.code, path)) return found(modules.code[path].text);
  const esbuild: typeof Esbuild = createRequire(import.meta.url)(modules.esbuild);
  return found(esbuild.transformSync(readSource(path), stripOptions(path, modules.tsconfig)).code);
}
