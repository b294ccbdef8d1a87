// Starts the worker that holds Dawn, and calls it as if it were on this thread.

import { pathToFileURL } from "node:url";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { TsubaError } from "../errors.js";
import { Faults } from "../faults.js";
import { findPackage } from "../native.js";
import { type Answer, ANSWERS, type Failure, FAILURES, MARKS, type Wires } from "./protocol.js";
import type { Calls } from "./worker.js";

/** The code of `worker.ts`, which the bundler fills in. */
declare const WEBGPU_WORKER: string;

const NO_DAWN =
  "On Node, the device `webgpu` needs Dawn: add the npm package `webgpu` to the project. " +
  "Or choose the CPU device, with `--device cpu`, or with TSUBA_DEVICE=cpu for a plugin or tsuba/register.";

export class Link extends Faults {
  private readonly counts = new Int32Array(new SharedArrayBuffer(12));
  private readonly calls = new MessageChannel();
  private readonly failures = new MessageChannel();
  private collected = 0;
  private marks = 0;

  constructor() {
    super();
    const dawn = findPackage("webgpu");
    if (!dawn) throw new TsubaError("toolchain", NO_DAWN);
    const [calls, failures] = [this.calls.port2, this.failures.port2];
    const workerData: Wires = { dawn: pathToFileURL(dawn).href, counts: this.counts, calls, failures };
    const code = new URL(`data:text/javascript,${encodeURIComponent(WEBGPU_WORKER)}`);
    new Worker(code, { workerData, transferList: [calls, failures], execArgv: [], env: {} }).unref();
  }

  call<Name extends keyof Calls>(name: Name, ...values: Parameters<Calls[Name]>): Awaited<ReturnType<Calls[Name]>> {
    const before = Atomics.load(this.counts, ANSWERS);
    this.calls.port1.postMessage([name, ...values]);
    while (Atomics.load(this.counts, ANSWERS) === before) Atomics.wait(this.counts, ANSWERS, before);
    const answer: Answer = receiveMessageOnPort(this.calls.port1)?.message;
    if ("value" in answer) return answer.value as never;
    this.raise();
    throw new TsubaError(...answer.failure);
  }

  /** A number that is reached when the work so far has ended. */
  mark(): number {
    this.call("mark");
    return ++this.marks;
  }

  hasReached(mark: number): boolean {
    return Atomics.load(this.counts, MARKS) >= mark;
  }

  outwait(mark: number): void {
    for (let now; (now = Atomics.load(this.counts, MARKS)) < mark; ) Atomics.wait(this.counts, MARKS, now);
  }

  /** The first of several stands for them all, as on the other devices. */
  protected collect(): unknown {
    let first: Failure | undefined;
    for (; this.collected < Atomics.load(this.counts, FAILURES); this.collected++) {
      const failure: Failure = receiveMessageOnPort(this.failures.port1)?.message;
      first ??= failure;
    }
    return first && new TsubaError(...first);
  }
}
