// The plugin for every bundler. `vite-hooks.ts` has what Vite needs besides.

import { resolve } from "node:path";
import { createUnplugin, type UnpluginInstance, type UnpluginOptions } from "unplugin";
import { load, LOADED, noteChange, resolveOwn, resolveSource, VIRTUAL } from "./bundling.js";
import type { Failure } from "./compiler.js";
import { checkOptions, type Place, targetFor } from "./modules.js";
import type { Options } from "./options.js";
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

  const own: UnpluginOptions = {
    name: NAME,
    enforce: "pre",
    buildStart: noteChange,
    load: {
      filter: { id: LOADED },
      async handler(id) {
        const { code, map, watched, warnings = [], error } = await load(id, targetIn(this));
        vite?.note(id, watched, !error);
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
      setup({ initialOptions: { platform = "browser", absWorkingDir = "" }, onResolve }) {
        Object.assign(place, { folders: [resolve(absWorkingDir, options.root ?? "")], isBrowser: platform === "browser" });
        onResolve({ filter: /./ }, async ({ path: specifier, importer }) => {
          const isBare = !/^[./]/.test(specifier);
          const path = resolveOwn(specifier, importer) ?? (isBare && (await resolveSource(specifier, importer, targetIn())));
          return path ? { path, namespace: path.startsWith(VIRTUAL) ? NAME : "file" } : undefined;
        });
      },
    };
    return [own];
  }
  return [
    { ...own, resolveId: resolveOwn, ...(vite && { vite: vite.hooks() }) },
    {
      // Vite's own answer comes first, as it may carry a query without which the module would be loaded twice.
      name: `${NAME}:paths`,
      enforce: "post",
      resolveId(specifier, importer) {
        return resolveSource(specifier, importer, targetIn(this));
      },
    },
  ];
});
