// What the WebGPU device and its worker share. WebGPU has only promises, so a thread of its own lets the host wait.

import type { MessagePort } from "node:worker_threads";
import type { Launch } from "../device.js";

/** A buffer's address is its number times this. Numbers start where no address of the host's lies. */
export const BUFFER_SPAN = 2 ** 32;
export const FIRST_BUFFER = 2 ** 18;

/** The places in `counts`: of the answers that have been posted, of the failures, and of the marks that are reached. */
export const [ANSWERS, FAILURES, MARKS] = [0, 1, 2];

export interface Wires {
  /** The URL of the npm package `webgpu`. */
  readonly dawn: string;
  readonly counts: Int32Array;
  readonly calls: MessagePort;
  /** Carries the faults of queued work. */
  readonly failures: MessagePort;
}

/** A `TsubaError`, as it can be posted. */
export type Failure = [code: string, message: string, file?: string | undefined, line?: number | undefined];
export type Answer = { readonly value: unknown } | { readonly failure: Failure };

export interface PostedLaunch extends Omit<Launch, "pointers"> {
  /** One for each pointer, and 0 for null. */
  readonly addresses: number[];
}
