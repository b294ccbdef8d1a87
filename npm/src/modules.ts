// What the plugin and Node's hooks have in common: the choice of a device, and the code of each module.

import { pathToFileURL } from "node:url";
import type { TransformOptions } from "esbuild";
import { Resolver, SCHEME, WEBGPU } from "../../tsuba/runtime/node/tools/resolving.js";
import type { Answers, Script, Target } from "./compiler.js";
import { RUNTIMES, TOOLS } from "./locations.js";
import type { Options } from "./options.js";

/** The module that starts the runtime. Every module that uses Tsuba imports it. */
export const START = `${SCHEME}start`;
const START_PATH = "@tsuba/start";
/** A tool that refuses the `await` shows the lines around it. */
const NEEDS_AWAIT = `// Tsuba needs top-level await: set the target to "es2022", and the format (Vite's worker.format too) to ES modules.`;
const DEVICE = /^((cuda|cpu)(:\d+)?|webgpu)$/;
/** Those of tsconfig.json's options that change what the code means. */
const OPTIONS = /^(alwaysStrict|experimentalDecorators|jsx\w*|target|useDefineForClassFields|verbatimModuleSyntax)$/;

export const resolver = new Resolver(TOOLS);

export interface Place {
  folders: string[];
  isBrowser: Target["isBrowser"];
  isTest: boolean;
  staysHere: boolean;
}

export function checkOptions(options: Options): void {
  const unknown = Object.keys(options).find((key) => !["device", "checked", "root"].includes(key));
  if (unknown) throw new Error(`Tsuba's plugin has no option \`${unknown}\`. It has \`device\`, \`checked\` and \`root\`.`);
  if (typeof (options.checked ?? false) !== "boolean") throw new Error("The option `checked` is true or false.");
  for (const [whose, device] of [["TSUBA_DEVICE", process.env.TSUBA_DEVICE], ["The option `device`", options.device]]) {
    if (device && !DEVICE.test(device)) throw new Error(`${whose} is "${device}". Give cuda, cuda:N, cpu or webgpu.`);
  }
}

export function targetFor(options: Options, { folders, isBrowser, isTest, staysHere }: Place): Target {
  const named = process.env.TSUBA_DEVICE || options.device || (isTest ? "cpu" : null);
  const checks = { checked: options.checked ?? isTest, insistsOnChecks: options.checked === true };
  return { folders, device: isBrowser ? "webgpu" : named, ...checks, isBrowser, staysHere };
}

/** A real path, or a name that begins with `SCHEME`, for the modules that come with Tsuba. */
export function findOwn(specifier: string): string | undefined {
  if (specifier === START_PATH) return START;
  if (specifier === "tsuba/webgpu") return WEBGPU;
  return specifier.startsWith("@tsuba/") ? resolver.findShipped(specifier) : undefined;
}

/** The code of any name that begins with `SCHEME`, apart from `START`. */
export const facade = (name: string) => resolver.facade(name, START_PATH);

/** `spell` turns a file's path into what the tool can import. */
export function startCode({ settings }: Answers["settings"], target: Target, spell = (path: string) => path): string {
  const isBrowser = target.isBrowser ?? settings.device === "webgpu";
  const runtime = JSON.stringify(spell(isBrowser ? RUNTIMES.browser : RUNTIMES.node));
  const start = `${isBrowser ? `${NEEDS_AWAIT}\nawait ` : ""}start(${literal(settings)});`;
  return `import { start } from ${runtime};\nexport { enter, keep, runtime, traced } from ${runtime};\n${start}\n`;
}

/** `JSON.parse` is quicker than a large literal, and takes `__proto__` for a plain key. */
const literal = (value: unknown) => `JSON.parse(${JSON.stringify(JSON.stringify(value))})`;

function header({ name, sites, builds, awaits }: Script): string {
  const keeping = awaits ? `import { keep as __tsubaKeep } from "${START_PATH}";` : "";
  if (!sites.length && !builds.length) return keeping;
  const imports = `import { enter as __tsubaEnter, traced as __tsubaCall } from "${START_PATH}";`;
  return `${keeping}${imports}\n__tsubaEnter(${literal({ name, sites, builds })});`;
}

/** How esbuild turns a module into JavaScript. ES2022 has no `using`, which few hosts can run. */
export function stripping(file: string, { script, options }: Answers["module"]): TransformOptions {
  return {
    loader: file.endsWith("x") ? "tsx" : "ts",
    target: "es2022",
    supported: { "import-attributes": true },
    banner: script ? header(script) : "",
    sourcefile: pathToFileURL(file).href,
    tsconfigRaw: { compilerOptions: Object.fromEntries(Object.entries(options).filter(([key]) => OPTIONS.test(key))) },
    logLevel: "silent",
  };
}
