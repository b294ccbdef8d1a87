// `tsuba/webgpu`: WebGPU's own objects, so that a page can draw what its kernels write, with no copy.

/** `unknown` in a project that has no types for WebGPU. */
type Native<Name extends string> = typeof globalThis extends Record<Name, { prototype: infer Type }> ? Type : unknown;

/** The device that buffers are made on, and kernels launched on. It throws `no-device` if there is none. */
export declare function gpuDevice(): Native<"GPUDevice">;
/** Makes that a device of your own. Buffers that were made before stay on the old one. */
export declare function useGpuDevice(device: Native<"GPUDevice">): Promise<void>;
/** For a render pass, as storage, vertices or indices. A `subarray` starts at its `offset`, in bytes. */
export declare function gpuBuffer(buffer: object): { buffer: Native<"GPUBuffer">; offset: number; size: number };

export {};
