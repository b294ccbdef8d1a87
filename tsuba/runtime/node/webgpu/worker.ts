// The thread that holds Dawn. It answers one call at a time, with the browser's runtime.

import { workerData } from "node:worker_threads";
import { requestDevice } from "../../browser/adapter.js";
import { featuresOf } from "../../browser/features.js";
import type { NativeBuffer, NativeGpu } from "../../browser/native.js";
import { Program, type ShaderVariant } from "../../browser/program.js";
import { Queue, roundUp } from "../../browser/queue.js";
import { TsubaError } from "../errors.js";
import type { Span } from "../span.js";
import { type Answer, ANSWERS, BUFFER_SPAN, type Failure, FAILURES, MARKS } from "./protocol.js";
import type { PostedLaunch, Wires } from "./protocol.js";

const wires: Wires = workerData;
const buffers = new Map<number, NativeBuffer>();
const kernels: { variant: ShaderVariant; forms: Program[] }[] = [];
/** Dawn lives for as long as this does. */
let dawn: NativeGpu;
let queue: QueueWithAddresses;
let marked: Promise<unknown> = Promise.resolve();
const reported = new WeakSet<object>();

class QueueWithAddresses extends Queue {
  override bufferAt(address: number): NativeBuffer {
    return buffers.get(Math.floor(address / BUFFER_SPAN)) as NativeBuffer;
  }
}

function count(place: number): void {
  Atomics.add(wires.counts, place, 1);
  Atomics.notify(wires.counts, place);
}

function failureOf(error: unknown): Failure {
  if (error instanceof TsubaError) return [error.code, error.message, error.file, error.line];
  return ["driver", `WebGPU failed: ${error}`];
}

/** Every wait that is under way learns of a fault, and the host must get it once. */
function report(error: object): void {
  if (reported.has(error)) return;
  reported.add(error);
  wires.failures.postMessage(failureOf(error));
  count(FAILURES);
}

async function read(address: number, size: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(size);
  try {
    await queue.read(queue.bufferAt(address), address % BUFFER_SPAN, bytes);
  } catch (error) {
    report(error as object);
    throw error;
  }
  return bytes;
}

/** WebGPU writes whole words, so the rest of a partial one is read first. */
async function write(address: number, bytes: Uint8Array): Promise<void> {
  const [start, end] = [address - (address % 4), roundUp(address + bytes.length, 4)];
  let words = bytes;
  if (end - start > bytes.length) {
    words = new Uint8Array(end - start);
    for (const edge of new Set([start, end - 4])) words.set(await read(edge, 4), edge - start);
    words.set(bytes, address - start);
  }
  queue.write(queue.bufferAt(address), start % BUFFER_SPAN, words);
}

function prepare(kernel: number, { addresses, ...launch }: PostedLaunch): () => void {
  const { variant, forms } = kernels[kernel];
  const pointers = variant.arguments
    .filter(({ kind }) => kind === "pointer")
    .map((argument, at) => ({ argument, span: addresses[at] ? ({ address: addresses[at] } as Span) : undefined }));
  return forms[Number(launch.isGeneral)].prepare({ ...launch, pointers });
}

const calls = {
  async open() {
    const { create } = await import(wires.dawn).catch((error) => {
      throw new TsubaError("toolchain", `The npm package \`webgpu\` does not load (${error.message.split("\n")[0]}).`);
    });
    dawn = create([]);
    const advice =
      "It needs a Vulkan driver that Dawn accepts, which older versions of Mesa's software driver are not. With no GPU, set " +
      "VK_ICD_FILENAMES to Chromium's vk_swiftshader_icd.json, which Debian has in /usr/lib/chromium.";
    queue = new QueueWithAddresses(await requestDevice(dawn, "high-performance", advice));
    queue.features = await featuresOf(queue);
    const { limits, adapterInfo } = queue.device;
    const largest = Math.min(queue.largest, limits.maxStorageBufferBindingSize);
    return { name: queue.name, largest, isSoftware: Boolean(adapterInfo?.isFallbackAdapter) };
  },
  allocate: (number: number, bytes: number) => void buffers.set(number, queue.allocate(bytes)),
  release(number: number) {
    buffers.get(number)?.destroy();
    buffers.delete(number);
  },
  read,
  write,
  async copy(to: number, from: number, bytes: number) {
    if (to % 4 || from % 4 || bytes % 4) return write(to, await read(from, bytes));
    queue.copy(queue.bufferAt(to), to % BUFFER_SPAN, queue.bufferAt(from), from % BUFFER_SPAN, bytes);
  },
  load(name: string, variant: ShaderVariant, sources: string[]) {
    return kernels.push({ variant, forms: Program.formsOf(queue, name, variant, sources) }) - 1;
  },
  check: (kernel: number, launch: PostedLaunch) => void prepare(kernel, launch),
  launch: (kernel: number, launch: PostedLaunch) => prepare(kernel, launch)(),
  /** It answers at once. `MARKS` goes up when the work so far has ended, and its faults have been posted. */
  mark() {
    const ended = queue.settle(queue.device.queue.onSubmittedWorkDone()).catch(report);
    marked = Promise.all([marked, ended]).then(() => count(MARKS));
  },
};

export type Calls = typeof calls;

function answer(given: Answer): void {
  const bytes = "value" in given && given.value instanceof Uint8Array ? [given.value.buffer as ArrayBuffer] : [];
  wires.calls.postMessage(given, bytes);
  count(ANSWERS);
}

wires.calls.on("message", async ([name, ...values]: [keyof Calls, ...unknown[]]) => {
  try {
    answer({ value: await (calls[name] as (...values: unknown[]) => unknown)(...values) });
  } catch (error) {
    answer({ failure: failureOf(error) });
  }
});
// The host would wait for ever for a worker that had ended.
process.on("uncaughtException", report);
