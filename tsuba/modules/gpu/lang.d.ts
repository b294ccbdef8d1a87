export * from "./intrinsics.js";
export type { Kernel, KernelSpec } from "./kernel.js";

declare global {
  const ceilDiv: typeof import("./intrinsics.js").ceilDiv;
}
