const FRAMES = 30;

/** Where the source files are, by the names that manifests give them. Only `tsuba run` and `tsuba test` know. */
let sourcePaths = new Map<string, string>();

export function showSourcesAt(paths: Map<string, string>): void {
  sourcePaths = paths;
}

/** The places in the message of a kernel's fault. */
const PLACES = /(?<=^|^ {2}at |^ {2}called from )\S.*?(?=:\d+:\d+: )/gm;

let packageFolders = new Map<string, string>();

/** Makes errors name files by their packages' folders, where manifests have the packages' names. */
export function showPackagesAt(folders: Record<string, string> = {}): void {
  packageFolders = new Map(Object.entries(folders));
}

function inFolder(name: string): string {
  const [, owner = "", rest] = /^([^/]*)\/(.*)$/s.exec(name) ?? [];
  const folder = packageFolders.get(owner);
  return folder === undefined ? name : folder === "." ? rest : `${folder}/${rest}`;
}

/** The lines that a stack trace begins with: the code, once, and the places in kernels as paths that can be opened. */
function heading(code: string, message: string, file?: string, line?: number): string[] {
  const pathOf = (name: string) => sourcePaths.get(name) ?? name;
  if (file && message.startsWith(`${file}:${line}:`))
    return [message.replace(PLACES, pathOf)];
  return [`TsubaError [${code}]: ${message}`, ...(file && line ? [`    at ${pathOf(file)}:${line}`] : [])];
}

export class TsubaError extends Error {
  readonly code: string;
  readonly file: string | undefined;
  readonly line: number | undefined;

  constructor(code: string, message: string, file?: string, line?: number) {
    if (file) [message, file] = [message.replace(PLACES, inFolder), inFolder(file)];
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = limit + FRAMES;
    super(message);
    Error.stackTraceLimit = limit;
    this.code = code;
    this.file = file;
    this.line = line;
    this.stack = [...heading(code, message, file, line), ...callerFrames(this.stack ?? "").slice(0, limit)].join("\n");
  }

  override get name(): string {
    return "TsubaError";
  }
}

/** The lines of a stack trace that are neither the runtime's nor Node's. */
export function callerFrames(stack: string): string[] {
  const isOwn = (line: string) => line.includes(import.meta.url) || /[ (]node:/.test(line);
  return stack.split("\n").filter((line) => line.startsWith("    at ") && !isOwn(line));
}

/** A short account of a wrong value, which never reads device memory. */
export function shown(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 40 ? `${value.slice(0, 40)}...` : value);
  if (typeof value === "bigint") return String(value).length > 40 ? "an integer of over 40 digits" : `${value}n`;
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  if (Array.isArray(value)) return `an array of ${value.length}`;
  const name: unknown = Object.getPrototypeOf(value)?.constructor?.name;
  if (name === "Promise") return "a promise, which lacks an `await`";
  return typeof name === "string" && name && name !== "Object" ? `a value of type ${name}` : "an object";
}

export function grouped(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** An object of options with no unknown key, so that a misspelt one is never ignored. */
export function optionsOf(given: unknown, whose: string, known: readonly string[], code = "type-mismatch") {
  if (given === undefined) return {};
  const names = () => known.map((name) => `\`${name}\``).join(", ");
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    throw new TsubaError(code, `${whose} takes an object of options (${names()}), and got ${shown(given)}.`);
  }
  for (const key in given) {
    if (!known.includes(key))
      throw new TsubaError(code, `${whose} has no option \`${key}\`. It has ${names() || "none"}.`);
  }
  return given as Record<string, unknown>;
}

/** A count, a size or an index. */
export function natural(value: unknown, label: string): number {
  const number = typeof value === "bigint" ? Number(value) : value;
  if (typeof number !== "number" || !Number.isInteger(number)) {
    throw new TsubaError("type-mismatch", `${label} takes an integer, and got ${shown(value)}.`);
  }
  if (number < 0) throw new TsubaError("out-of-range", `${label} cannot be negative, and got ${number}.`);
  return number + 0;
}

/** The names of two devices for one message. A stand-in may have the same name as the other. */
export function toldApart(...devices: { readonly id: number; readonly standsIn: boolean }[]): string[] {
  const isMixed = devices.some((device) => !device.standsIn);
  return devices.map((device) => `${device}${isMixed && device.standsIn ? ` (standing in for cuda:${device.id})` : ""}`);
}
