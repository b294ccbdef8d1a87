// Finds a Python to run the compiler. The compiler then fetches what it needs by itself.

import { spawnSync } from "node:child_process";
import { START } from "./locations.js";

const OLDEST = "3.11";
const NAMES = ["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"];
/** What uv fetches on a machine that has none. */
const FETCHED = "3.12";
const PROBE = `import sys; sys.version_info >= (${OLDEST.replace(".", ",")}) and sys.stdout.buffer.write(sys.executable.encode())`;

/** A failure that needs no stack trace. */
export class SetupError extends Error {
  constructor(problem: string, help: string) {
    super(`tsuba: error[toolchain]: ${problem}\n  help: ${help}`);
  }
}

function outputOf(program: string, ...words: string[]): string {
  const { status, stdout } = spawnSync(program, words, { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] });
  return status === 0 ? stdout.trim() : "";
}

/** The interpreter itself, behind any shim, if it is new enough. */
const probe = (program: string) => program && outputOf(program, "-I", "-S", "-c", PROBE);

function fromUv(): string {
  const find = () => probe(outputOf("uv", "python", "find", "--no-project", `>=${OLDEST}`));
  if (!outputOf("uv", "--version")) return "";
  const found = find();
  if (found) return found;
  console.error(`tsuba: fetching Python ${FETCHED} with uv, once`);
  spawnSync("uv", ["python", "install", FETCHED], { stdio: ["ignore", 2, 2] });
  return find();
}

function findPython(): string {
  if (process.platform !== "linux") {
    throw new SetupError("Tsuba's compiler runs on Linux alone", "use WSL, a container or another machine");
  }
  const chosen = process.env.TSUBA_PYTHON;
  const found = chosen ? probe(chosen) : NAMES.reduce((first, name) => first || probe(name), "") || fromUv();
  if (found) return found;
  if (chosen) throw new SetupError(`TSUBA_PYTHON is ${chosen}, which is not Python ${OLDEST} or later`, "correct it, or unset it");
  const problem = `the compiler needs Python ${OLDEST} or later, and there is none on the PATH`;
  throw new SetupError(problem, "install Python, or uv, which can fetch one; TSUBA_PYTHON names one that is elsewhere");
}

/** The program and its arguments. Python is kept apart from the user's own packages and settings. */
export function compilerCommand(words: string[]): [string, string[]] {
  return [findPython(), ["-I", "-S", "-X", "utf8", START, ...words]];
}
