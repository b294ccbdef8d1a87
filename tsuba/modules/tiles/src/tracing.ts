// What the library knows about the kernel that is being compiled. None of this is left at run time.
//
// A tile kernel's body is compiled several times over, each time as a pass with another role. The first only takes
// notes, from which `plan.ts` shares out warps and memory. All passes meet the same calls in the same order, so a call
// finds its part of the plan by counting.

import { flowPath, recall, remember, staticAssert } from "@tsuba/gpu/lang.js";

/** `T` to tsc. Tsuba reads no conditional type, so it neither converts such a value nor checks it at each call. */
export type Unread<T> = T extends unknown ? T : never;

/** An error that stands for a value, so that nothing which uses the value gives another. */
export const refuse = (message: string, help?: string): any => staticAssert(false, message, help);

/** The same if the condition is not a true constant, and else undefined. */
export const refuseUnless = (condition: boolean, message: string): any => staticAssert(condition, message);

export const kept = (key: string): any => recall(`tiles.${key}`);
export const keep = (key: string, value: unknown): void => remember(`tiles.${key}`, value);

export const notesOf = (topic: string): any[] => kept(topic) ?? [];
export const note = (topic: string, fact: unknown): void => keep(topic, [...notesOf(topic), fact]);

/** 0 the first time that a pass asks about a topic, then 1, and so on. */
export function nextNumber(topic: string): number {
  staticAssert(
    kept("in threads") !== true,
    "loads, stores, streams and shared tiles cannot be used inside a closure that each thread runs",
    "move this out; to work on both kinds of tile, put the shared one's `inThreads` around the other's",
  );
  const number = countSoFar(topic);
  keep(`${kept("pass").role}.${topic}`, number + 1);
  return number;
}

export const countSoFar = (topic: string): number => kept(`${kept("pass").role}.${topic}`) ?? 0;

/** Runs the author's code for one thread. Not every pass sees it, so nothing in it may be counted. */
export function asThread(work: () => void): void {
  const outer = kept("in threads");
  keep("in threads", true);
  work();
  keep("in threads", outer);
}

/** A place in the kernel, as `flowPath` gives it. */
export type Path = readonly number[];

/** Whether this place is reached exactly once each time that an earlier one is. */
export const isLevelWith = (earlier: Path): boolean => flowPath().join() === earlier.join();

/** Whether this place can be reached several times for each time that an earlier one is. */
export const repeatsAfter = (earlier: Path): boolean => flowPath().some((step) => step < 0 && !earlier.includes(step));

/** Whether every way here leads through an earlier place. */
export function comesAfter(earlier: Path): boolean {
  const path = flowPath();
  return earlier.every((step) => path.includes(step));
}
