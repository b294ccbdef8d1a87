export * from "./intrinsics.js";
export * from "./memory.js";
export type { AnyView, Kernel, KernelSpec, LaunchConfig, Overloads, Routine, RoutineSpec } from "./kernel.js";

declare global {
  const ceilDiv: typeof import("./intrinsics.js").ceilDiv;
}
