// Asks the tool where each import leads, so that the compiler reads the same files as host code gets.

import { realpathSync } from "node:fs";
import { isAbsolute } from "node:path";

/** By importer, then by the path that it writes: the file that the tool takes, or null for what is no file. */
export type Redirects = Record<string, Record<string, string | null>>;

/** Work that yields what may be a promise, and is given its value. Some of Node's hooks may not await. */
export type Steps<Result> = Generator<unknown, Result, any>;

export function finish<Result>(steps: Steps<Result>, step = steps.next()): Result | Promise<Result> {
  for (; !step.done; step = steps.next(step.value)) {
    if (!(step.value instanceof Promise)) continue;
    return step.value.then(
      (value) => finish(steps, steps.next(value)),
      (error) => finish(steps, steps.throw(error)),
    );
  }
  return step.value;
}

type Eventually<Value> = Value | Promise<Value>;

/** A path, another kind of id, null for an import that is left to the host, or undefined for one that fails. */
export type Resolve = (specifier: string, importer: string) => Eventually<string | null | undefined>;

/** The source that the compiler by itself takes each import to mean, or null where it knows none. */
export type ImportsOf = (file: string) => Eventually<Record<string, string | null>>;

export const isCompiled = (path: string) => /(?<!\.d)\.m?ts$/.test(path);

function realFile(id: string | null): string | null {
  try {
    return id && isAbsolute(id) ? realpathSync(id) : null;
  } catch {
    return null;
  }
}

/** For one set of a tool's settings. */
export class Resolutions {
  /** Only the imports on which the tool and the compiler differ. */
  readonly redirects: Redirects = {};
  private readonly sources = new Map<string, string[]>();
  /** Files of which all imports are known, to any depth. */
  private readonly settled = new Set<string>();

  /** Fills in `redirects` for the file and all that it imports. */
  *settle(file: string, importsOf: ImportsOf, resolve: Resolve): Steps<void> {
    const reached = new Set([realFile(file) ?? file]);
    for (const importer of reached) {
      if (this.settled.has(importer)) continue;
      const sources = this.sources.get(importer) ?? (yield* this.compare(importer, importsOf, resolve));
      for (const source of sources) reached.add(source);
    }
    for (const source of reached) this.settled.add(source);
  }

  /** After an edit to the file. */
  forget(file: string): void {
    this.sources.delete(realFile(file) ?? file);
    this.settled.clear();
  }

  private *compare(importer: string, importsOf: ImportsOf, resolve: Resolve): Steps<string[]> {
    const [sources, differences]: [string[], [string, string | null][]] = [[], []];
    for (const [specifier, own] of Object.entries<string | null>(yield importsOf(importer))) {
      let id: string | null | undefined;
      try {
        id = yield resolve(specifier, importer);
      } catch {
        // If host code needs it, the tool will say so itself. Types alone may come from it.
      }
      const taken = id === undefined ? own : realFile(id);
      const source = taken && isCompiled(taken) ? taken : null;
      if (source) sources.push(source);
      if (source !== own) differences.push([specifier, taken]);
    }
    if (differences.length) this.redirects[importer] = Object.fromEntries(differences);
    else delete this.redirects[importer];
    this.sources.set(importer, sources);
    return sources;
  }
}
