// Finds what was compiled for a call of `kernel` or `routine`, by the calls that led to it. A name alone would not do:
// a call that only the host makes may give that name to other code. `tsuba/run/bundling/traces.py` marks the calls.

import type { Packed } from "../../../tsuba/runtime/node/deferred.js";
import type { KernelEntry, RoutineEntry } from "../../../tsuba/runtime/node/manifest.js";

export type { Packed };

interface Found {
  entry: KernelEntry | RoutineEntry;
  packed: Packed;
}

/** The calls that are running, innermost last. Each is `FILE:LINE:COLUMN-LINE:COLUMN`. */
const running: string[] = [];
const modules = new Map<string, { sites: Set<string>; builds: Packed[] }>();

const fileOf = (call: string) => call.replace(/:\d+:\d+-\d+:\d+$/, "");

/** Each module begins with this. One that is loaded again, after an edit, replaces what it gave before. */
export function enter({ name, sites, builds }: { name: string; sites: string[]; builds: Packed[] }): void {
  modules.set(name, { sites: new Set(sites), builds });
}

/** The function, or with a key the method, as one that notes the call's place while it runs. */
export function traced(target: any, place: string, ...key: [PropertyKey?]) {
  const [self, callee] = key.length ? [target, target[key[0] as PropertyKey]] : [undefined, target];
  return (...given: unknown[]) => {
    running.push(place);
    try {
      return Reflect.apply(callee, self, given);
    } finally {
      running.pop();
    }
  };
}

/** How many of an origin's calls are running, or -1 if it is another's. A call that nothing traces is passed over. */
function depthOf(origin: string[], stack: string[]): number {
  let depth = 0;
  for (const call of origin) {
    if (call === stack[depth]) depth++;
    else if (modules.get(fileOf(call))?.sites.has(call)) return -1;
  }
  return depth;
}

/** What was compiled, or the reason why nothing was. */
function lookUp(name: string, stack: string[]): Found | string {
  const named = [...modules].flatMap(([file, { builds }]) =>
    builds.flatMap((packed) =>
      [...packed.manifest.kernels, ...(packed.manifest.routines ?? [])]
        .filter((entry) => entry.name === name)
        .map((entry) => {
          const depth = Math.max(-1, ...(entry.origins ?? []).map((origin) => depthOf(origin, stack)));
          // A module that is making it comes before one that has a copy for a routine, which may be from before an edit.
          return { file, entry, packed, rank: 2 * depth + Number(stack.some((call) => fileOf(call) === file)) };
        }),
    ),
  );
  const best = Math.max(0, ...named.map(({ rank }) => rank));
  const found = named.filter(({ rank }) => rank === best);
  if (!found.length) {
    const fault = named.length
      ? `\`${name}\` was made by calls that the compiler did not follow.`
      : `No kernel or routine called \`${name}\` was compiled.`;
    const advice =
      "In a `.ts` file, call `kernel` or a factory by name, with constants, or name the library's kernel. " +
      "To choose at run time, make each kernel first, and choose among the kernels.";
    return `${fault} ${advice}`;
  }
  if (found.length === 1 || new Set(found.map(codeOf)).size === 1) return found[0];
  const files = found.map(({ file }) => file).join(" and ");
  return `${files} make different kernels called \`${name}\`, and this call could make either. Rename one.`;
}

/** It is the same for two that do the same. Only the library's may lack the kernels that a routine launches. */
function codeOf({ entry, packed }: Found): string {
  const launches = entry.variants.flatMap((variant) => ("steps" in variant ? variant.steps.launches : []));
  const launched = packed.manifest.kernels.filter(({ name }) => launches.some((step) => step.kernel === name));
  return JSON.stringify([entry, ...(packed.orders ? [] : launched)].map(({ variants }) => variants));
}

/**
 * The search is made now, as an edit may replace the module later. If it fails it is made again at the first use: the
 * library's kernels come with the modules that import it.
 */
export function finderFor(name: string, refusal: (message: string) => Error): () => Found {
  const stack = [...running].reverse();
  let found = lookUp(name, stack);
  return () => {
    if (typeof found === "string") found = lookUp(name, stack);
    if (typeof found === "string") throw refusal(found);
    return found;
  };
}

/** The language has it as a global. */
export function defineCeilDiv(value: unknown): void {
  Object.defineProperty(globalThis, "ceilDiv", { value, configurable: true, writable: true });
}
