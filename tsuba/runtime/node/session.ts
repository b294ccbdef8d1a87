// A program under `tsuba run` or `tsuba test`, whose `kernel(spec, body)` calls find what was compiled for them.

import { findSourceMap } from "node:module";
import { relative } from "node:path";
import { fileURLToPath } from "node:url";
import { startChecking } from "./allocation.js";
import { callable } from "./calling.js";
import { discoverGpus } from "./cuda/gpu.js";
import { complete, type Packed } from "./deferred.js";
import { shown, showPackagesAt, showSourcesAt, TsubaError } from "./errors.js";
import { type Compiled, Kernel } from "./kernel.js";
import { type Build, formsOf, type KernelEntry, type RoutineEntry } from "./manifest.js";
import { useKoffi } from "./native.js";
import { confine, deviceFor } from "./registry.js";
import { Routine } from "./routine.js";
import { Choices, traced } from "./tuning.js";

/** What `tsuba/run/session.py` writes. */
export interface Session {
  device: string;
  /** The workspace's. */
  backend: string;
  checked: boolean;
  koffi: string;
  /** The target whose kernels each device runs: by a card's number, such as `86`, or `cpu`. */
  targetOf: Record<string, { name: string; instructions: string }>;
  builds: Packed[];
  /** Why the kernels were not built for a kind of device. */
  unbuilt: Record<string, string>;
  /** By target, or `cpu`: the JSON of each choice's winner. */
  tuning: Record<string, Record<string, string>>;
  /** The real path of each source file, by the name that manifests give it. */
  paths: Record<string, string>;
  /** Under a bundler, which gives no `paths`: each package's folder, from the workspace's root. */
  folders?: Record<string, string>;
}

type Kind = "kernel" | "routine";
type Found = Compiled<KernelEntry | RoutineEntry>;
/** It is called as a kernel or a routine is made. What it gives is called at the first use. */
export type Finder = (name: string, kind: Kind) => () => Found;

let find: Finder = byStack;
let session: Session | undefined;
let choices = new Choices({});
let builds: Build[] = [];

/** `finder` is for a bundler, whose stack frames say nothing of the sources. */
export function startSession(given: Session, finder?: Finder): void {
  session = given;
  find = finder ?? byStack;
  choices = new Choices(given.tuning);
  useKoffi(given.koffi);
  const nearest = (path: string) => (relative("", path).startsWith("..") ? path : relative("", path));
  showSourcesAt(new Map(Object.entries(given.paths).map(([name, path]) => [name, nearest(path)])));
  showPackagesAt(given.folders);
  confine(given.device, given.backend);
  if (given.checked) startChecking();
  builds = given.builds.map(openBuild);
}

export function openBuild(packed: Packed): Build {
  return {
    manifest: packed.manifest,
    checked: session?.checked ?? false,
    file: (name) => Buffer.from(packed.files[name], "base64"),
    complete: (names, kind) => complete(packed, names, kind),
    admit: (name, variant) => choices.admit(name, variant),
    lacks(name, kind) {
      const way = session?.unbuilt[kind] ?? `Choose that device with \`--device ${kind}\`, or with \`selectDevice\`.`;
      return new TsubaError("not-built", `This run has no build of kernel \`${name}\` for \`${kind}\`. ${way}`);
    },
  };
}

/** A call that is running. Lines and columns count from 1. */
interface Frame {
  file: string;
  line: number;
  column: number;
}

export function kernel(spec: { name: string }): Kernel {
  const name = nameIn(spec, "kernel");
  return traced(new Kernel(name, spec, find(name, "kernel") as () => Compiled, deviceFor));
}

export function routine(spec: { name: string }): object {
  const name = nameIn(spec, "routine");
  return callable(new Routine(name, find(name, "routine") as () => Compiled<RoutineEntry>, deviceFor));
}

function nameIn(spec: { name: string }, kind: Kind): string {
  if (typeof spec?.name === "string") return spec.name;
  throw new TsubaError("type-mismatch", `\`${kind}\` takes a spec with a \`name\`, and got ${shown(spec)}.`);
}

function byStack(name: string, kind: Kind): () => Found {
  const stack = currentStack();
  let found: Found | undefined;
  // Source maps are slow to read, and most of a library's kernels are never used.
  return () => (found ??= lookUp(name, kind, stack.flatMap(inSource)));
}

/**
 * What the compiler made through these same calls. Its name alone would not do: a call that only the host makes may
 * give that name to other code, or pass other arguments.
 */
function lookUp(name: string, kind: Kind, stack: Frame[]): Found {
  // The package whose module was being loaded.
  const [loading = ""] = Object.entries(session?.paths ?? {}).find(([, path]) => path === stack.at(-1)?.file) ?? [];
  const owner = builds.find(({ manifest }) => loading.startsWith(`${manifest.package}/`));
  owner?.complete?.([name], session?.device.split(":")[0] ?? "");
  const named = builds.flatMap((build): Found[] => {
    const entries: Found["entry"][] = build.manifest[`${kind}s`] ?? [];
    return entries.filter((entry) => entry.name === name).map((entry) => ({ entry, build }));
  });
  const isRunning = (calls: string[]) => calls.every((call, depth) => holds(call, stack[depth]));
  const matched = ({ entry: { origins = [] } }: Found) =>
    Math.max(0, ...origins.filter(isRunning).map((calls) => calls.length));
  const longest = Math.max(1, ...named.map(matched));
  const found = named.filter((candidate) => matched(candidate) === longest);
  if (!found.length) {
    const calls = stack.slice(0, 4).map(({ file, line, column }) => `${file}:${line}:${column}`);
    const title = kind === "kernel" ? "Kernel" : "Routine";
    const fault = named.length
      ? `${title} \`${name}\` was made by calls that the compiler did not follow (${calls.join(", from ")}).`
      : `No ${kind} called \`${name}\` was compiled.`;
    const advice =
      `Call \`${kind}\` or a factory by name, with constants, under a package's src/. ` +
      `To choose at run time, make each ${kind} first, and choose among the ${kind}s.`;
    throw new TsubaError("unknown-kernel", `${fault} ${advice}`);
  }
  if (found.length > 1 && new Set(found.map(codeOf)).size > 1) {
    const owners = found.map(({ build }) => `\`${build.manifest.package}\``).join(" and ");
    const message = `The packages ${owners} have different ${kind}s called \`${name}\``;
    throw new TsubaError("unknown-kernel", `${message}, and this call could make either. Rename one.`);
  }
  return found[0];
}

/** It is the same for two that do the same. */
function codeOf({ entry, build }: Found): string {
  const variants: Found["entry"]["variants"][number][] = entry.variants;
  const parts = variants.map((variant) => {
    if (!("steps" in variant)) return formsOf(variant).map((form) => form.sha256);
    const names = variant.steps.launches.map((step) => step.kernel);
    const launched = build.manifest.kernels.filter(({ name }) => names.includes(name));
    return [variant, launched.map((kernel) => codeOf({ entry: kernel, build }))];
  });
  return JSON.stringify(parts);
}

/** Whether a frame points into a call, which is given as `FILE:LINE:COLUMN-LINE:COLUMN`. */
function holds(call: string, frame: Frame | undefined): boolean {
  const [, file, ...numbers] = /^(.*):(\d+):(\d+)-(\d+):(\d+)$/s.exec(call) ?? [];
  if (!frame || frame.file !== session?.paths[file]) return false;
  const [startLine, startColumn, endLine, endColumn] = numbers.map(Number);
  const distance = (line: number, column: number) => frame.line - line || frame.column - column;
  return distance(startLine, startColumn) >= 0 && distance(endLine, endColumn) < 0;
}

/** In the JavaScript that runs, innermost first, whatever the program has done to its own stack traces. */
function currentStack(): Frame[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.prepareStackTrace = (_, sites) => sites;
  Error.stackTraceLimit = Infinity;
  const sites = new Error().stack as unknown as NodeJS.CallSite[];
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return sites.filter((site) => !site.isAsync()).map((site) => ({
    file: site.getFileName() ?? "",
    line: site.getLineNumber() ?? 0,
    column: site.getColumnNumber() ?? 0,
  }));
}

/** The same place in the program's TypeScript. A frame of Node or of this runtime has none. */
function inSource(frame: Frame): Frame[] {
  const file = frame.file.startsWith("file:") ? fileURLToPath(frame.file) : "";
  if (!Object.values(session?.paths ?? {}).includes(file)) return [];
  const place = findSourceMap(frame.file)?.findEntry(frame.line - 1, frame.column - 1);
  if (!place || !("originalLine" in place)) return [];
  return [{ file, line: place.originalLine + 1, column: place.originalColumn + 1 }];
}

/** The target whose kernels the default device runs. */
function target() {
  const { targetOf = {}, device = "" } = session ?? {};
  if (device.startsWith("webgpu")) return { name: "webgpu", instructions: "webgpu" };
  const hasGpu = device.startsWith("cuda") && typeof discoverGpus() !== "string";
  const card = hasGpu ? deviceFor().capability?.join("") : undefined;
  return targetOf[card ?? "cpu"] ?? targetOf.cpu ?? { name: "sm_80", instructions: "sm_80" };
}

export const targetSm = (): number => parseInt(target().name.slice("sm_".length)) || 0;

export function tuned(name: string, candidates: readonly unknown[]): unknown {
  return choices.choose(name, candidates, session?.device.startsWith("cpu") ? "cpu" : target().name);
}

export function targetHas(sm: number | string): boolean {
  const wanted = String(sm).replace(/^sm_/, "");
  return wanted.endsWith("a") ? target().instructions === `sm_${wanted}` : targetSm() >= Number(wanted);
}
