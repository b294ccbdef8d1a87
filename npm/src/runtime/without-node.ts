// What takes the place of Node's modules in the runtime for browsers.

export * from "../../../tsuba/runtime/browser/without-node.js";

const sorted = (_: string, value: unknown) =>
  typeof value === "object" && value && !Array.isArray(value) ? Object.fromEntries(Object.entries(value).sort()) : value;

/** For values that came from JSON. */
export const isDeepStrictEqual = (one: unknown, other: unknown) =>
  JSON.stringify(one, sorted) === JSON.stringify(other, sorted);
