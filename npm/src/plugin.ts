// The plugin for every bundler. `vite-hooks.ts` has what Vite needs besides.

import { resolve } from "node:path";
import { createUnplugin, type UnpluginInstance, type UnpluginOptions } from "unplugin";
import type { Rollup } from "vite";
import { load, LOADED, noteChange, resolveOwn, resolveSource, VIRTUAL } from "./bundling.js";
import type { Failure } from "./compiler.js";
import { checkOptions, type Place, targetFor } from "./modules.js";
import type { Options } from "./options.js";
import { esbuildTool, rollupTool, type Tool, withoutQuery } from "./tools.js";
import { ViteHooks } from "./vite-hooks.js";

const NAME = "tsuba";

/** As Rollup, Vite's overlay and esbuild take it. A stack trace of the plugin would only distract. */
function toolError({ message, file, line, column }: Failure): Error {
  const place = file && line && column ? { id: file, loc: { file, line, column: column - 1 }, frame: " " } : {};
  return Object.assign(new Error(message), { stack: "", ...place });
}

export const unplugin: UnpluginInstance<Options | undefined, true> = createUnplugin((options = {}, { framework }) => {
  checkOptions(options);
  const place: Place = { folders: [resolve(options.root ?? "")], isBrowser: null, isTest: false, staysHere: false };
  const vite = framework === "vite" ? new ViteHooks(options, place, () => unplugin.vite(options)) : undefined;
  const targetIn = (context?: object) => targetFor(options, vite?.placeOf(context) ?? place);
  let esbuild: Tool | undefined;

  const own: UnpluginOptions = {
    name: NAME,
    enforce: "pre",
    buildStart: () => noteChange(),
    load: {
      filter: { id: LOADED },
      async handler(id) {
        const tool = esbuild ?? rollupTool(this as unknown as Rollup.PluginContext, own);
        const { code, map, watched, warnings = [], error, makesKernels } = await load(id, targetIn(this), tool);
        vite?.note(id, watched, !error);
        if (makesKernels) vite?.mocks.noteKernels(withoutQuery(id), watched);
        for (const file of watched) if (file !== id) this.addWatchFile(file);
        for (const warning of warnings) this.warn(warning);
        if (!error) return code === undefined ? undefined : { code, map: map && JSON.parse(map) };
        this.error(toolError(error));
        return ";"; // esbuild goes on, and takes the error and the watched files only with some code.
      },
    },
  };

  if (framework === "esbuild") {
    // unplugin would put each file that it resolves in a namespace, where it would be a second copy of the module.
    own.esbuild = {
      onLoadFilter: /^\x00tsuba:|(\.m?ts|\.webgpu\.js)$/,
      loader: "js",
      setup(build) {
        const { platform = "browser", absWorkingDir = "" } = build.initialOptions;
        Object.assign(place, { folders: [resolve(absWorkingDir, options.root ?? "")], isBrowser: platform === "browser" });
        esbuild = esbuildTool(build);
        build.onResolve({ filter: /./ }, async ({ path: specifier, ...from }) => {
          const shipped = resolveOwn(specifier, from.importer);
          if (shipped) return { path: shipped, namespace: shipped.startsWith(VIRTUAL) ? NAME : "file" };
          // esbuild's own answer comes first. It calls this again, with `pluginData`, while a plugin asks for that.
          if (/^[./]/.test(specifier) || from.pluginData !== undefined) return undefined;
          const path = await resolveSource(specifier, from.importer, targetIn());
          const isUnknown = path && (await build.resolve(specifier, { ...from, pluginData: { [NAME]: true } })).errors.length;
          return isUnknown ? { path } : undefined;
        });
      },
    };
    return [own];
  }
  // The answers of the tool and of other plugins come first, wherever those stand in the list.
  const last = {
    resolveId: {
      order: "post",
      handler(this: object, specifier: string, importer: string | undefined) {
        return resolveSource(specifier, importer, targetIn(this));
      },
    },
  } as const;
  return [
    { ...own, resolveId: resolveOwn, ...(vite && { vite: vite.hooks() }) },
    { name: `${NAME}:paths`, enforce: "post", rollup: last, vite: last },
  ];
});
