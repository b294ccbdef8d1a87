import type { BufferOf, DeviceMemory, ElementOf, Gpu, Host, HostArray, HostData, Typed, Unified } from "./buffers.js";
import type { DeviceChoice, OnStream } from "./devices.js";
import type { Arguments, Kernel, KernelSpec, LaunchConfig, Routine } from "./kernel.js";
import type { In, Indexable } from "./operands.js";

export * from "./buffers.js";
export * from "./devices.js";
export * from "./memory.js";

/** Any failure of Tsuba. `tsuba explain CODE` says more. */
export declare class TsubaError extends Error {
  constructor(code: string, message: string, file?: string, line?: number);
  readonly code: string;
  /** The kernel's source that is to blame, as `PACKAGE/src/file.ts`. */
  readonly file: string | undefined;
  readonly line: number | undefined;
}

type SelfTyped = (Exclude<ArrayBufferView, DataView> & ArrayLike<number | bigint>) | readonly boolean[];
type Place<Id, T> = Id | DeviceChoice | Typed<T> | undefined;

/** A new buffer with a copy of the data. Nested arrays of scalars give it their shape. */
export declare function toGpu<Data extends SelfTyped, const Id extends number = 0>(
  data: Data,
  device?: Id | undefined,
): Gpu<Id, ElementOf<Data>>;
export declare function toGpu<Data extends SelfTyped>(data: Data, device: DeviceChoice): Gpu<any, ElementOf<Data>>;
export declare function toGpu<Data extends SelfTyped, const Id extends number = 0>(
  data: readonly Data[],
  device?: Id | DeviceChoice | undefined,
): Gpu<Id, ElementOf<Data>, 2>;
export declare function toGpu<T, const Id extends number = any>(
  data: HostData<T>,
  device?: Place<Id, T>,
  options?: Typed<T>,
): Gpu<Id, T>;
export declare function toGpu<T, const Id extends number = any>(
  data: readonly HostData<T>[],
  device?: Place<Id, T>,
  options?: Typed<T>,
): Gpu<Id, T, 2>;
export declare function toGpu<T, const Id extends number = any>(
  data: readonly (readonly (readonly unknown[] | ArrayBufferView)[])[],
  device?: Place<Id, T>,
  options?: Typed<T>,
): Gpu<Id, T, number>;

/** `toGpu` that leaves the event loop free. The data must not change until the promise resolves. */
export declare function toGpuAsync<Data extends SelfTyped, const Id extends number = 0>(
  data: Data,
  device?: Id | DeviceChoice | undefined,
  options?: OnStream,
): Promise<Gpu<Id, ElementOf<Data>>>;
export declare function toGpuAsync<T, const Id extends number = any>(
  data: HostData<T>,
  device?: Place<Id, T>,
  options?: Typed<T> & OnStream,
): Promise<Gpu<Id, T>>;

/** Pinned host memory, bound to a NUMA node if one is named. It is not zeroed. */
export declare function hostMalloc<T, const Node extends number = any>(
  length: number,
  node?: Node | Typed<T>,
  options?: Typed<T>,
): Host<Node, T>;

/** Unified memory, which kernels and the host both index. It is not zeroed. */
export declare function unifiedMalloc<T>(length: number, device?: Place<number, T>, options?: Typed<T>): Unified<T>;

type Nested<Row, Rank extends number> = number extends Rank
  ? unknown
  : Rank extends 0
    ? Row extends Indexable<infer T>
      ? T
      : never
    : Rank extends 1
      ? Row
      : Rank extends 2
        ? Row[]
        : Rank extends 3
          ? Row[][]
          : Rank extends 4
            ? Row[][][]
            : unknown[];

/** What `gather` gives for a value. */
export type Gathered<V> = V extends
  string | number | boolean | bigint | symbol | null | undefined | Function | ArrayBufferView | Date
  ? V
  : V extends Pick<BufferOf<infer T, infer Rank>, "__elements" | "freed">
    ? Nested<HostArray<T>, Rank>
    : V extends In<"global"> & Indexable<infer T>
      ? HostArray<T>
      : V extends DeviceMemory
        ? unknown
        : V extends ReadonlyMap<infer Key, infer Item>
          ? Map<Key, Gathered<Item>>
          : V extends ReadonlySet<infer Item>
            ? Set<Gathered<Item>>
            : { [Key in keyof V]: Gathered<V[Key]> };

/** The same nesting, with a host copy of each buffer. It walks arrays, objects, maps and sets. */
export declare function gather<V extends readonly unknown[] | [] | {} | null | undefined>(
  value: V,
): Promise<Gathered<V>>;

/** Runs `body`, then frees the buffers and tensors that were made inside it. An async body is awaited first. */
export declare function region<Result>(body: () => Result): Result;

/** `Symbol.for("tsuba.regionEnd")`. A region that ends calls this method where there is one, and else `Symbol.dispose`. */
export declare const regionEnd: unique symbol;

/** Hands another library's resource to the region that is open, if one is. */
export declare function adopt<Resource extends Disposable>(resource: Resource): Resource;

/** One launch or copy of a task graph. */
export interface Task {
  readonly graph: TaskGraph;
}

export interface After {
  /** Tasks to wait for, besides the earlier ones that write what this one uses or use what it writes. */
  readonly after?: readonly Task[] | undefined;
}

/** Launches and copies that are checked once and run many times: as a CUDA graph, where they are all on one GPU. */
export interface TaskGraph extends Disposable {
  /** Adds a launch. Its scalars are fixed now, and its buffers must outlive the graph's runs. */
  add<A extends unknown[]>(
    kernel: Kernel<KernelSpec, A>,
    config: Omit<LaunchConfig, "stream"> & After,
    ...args: Arguments<A>
  ): Task;
  /** Adds a routine's launches. The graph holds their scratch until it is disposed of. */
  add<A extends unknown[]>(routine: Routine<A, any>, config: After, ...args: Arguments<A>): Task;
  add(overloads: { readonly __routines: unknown }, config: After, ...args: unknown[]): Task;
  /** Adds a copy between buffers, or between a buffer and a typed array, which each run reads or writes anew. */
  copy(to: GraphMemory, from: GraphMemory, options?: After): Task;
  /** Queues every task, and resolves when all have finished. */
  run(options?: OnStream): Promise<void>;
}

type GraphMemory = In<"global"> | BufferOf<unknown, number> | DeviceMemory | ArrayBufferView;

export declare function taskGraph(): TaskGraph;
