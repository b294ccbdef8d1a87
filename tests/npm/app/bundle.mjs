import { build, transform } from "esbuild";
import { rollup } from "rollup";
import forEsbuild from "tsuba/esbuild";
import forRollup from "tsuba/rollup";

const entry = "src/program.ts";
await build({ entryPoints: [entry], outfile: "out/esbuild.mjs", bundle: true, minify: true, sourcemap: true, format: "esm", platform: "node", plugins: [forEsbuild({ device: "cpu" })] });

const stripping = { name: "strip", transform: (code, id) => (id.endsWith(".ts") ? transform(code, { loader: "ts", sourcemap: true }) : null) };
const bundle = await rollup({ input: entry, external: /^node:/, plugins: [forRollup({ device: "cpu" }), stripping] });
await bundle.write({ file: "out/rollup.mjs", sourcemap: true });
