// Reads a generated folder. Its manifest's format is declared in `tsuba/manifest/format.py`.

import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { Layout } from "../../modules/gpu/buffers.js";
import { elementOf } from "./elements.js";
import { TsubaError } from "./errors.js";
import type { Export } from "./exports.js";
import { type Formula, isFormula } from "./formulas.js";

/** Each generated folder has its own copy of this runtime, so it never meets another format. */
const FORMAT = 2;
const FILE_NAME = "manifest.json";
const ATTEMPTS = 3;

export interface Argument {
  path: (string | number)[];
  offset: number;
  kind: "scalar" | "pointer";
  type: Layout;
  written?: boolean;
  nullable?: boolean;
  length_offset?: number;
}

export interface Parameter {
  name: string;
  kind: "scalar" | "pointer" | "record" | "tuple" | "view";
  parts?: Parameter[];
}

export type Triple = [number, number, number];

export interface Site {
  file: string;
  line: number;
  column: number;
  what: string;
  trace: string;
  parts?: string[];
}

export interface Checks {
  faults: { code: string; message: string }[];
  sites: Site[];
  objects: string[];
}

export interface TensorMap {
  argument: number;
  box: number[];
  swizzle: number;
}

type Shown = ["number" | "hex" | "size", Formula] | ["choice", Formula, string, string] | ["problem"];
export type Message = (string | Shown)[];

export interface Condition {
  holds: Formula;
  terms?: Formula[];
}

export interface LaunchCheck extends Condition {
  code: string;
  message: Message;
  file: string;
  line: number;
  takes_grid?: boolean;
  unworkable?: Message;
}

/** The code of one form of a kernel. */
export interface Form {
  binary: string;
  sha256: string;
  symbol: string;
}

export interface GeneralForm extends Form {
  unless: Condition[];
  refusals: LaunchCheck[];
}

/** What a kernel and a routine have alike, for one target. */
export interface SignatureEntry {
  device: string;
  target: string;
  cards?: number[];
  checked: boolean;
  parameters: Parameter[];
  arguments: Argument[];
  launch_checks: LaunchCheck[];
}

export interface Variant extends SignatureEntry, Form {
  block: Triple | null;
  cluster: Triple | null;
  early?: boolean;
  early_reads?: number[];
  lists?: boolean;
  table?: { symbol: string; rows: number; row_bytes: number };
  dynamic_shared_bytes: number;
  argument_bytes: number;
  fault_offset?: number;
  tensor_maps?: TensorMap[];
  grid?: Formula[];
  general?: GeneralForm;
  runtime?: string;
  runtime_sha256?: string;
  machine?: string;
  checks?: Checks;
}

export interface Step {
  when: Formula;
  kernel: string;
  arguments: (Formula | { array: Formula; offset: Formula })[];
  grid?: Formula[];
  block?: Formula[];
}

export interface RoutineVariant extends SignatureEntry {
  steps: {
    terms: Formula[];
    assertions: LaunchCheck[];
    scratch: { type: Layout; length: Formula }[];
    launches: Step[];
    choices?: { name: string; when: Formula; sizes: Formula[] }[];
  };
  results: { argument: number; shape: Formula[] }[];
  padded: number[];
}

export interface Entry<Built extends SignatureEntry> {
  name: string;
  file: string;
  line: number;
  /** Each chain of calls that made it, innermost first. */
  origins?: string[][];
  variants: Built[];
}

export interface KernelEntry extends Entry<Variant> {
  specialize: Record<string, unknown>;
}

export type RoutineEntry = Entry<RoutineVariant>;

export interface Manifest {
  format: number;
  package: string;
  backend: string;
  kernels: KernelEntry[];
  routines?: RoutineEntry[];
  exports: Record<string, Export>;
  /** The digest of each source's text, by its path from the package's folder. */
  sources?: Record<string, string>;
}

/** A compiled package. */
export interface Build {
  manifest: Manifest;
  checked: boolean;
  /** A form's `binary`, or a variant's `runtime`. */
  file(name: string): Uint8Array;
  /** The error for a kernel that has no variant for a kind of device. */
  lacks(kernel: string, kind: string): TsubaError;
  /** Compiles those of the named kernels and routines that were left until a call needs them. */
  complete?(names: readonly string[], kind: string): void;
  /** Sees each variant that a launch asks for, and may refuse it. */
  admit?(kernel: string, variant: SignatureEntry): void;
}

export function argumentSize(argument: Argument): number {
  return argument.kind === "pointer" ? 8 : elementOf(argument.type).size;
}

export function formsOf(variant: Variant): Form[] {
  return variant.general ? [variant, variant.general] : [variant];
}

/** Where the parameter buffer holds the 8-byte values that follow the arguments: the lengths and the fault record. */
export function addedOffsets(variant: Variant): number[] {
  const offsets = [...variant.arguments.map((argument) => argument.length_offset), variant.fault_offset];
  return offsets.filter((offset) => offset !== undefined).sort((a, b) => a - b);
}

/** Reads all that is needed of a generated folder at once, so that it may be rebuilt or removed afterwards. */
export function readFolder(folder: string, checked: boolean): Build {
  const stamp = () => {
    const status = statSync(join(folder, FILE_NAME), { throwIfNoEntry: false });
    return `${status?.ino} ${status?.mtimeMs}`;
  };
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const before = stamp();
    const manifest = readManifest(folder);
    const variants = manifest.kernels.flatMap((kernel) => kernel.variants).filter((built) => built.checked === checked);
    const forms = variants.flatMap(formsOf);
    const digests = new Map<string, string | undefined>(forms.map((form) => [form.binary, form.sha256]));
    for (const variant of variants) if (variant.runtime) digests.set(variant.runtime, variant.runtime_sha256);
    const files = new Map([...digests].map(([name, digest]) => [name, readBinary(join(folder, name), digest)]));
    if (stamp() !== before) continue;
    return {
      manifest,
      checked,
      file(name) {
        const found = files.get(name);
        if (found instanceof Uint8Array) return found;
        throw new TsubaError("manifest", `${join(folder, name)} ${found}. Run \`tsuba build\` again.`);
      },
      lacks(kernel, kind) {
        const what = `${checked ? "checked " : ""}build of kernel \`${kernel}\` for \`${kind}\``;
        const command = `tsuba build --device ${kind}${checked ? " --checked" : ""}`;
        return new TsubaError("not-built", `${folder} has no ${what}. Run \`${command}\`.`);
      },
    };
  }
  throw new TsubaError("manifest", `${folder} keeps changing. Open it when its build has finished.`);
}

/** The bytes, or what is wrong with them. */
function readBinary(path: string, digest: string | undefined): Uint8Array | string {
  try {
    const bytes = readFileSync(path);
    const intact = createHash("sha256").update(bytes).digest("hex") === digest;
    return intact ? bytes : "is not the file that was built";
  } catch (error) {
    return `cannot be read (${(error as NodeJS.ErrnoException).code})`;
  }
}

function readManifest(folder: string): Manifest {
  const path = join(folder, FILE_NAME);
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") throw new TsubaError("not-built", `${folder} has no ${FILE_NAME}. Run \`tsuba build\`.`);
    throw new TsubaError("manifest", `${path} cannot be read (${code}).`, path);
  }
  try {
    const manifest: Manifest = JSON.parse(text.replace(/^\uFEFF/, ""));
    checkManifest(manifest);
    return manifest;
  } catch (error) {
    const problem = error instanceof TypeError ? "a part is missing" : (error as Error).message.replace(/\.$/, "");
    throw new TsubaError("manifest", `${path} is damaged: ${problem}. Run \`tsuba build\` again.`, path);
  }
}

function demand(condition: unknown, problem: string): void {
  if (!condition) throw new Error(problem);
}

const within = (value: number, low: number, high: number) => Number.isInteger(value) && value >= low && value <= high;

/** Checks the type and range of every value that reaches a driver or the source of a specialised launcher. */
function checkManifest(manifest: Manifest): void {
  demand(manifest.format === FORMAT, "its format is unknown");
  const { kernels, routines = [] } = manifest;
  const names = new Set([...kernels, ...routines].map((entry) => entry.name));
  demand(names.size === kernels.length + routines.length, "two kernels have one name");
  const checkExport = (part: Export | null): void => {
    if (typeof part === "string") demand(names.has(part), `it exports \`${part}\`, which is not a kernel`);
    else if (part !== null) Object.values(part).forEach(checkExport);
  };
  checkExport(manifest.exports);
  for (const kernel of kernels) kernel.variants.forEach(checkVariant);
  for (const variant of routines.flatMap((routine) => routine.variants)) checkRoutine(variant, kernels);
}

function checkRoutine(variant: RoutineVariant, kernels: KernelEntry[]): void {
  const { terms, assertions, scratch, launches, choices = [] } = variant.steps;
  checkArguments(variant);
  const given = launches.flatMap(({ kernel, when, arguments: passed, grid = [], block = [] }) => {
    demand(kernels.some(({ name }) => name === kernel), `a routine launches \`${kernel}\`, which is not a kernel`);
    const isPart = (value: unknown) => typeof value === "object" && !Array.isArray(value);
    return [when, ...grid, ...block, ...passed.flatMap((value) => (isPart(value) ? Object.values(value) : [value]))];
  });
  given.push(...choices.flatMap(({ when, sizes }) => [when, ...sizes]));
  const always = (formulas: Formula[]) => formulas.map((holds) => ({ holds }));
  const steps = [{ terms, holds: 1 }, ...assertions, ...always([...scratch.map(({ length }) => length), ...given])];
  checkFormulas(variant, [steps, always(variant.results.flatMap((result) => result.shape))]);
}

function checkVariant(variant: Variant): void {
  const forms = formsOf(variant);
  for (const name of [...forms.map((form) => form.binary), variant.runtime ?? ""]) {
    demand(!isAbsolute(name) && !name.split("/").includes(".."), "a binary is outside the folder");
  }
  const canFault = variant.checked || variant.fault_offset !== undefined;
  demand(!canFault || variant.checks, "a kernel with guards has no table of them");
  demand(!forms.some((form) => form.symbol.includes("\0")), "a name holds a null character");
  demand(variant.device !== "cuda" || /^sm_\d+a?$/.test(variant.target), "a target is unknown");
  for (const sizes of [variant.block, variant.cluster]) {
    const valid = sizes === null || (sizes.length === 3 && sizes.every((size) => within(size, 1, 65535)));
    demand(valid, "a block or cluster is not three positive sizes");
  }
  demand(within(variant.dynamic_shared_bytes, 0, 2 ** 31 - 1), "the size of shared memory is impossible");
  let end = checkArguments(variant);
  for (const offset of addedOffsets(variant)) {
    demand(within(offset, end, 2 ** 20), "arguments overlap");
    end = offset + 8;
  }
  demand(within(variant.argument_bytes, end, 2 ** 20), "the arguments do not fit their buffer");
  const { grid, general } = variant;
  demand(!grid || grid.length === 3, "a grid is not three sizes");
  const refusals = general?.refusals.map((refusal) => [refusal]) ?? [];
  checkFormulas(variant, [grid?.map((holds) => ({ holds })) ?? [], general?.unless ?? [], ...refusals]);
}

/** Gives the end of the last. */
function checkArguments(variant: SignatureEntry): number {
  const kinds = variant.arguments.map((argument) => argument.kind);
  demand(String(variant.parameters.flatMap(leafKinds)) === String(kinds), "the parameters do not match the arguments");
  let end = 0;
  for (const argument of [...variant.arguments].sort((a, b) => a.offset - b.offset)) {
    elementOf(argument.type);
    demand(argument.kind === "pointer" || typeof argument.type === "string", "a scalar has a record's type");
    demand(within(argument.offset, end, 2 ** 20), "arguments overlap");
    end = argument.offset + argumentSize(argument);
  }
  return end;
}

/** In a series, each condition may read the terms of those before it. */
function checkFormulas(variant: SignatureEntry, others: (Condition & Partial<LaunchCheck>)[][]): void {
  const [argument, sizes] = [variant.arguments.map(() => 0), [0, 0, 0]];
  const term: number[] = [];
  const facts = { argument, length: argument, grid: sizes, block: sizes, term, multiprocessors: 0, max_threads: 0 };
  const check = (formula: unknown) => demand(isFormula(formula, facts), "a formula is invalid");
  for (const series of [variant.launch_checks, ...others]) {
    term.length = 0;
    for (const { terms = [], holds, message = [], unworkable = [] } of series) {
      for (const formula of terms) {
        check(formula);
        term.push(0);
      }
      check(holds);
      for (const part of [...message, ...unworkable]) if (typeof part !== "string") check(part[1] ?? 0);
    }
  }
}

function leafKinds({ kind, parts = [] }: Parameter): string[] {
  if (kind === "scalar" || kind === "pointer") return [kind];
  const kinds = parts.flatMap(leafKinds);
  if (kind === "view") {
    const rank = parts[1].parts?.length ?? 0;
    const expected = ["pointer", ...Array<string>(2 * rank).fill("scalar")];
    demand(parts.length === 3 && String(kinds) === String(expected), "a view is not data, shape and strides");
  }
  return kinds;
}
