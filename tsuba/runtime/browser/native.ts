// The part of WebGPU that this runtime uses, so that it needs no package of types.

export interface NativeBuffer {
  readonly size: number;
  readonly usage: number;
  mapAsync(mode: number): Promise<void>;
  getMappedRange(): ArrayBuffer;
  destroy(): void;
}

export interface NativeTexture {
  readonly width: number;
  readonly height: number;
  readonly dimension: string;
  readonly format: string;
  readonly usage: number;
  createView(descriptor: object): object;
}

export interface NativePass {
  setPipeline(pipeline: object): void;
  setBindGroup(index: number, group: object): void;
  dispatchWorkgroups(x: number, y: number, z: number): void;
  end(): void;
}

export interface NativeEncoder {
  beginComputePass(): NativePass;
  copyBufferToBuffer(from: NativeBuffer, fromOffset: number, to: NativeBuffer, toOffset: number, size: number): void;
  finish(): object;
}

export type Limits = Readonly<Record<string, number>>;

export interface NativeDevice {
  readonly features: ReadonlySet<string>;
  readonly limits: Limits;
  readonly adapterInfo?: Readonly<Record<"vendor" | "architecture" | "description", string>> & {
    readonly isFallbackAdapter?: boolean;
  };
  readonly lost: Promise<{ readonly message: string }>;
  readonly queue: {
    submit(commands: object[]): void;
    writeBuffer(to: NativeBuffer, offset: number, data: ArrayBufferView): void;
    onSubmittedWorkDone(): Promise<void>;
  };
  createBuffer(descriptor: { label?: string; size: number; usage: number }): NativeBuffer;
  createCommandEncoder(): NativeEncoder;
  createShaderModule(descriptor: object): object;
  createBindGroupLayout(descriptor: object): object;
  createPipelineLayout(descriptor: object): object;
  createComputePipeline(descriptor: object): { getBindGroupLayout(index: number): object };
  createBindGroup(descriptor: object): object;
  pushErrorScope(filter: string): void;
  popErrorScope(): Promise<{ readonly message: string } | null>;
}

export interface NativeGpu {
  requestAdapter(options: object): Promise<{
    readonly features: ReadonlySet<string>;
    readonly limits: Limits;
    requestDevice(descriptor: object): Promise<NativeDevice>;
  } | null>;
}

export const USAGE = { mapRead: 1, copyFrom: 4, copyTo: 8, index: 16, vertex: 32, uniform: 64, storage: 128 };
export const COMPUTE_STAGE = 4;
export const MAP_READ = 1;
