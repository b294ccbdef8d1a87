// Has the compiler make a shipped package's kernels when a call first needs them.

import { spawnSync } from "node:child_process";
import { TsubaError } from "./errors.js";
import type { Entry, Manifest, SignatureEntry } from "./manifest.js";
import { findWatcher } from "./tuning.js";

/** What `tsuba/run/deferred.py` writes. */
export interface Order {
  command: string[];
  order: string;
}

/** A package's manifest, and its binaries in base 64. */
export interface Packed {
  manifest: Manifest;
  files: Record<string, string>;
  /** By kind of device: how to compile what it lacks. */
  orders?: Record<string, Order>;
}

/** As the run began. The program may change its own. */
const environment = { ...process.env };

/** Adds those of the named kernels and routines that have no variant for that kind of device. It blocks meanwhile. */
export function complete({ manifest, files, orders = {} }: Packed, wanted: readonly string[], kind: string): void {
  if (!Object.hasOwn(orders, kind)) return;
  const entries: Entry<SignatureEntry>[] = [...manifest.kernels, ...(manifest.routines ?? [])];
  const isBuilt = (name: string) =>
    entries.some((entry) => entry.name === name && entry.variants.some((built) => built.device === kind));
  const names = [...new Set(wanted)].filter((name) => !isBuilt(name));
  if (!names.length) return;
  const made = compile(orders[kind], names);
  Object.assign(files, made.files);
  merge(manifest.kernels, made.manifest.kernels);
  merge((manifest.routines ??= []), made.manifest.routines ?? []);
}

function merge<Built extends SignatureEntry>(known: Entry<Built>[], made: Entry<Built>[]): void {
  for (const entry of made) {
    const same = known.find(({ name }) => name === entry.name);
    if (same) same.variants.push(...entry.variants);
    else known.push(entry);
  }
}

function compile({ command: [program, ...options], order }: Order, names: string[]): Packed {
  const watcher = findWatcher();
  if (watcher) watcher.compilations++;
  const done = spawnSync(program, options, {
    input: JSON.stringify({ order, names }),
    stdio: ["pipe", "pipe", "inherit"],
    env: environment,
    cwd: "/",
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  if (done.status !== 0) {
    const reason = done.error?.message ?? done.signal ?? `status ${done.status}`;
    throw new TsubaError("toolchain", `The compiler stopped while it compiled \`${names[0]}\` (${reason}).`);
  }
  const answer: Packed | { error: { code: string; message: string } } = JSON.parse(done.stdout);
  if ("error" in answer) throw new TsubaError(answer.error.code, answer.error.message);
  return answer;
}
