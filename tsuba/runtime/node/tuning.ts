// `tuned` in host code, which must see the candidate that the kernels were compiled with.

import { isDeepStrictEqual } from "node:util";
import { shown, TsubaError } from "./errors.js";
import type { Kernel } from "./kernel.js";
import type { SignatureEntry } from "./manifest.js";
import type { Course } from "./steps.js";

export class Choices {
  private readonly made = new Map<string, { candidates: unknown[]; index: number }>();

  constructor(private readonly winners: Record<string, Record<string, string>>) {}

  choose(name: string, given: readonly unknown[], target: string): unknown {
    if (typeof name !== "string" || !Array.isArray(given) || !given.length) {
      throw new TsubaError("tuning", `\`tuned\` takes a name and an array of candidates, and got ${shown(given)}.`);
    }
    const candidates = JSON.parse(JSON.stringify(given));
    const index = this.indexOf(name, candidates, target);
    this.made.set(name, { candidates, index });
    return given[index];
  }

  /** A device of another target runs kernels that were compiled with that target's winners. */
  admit(kernel: string, variant: SignatureEntry): void {
    const target = variant.device === "cpu" ? "cpu" : variant.target;
    for (const [name, { candidates, index }] of this.made) {
      if (this.indexOf(name, candidates, target) === index) continue;
      const message = `Kernel \`${kernel}\` is launched on ${target}, where \`${name}\` is tuned to another candidate than host code got`;
      throw new TsubaError("tuning", `${message}. Start the run on that device, with \`--device\`.`);
    }
  }

  private indexOf(name: string, candidates: unknown[], target: string): number {
    const winners = this.winners[target] ?? {};
    const winner = Object.hasOwn(winners, name) ? JSON.parse(winners[name]) : candidates[0];
    const index = candidates.findIndex((candidate) => isDeepStrictEqual(candidate, winner));
    return Math.max(index, 0);
  }
}

/** The runner of benchmarks sets `launches` while it wants to learn of them. */
interface Watcher {
  launches?: { kernel: string; device: string; choices?: Course["choices"] }[];
  /** How often a call has waited for the compiler. */
  compilations: number;
}

export function findWatcher(): Watcher | undefined {
  return (globalThis as Record<symbol, Watcher | undefined>)[Symbol.for("tsuba.watcher")];
}

/** Wraps a kernel in a benchmark, so that it reports its launches and the task graphs that it is added to. */
export function traced(kernel: Kernel): Kernel {
  const watcher = findWatcher();
  if (!watcher) return kernel;
  const prepare = kernel.prepare.bind(kernel);
  kernel.prepare = (config, args) => {
    const prepared = prepare(config, args);
    watcher.launches?.push({ kernel: kernel.name, device: String(prepared.loaded.device) });
    return prepared;
  };
  let { launch } = kernel;
  // A specialised launcher does not call `prepare`, so this wrapper does.
  const watched: Kernel["launch"] = (config, ...args) => {
    if (watcher.launches) kernel.prepare({ ...(config as object) }, args);
    launch(config, ...args);
  };
  return Object.defineProperty(kernel, "launch", {
    get: () => (watcher.launches ? watched : launch),
    set: (specialized) => (launch = specialized),
  });
}
