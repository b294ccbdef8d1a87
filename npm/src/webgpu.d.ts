// `tsuba/webgpu`: WebGPU's own objects, so that a page can draw what its kernels write, with no copy.

import type { Gpu, LayoutOf } from "../../tsuba/modules/gpu/buffers.js";
import type * as scalars from "../../tsuba/modules/core/types.js";
import type { global_ptr } from "../../tsuba/modules/gpu/types.js";

/** `unknown` in a project that has no types for WebGPU. */
type Native<Name extends string> = typeof globalThis extends Record<Name, { prototype: infer Type }> ? Type : unknown;

/** The device that buffers are made on, and kernels launched on. It throws `no-device` if there is none. */
export declare function gpuDevice(): Native<"GPUDevice">;
/** Makes that a device of your own. Buffers that were made before stay on the old one. */
export declare function useGpuDevice(device: Native<"GPUDevice">): Promise<void>;
/** For a render pass, as storage, vertices or indices. A `subarray` starts at its `offset`, in bytes. */
export declare function gpuBuffer(buffer: object): { buffer: Native<"GPUBuffer">; offset: number; size: number };

interface Scalars {
  bool: scalars.bool; i8: scalars.i8; u8: scalars.u8; i16: scalars.i16; u16: scalars.u16; i32: scalars.i32;
  u32: scalars.u32; i64: scalars.i64; u64: scalars.u64; f16: scalars.f16; bf16: scalars.bf16; f32: scalars.f32;
}

/** Your own storage texture, for a pointer or a view to which the kernel only stores whole texels. */
export declare function wrap<Name extends keyof Scalars>(
  texture: { readonly format: string },
  type: Name,
): global_ptr<Scalars[Name]>;
/** Your own buffer, which stays yours to destroy. By default it has as many elements as fit. */
export declare function wrap<Name extends keyof Scalars>(
  buffer: Native<"GPUBuffer">,
  type: Name,
  length?: number,
): Gpu<0, Scalars[Name]>;
/** For records, `type` is that of another buffer, such as `deviceMalloc<Particle>(0).type`. */
export declare function wrap<T>(buffer: Native<"GPUBuffer">, type: LayoutOf<T>, length?: number): Gpu<0, T>;
/** Submits all the launches and copies of `body` at once. With `encoder`, it records them there for you to submit. */
export declare function batch<T>(body: () => T, options?: { readonly encoder?: Native<"GPUCommandEncoder"> }): T;

export {};
