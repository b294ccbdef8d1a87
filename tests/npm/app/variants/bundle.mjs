// Each tool is told to take special.ts for all three of the helper's imports.
import { resolve } from "node:path";
import * as esbuild from "esbuild";
import { rollup } from "rollup";
import * as vite from "vite";
import forEsbuild from "tsuba/esbuild";
import forRollup from "tsuba/rollup";
import forVite from "tsuba/vite";

const [input, special] = ["variants/probe.ts", resolve("variants/special.ts")];
const replacing = (...specifiers) => ({ name: "replace", resolveId: (id) => (specifiers.includes(id) ? special : null) });

await vite.build({
  configFile: false,
  logLevel: "error",
  plugins: [forVite(), { ...replacing("./plain.ts"), enforce: "pre" }],
  resolve: { alias: { variant: special } },
  ssr: { resolve: { conditions: ["special"] } },
  build: { ssr: input, outDir: "out/variants" },
});
await esbuild.build({
  entryPoints: [input],
  outfile: "out/variants/esbuild.js",
  bundle: true,
  format: "esm",
  platform: "node",
  alias: { variant: special },
  conditions: ["special"],
  plugins: [forEsbuild(), { name: "replace", setup: ({ onResolve }) => onResolve({ filter: /plain/ }, () => ({ path: special })) }],
});
const stripping = { name: "strip", transform: (code, id) => (id.endsWith(".ts") ? esbuild.transform(code, { loader: "ts" }).then(({ code }) => code) : null) };
const plugins = [forRollup(), replacing("variant", "#variant", "./plain.ts"), stripping];
await (await rollup({ input, external: /^node:/, plugins })).write({ file: "out/variants/rollup.js" });

for (const name of ["probe", "esbuild", "rollup"]) await import(`../out/variants/${name}.js`);
