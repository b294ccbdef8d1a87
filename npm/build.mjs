// Writes the package's dist/ and types/ into the folder that is given. `tools/npm.py` does the rest.

import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import ts from "typescript";

const here = fileURLToPath(new URL(".", import.meta.url));
const shipped = join(here, "../tsuba/modules");
const [dist, types] = ["dist", "types"].map((name) => join(process.argv[2], name));
const TOOLS = ["esbuild", "rollup", "vite"];

/** @type {import("esbuild").BuildOptions} */
const common = { absWorkingDir: here, outdir: dist, bundle: true, format: "esm", target: "es2022" };

/** @type {(filter: RegExp, result: import("esbuild").OnResolveResult) => import("esbuild").Plugin} */
const redirect = (filter, result) => ({ name: "redirect", setup: ({ onResolve }) => onResolve({ filter }, () => result) });

await build({
  ...common,
  entryPoints: ["cli", "hooks", "register", "worker", ...TOOLS].map((name) => `src/${name}.ts`),
  platform: "node",
  packages: "external",
  splitting: true,
});
await build({
  ...common,
  entryPoints: ["src/runtime/node.ts"],
  platform: "node",
  // It is the copy that `@tsuba/test` imports too.
  plugins: [redirect(/\/runtime\.js$/, { path: "../python/tsuba/runtime/node/dist/runtime.mjs", external: true })],
});
await build({
  ...common,
  entryPoints: ["src/runtime/browser.ts"],
  loader: { ".wgsl": "text" },
  plugins: [
    redirect(/^\.\/session\.js$/, { path: join(here, "src/runtime/browser-session.ts") }),
    redirect(/^node:|^\.\/registry\.js$/, { path: join(here, "src/runtime/without-node.ts") }),
  ],
});

// A project's tsc would check `.ts` files by the project's own rules, so it gets declarations alone.
const files = readdirSync(shipped, { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".ts") && !name.endsWith(".test.ts"))
  .sort();
const { config } = ts.readConfigFile(join(here, "../tsconfig.json"), ts.sys.readFile);
const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, join(here, ".."));
const emitting = { noEmit: false, noCheck: true, declaration: true, emitDeclarationOnly: true };
const places = { pathsBasePath: join(here, ".."), rootDir: shipped, outDir: join(types, "modules") };
const program = ts.createProgram(files.map((name) => join(shipped, name)), { ...options, ...emitting, ...places });
for (const { messageText } of program.emit().diagnostics) throw new Error(ts.flattenDiagnosticMessageText(messageText, "\n"));

const index = ['/// <reference lib="es2020" />', '/// <reference lib="esnext.disposable" />', ""];
for (const name of files) {
  const [stem, [library]] = [name.replace(/(\.d)?\.ts$/, ""), name.split("/")];
  if (name.endsWith(".d.ts")) {
    mkdirSync(dirname(join(types, "modules", name)), { recursive: true });
    cpSync(join(shipped, name), join(types, "modules", name));
  }
  const path = existsSync(join(shipped, library, "tsuba.json")) ? stem.replace("/src/", "/") : stem;
  for (const spelling of [`${path}.js`, path, ...(path === `${library}/index` ? [library] : [])])
    index.push(`declare module "@tsuba/${spelling}" { export * from "tsuba/types/modules/${stem}.js"; }`);
}
// A project for browsers alone has no types for Node's modules.
for (const name of readdirSync(types, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".d.ts"))) {
  const text = readFileSync(join(types, name), "utf8");
  writeFileSync(join(types, name), text.replace(/^(?=(import|export) .* from "node:)/gm, "// @ts-ignore\n"));
}
writeFileSync(join(types, "index.d.ts"), `${index.join("\n")}\n`);

cpSync(join(here, "src/options.ts"), join(types, "options.d.ts"));
const webgpu = readFileSync(join(here, "src/webgpu.d.ts"), "utf8");
writeFileSync(join(types, "webgpu.d.ts"), webgpu.replaceAll("../../tsuba/modules/", "./modules/"));
for (const tool of TOOLS) {
  const result = tool === "esbuild" ? "Plugin" : "Plugin[]";
  const lines = [`import type { Plugin } from "${tool}";`, 'import type { Options } from "./options.js";', ""];
  writeFileSync(join(types, `${tool}.d.ts`), `${lines.join("\n")}\nexport default function tsuba(options?: Options): ${result};\n`);
}
