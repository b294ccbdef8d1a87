// The kernel library. docs/library.md lists what each kernel takes.

export * from "./fill.js";
