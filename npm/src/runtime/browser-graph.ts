// Task graphs in a browser. The device has one queue, so the tasks run in the order in which they were added.

import { DeviceBuffer, dispose } from "../../../tsuba/runtime/browser/buffer.js";
import { optionsOf, shown, TsubaError } from "../../../tsuba/runtime/node/errors.js";
import { inPlace, landing } from "../../../tsuba/runtime/node/hostdata.js";
import { currentGpu } from "./browser-session.js";
import { requireOnlyStream } from "./browser-streams.js";

interface Step {
  readonly start: () => unknown;
  /** The memory of the typed array that it uploads, or that it downloads to. */
  readonly reads?: ArrayBufferLike;
  readonly writes?: ArrayBufferLike;
}

/** Scalars keep the values that they have when their task is added. */
function frozen(value: unknown): unknown {
  if (typeof value !== "object" || value === null || "native" in value) return value;
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return Array.from(value as unknown[], frozen);
  const fields = Object.entries(value).map(([key, part]) => [key, frozen(part)]);
  return Object.setPrototypeOf(Object.fromEntries(fields), Object.getPrototypeOf(value));
}

/** Makes the checks of the work, in an encoder that is never submitted. */
function rehearse(work: () => unknown): void {
  const gpu = currentGpu();
  gpu.batch(work, { encoder: gpu.native.createCommandEncoder() });
}

class TaskGraph {
  readonly #steps: Step[] = [];
  #isDisposed = false;

  add(kernel: { launch?(...given: unknown[]): void }, options: unknown, ...args: unknown[]) {
    if (typeof kernel?.launch !== "function")
      throw new TsubaError("type-mismatch", `\`add\` takes a kernel or a routine, and got ${shown(kernel)}.`);
    const { after, ...config } = optionsOf(options, "A task", ["grid", "block", "after"], "launch-config");
    const given = [config, ...args].map(frozen);
    const start = () => kernel.launch?.(...given);
    rehearse(start);
    return this.#append({ start }, after);
  }

  copy(to: unknown, from: unknown, options?: unknown) {
    const { after } = optionsOf(options, "`copy`", ["after"]);
    if (to instanceof DeviceBuffer) {
      const start = () => to.copyFrom(from);
      rehearse(start);
      return this.#append(from instanceof DeviceBuffer ? { start } : { start, reads: memoryOf(from, to, "from") }, after);
    }
    if (!(from instanceof DeviceBuffer)) throw new TsubaError("type-mismatch", "`copy` needs a buffer on at least one side.");
    return this.#append({ start: () => from.download(to), writes: memoryOf(to, from, "to") }, after);
  }

  async run(options?: unknown): Promise<void> {
    requireOnlyStream("run", options);
    this.#requireOpen();
    const downloads = new Map<unknown, Promise<unknown>>();
    for (const { start, reads, writes } of this.#steps) {
      if (downloads.has(reads)) await downloads.get(reads);
      const started = start();
      if (writes) downloads.set(writes, Promise.all([downloads.get(writes), started]));
    }
    await Promise.all([...downloads.values(), currentGpu().synchronize()]);
  }

  [dispose](): void {
    this.#isDisposed = true;
  }

  #append(step: Step, after: unknown = []) {
    this.#requireOpen();
    if (!Array.isArray(after) || !after.every((task) => task?.graph === this))
      throw new TsubaError("type-mismatch", `\`after\` takes an array of this graph's tasks, and got ${shown(after)}.`);
    this.#steps.push(step);
    return { graph: this };
  }

  #requireOpen(): void {
    if (this.#isDisposed) throw new TsubaError("use-after-free", "The task graph has been disposed of.");
  }
}

function memoryOf(data: unknown, { element, length }: DeviceBuffer, name: "to" | "from"): ArrayBufferLike {
  const view = inPlace(data, element);
  if (view) return landing(element, length, view, name).view.buffer;
  const message = `\`${name}\` takes a buffer, or a typed array that holds ${element.name} as it is, and got ${shown(data)}.`;
  throw new TsubaError("type-mismatch", message);
}

export const taskGraph = () => new TaskGraph();
