// Finds files as TypeScript and Tsuba do, and gives code to the shipped modules that have only declarations.

import { readFileSync, realpathSync, statSync } from "node:fs";
import { extname, join, relative, resolve } from "node:path";

/** It begins the name of a module that has only declarations, as in `tsuba:gpu/lang`. */
export const SCHEME = "tsuba:";
/** What `tsuba/webgpu` resolves to. */
export const WEBGPU = `${SCHEME}webgpu`;
/** Outside a browser there are no objects of WebGPU's to give, and a batch only runs its body. */
const WEBGPU_CODE = `
const lacking = () => { throw new $.host.TsubaError("no-device", "This part of tsuba/webgpu is for browsers alone."); };
const run = (body, options) => (options?.encoder === undefined ? body() : lacking());
export const { batch = run, gpuBuffer = lacking, gpuDevice = lacking, useGpuDevice = lacking, wrap = lacking } = $.host;`;
const SOURCES: Record<string, string[]> = { ".js": [".ts", ".tsx", ".js"], ".mjs": [".mts", ".mjs"], ".jsx": [".tsx"] };

export const isSource = (path: string) => /\.(m?ts|tsx)$/.test(path);

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** For a file that the compiler has not read. As in tsc, a byte order mark tells UTF-16. */
export function readSource(path: string): string {
  const bytes = readFileSync(path);
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  return new TextDecoder(encoding).decode(bytes);
}

/** Each answer is a real path, or begins with `SCHEME`. */
export class Resolver {
  private readonly shipped: string;

  /** `tools` is the folder of the runtime's bundle. */
  constructor(private readonly tools: string) {
    this.shipped = join(tools, "../../../modules/");
  }

  /** The file that a path means, in TypeScript's order. */
  find(folder: string, text: string): string | undefined {
    const base = resolve(folder, text);
    const suffix = extname(base);
    const stem = base.slice(0, base.length - suffix.length);
    const files = /(^|\/)\.{0,2}$/.test(text)
      ? []
      : [...(SOURCES[suffix] ?? [suffix]).map((other) => stem + other), ...SOURCES[".js"].map((other) => base + other)];
    const found = [...files, ...SOURCES[".js"].map((other) => join(base, `index${other}`))].find(isFile);
    if (found) return realpathSync(found);
    const bare = base.replace(/\.[jt]s$/, "");
    if (bare === join(this.shipped, "test/index")) return join(this.tools, "testing.mjs");
    return this.isShipped(bare) && isFile(`${bare}.d.ts`) ? SCHEME + relative(this.shipped, bare) : undefined;
  }

  /** For a path that begins with `@tsuba/`. */
  findShipped(specifier: string): string | undefined {
    const [, name, ...rest] = specifier.split("/");
    const folder = join(this.shipped, name);
    return this.find(isFile(join(folder, "tsuba.json")) ? join(folder, "src") : folder, rest.join("/") || "index.js");
  }

  isShipped(path: string): boolean {
    return path.startsWith(this.shipped);
  }

  /** The code of a module that has only declarations. A name that the runtime lacks throws `kernel-only`. */
  facade(name: string, runtime: string): string {
    const header = `import { runtime as $ } from ${JSON.stringify(runtime)};`;
    if (name === WEBGPU) return header + WEBGPU_CODE;
    const exports = [...new Set(declaredIn(join(this.shipped, `${name.slice(SCHEME.length)}.d.ts`)))];
    return [
      header,
      "const $get = (name) => $.host[name] ?? $.intrinsics[name] ?? $.kernelOnly(name);",
      ...exports.map((exported) => `export const ${exported} = /* @__PURE__ */ $get("${exported}");`),
    ].join("\n");
  }
}

/** The values that a file of declarations exports. */
function declaredIn(file: string): string[] {
  const pattern = /^export (?:declare (?:function|const|class|namespace) (\w+)|\* from "(.*)\.js")/gm;
  return [...readFileSync(file, "utf8").matchAll(pattern)].flatMap(
    ([, name, other]) => name ?? declaredIn(resolve(file, `../${other}.d.ts`)),
  );
}
