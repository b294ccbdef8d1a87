// What host code calls a package's kernels, on Node and in a browser.

import { overloads } from "./calling.js";

/** The key under which an export that can be called has its routines. */
const OVERLOADS = "()";

/** A kernel's or a routine's name, or an array or object that holds some. */
export type Export = string | (Export | null)[] | { [name: string]: Export };

/** The export, with each kernel in place of its name. */
export function shaped(shape: Export | null, kernels: Record<string, unknown>): unknown {
  if (shape === null || typeof shape === "string") return shape === null ? undefined : kernels[shape];
  if (Array.isArray(shape)) return shape.map((part) => shaped(part, kernels));
  const whole = Object.fromEntries(Object.entries(shape).map(([name, part]) => [name, shaped(part, kernels)]));
  const { [OVERLOADS]: routines, ...members } = whole;
  return Array.isArray(routines) ? overloads(routines, members) : whole;
}
