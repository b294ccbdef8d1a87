// Each bundler's own way of resolving an import.

import { dirname } from "node:path";
import type { PluginBuild } from "esbuild";
import type { Environment, Rollup } from "vite";
import type { Resolve } from "./resolutions.js";

export interface Tool {
  /** It is the same object for as long as the tool's settings stay the same. */
  settings: object;
  resolve: Resolve;
}

export const withoutQuery = (id: string) => id.replace(/\?[^/]*$/, "");

/** The file that a package was bundled from, if Vite has bundled it ahead. */
function sourceOfOptimized(environment: Environment | undefined, file: string): string {
  const optimized = environment?.mode === "dev" ? environment.depsOptimizer?.metadata.depInfoList : undefined;
  return optimized?.find((dependency) => dependency.file === file)?.src ?? file;
}

/** For Vite too, each of whose environments has settings of its own. */
export function rollupTool(context: Rollup.PluginContext, plugin: object): Tool {
  return {
    settings: context.environment ?? plugin,
    async resolve(specifier, importer) {
      const found = await context.resolve(specifier, importer, { skipSelf: false });
      if (!found) return undefined;
      return found.external ? null : sourceOfOptimized(context.environment, withoutQuery(found.id));
    },
  };
}

export function esbuildTool(build: PluginBuild): Tool {
  return {
    settings: build,
    async resolve(specifier, importer) {
      const from = { importer, namespace: "file", resolveDir: dirname(importer), kind: "import-statement" } as const;
      const { errors, external, namespace, path } = await build.resolve(specifier, from);
      if (errors.length) return undefined;
      return external || namespace !== "file" ? null : path;
    },
  };
}
