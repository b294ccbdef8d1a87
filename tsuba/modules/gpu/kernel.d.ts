import type { DeviceMemory, Gpu, Host } from "./buffers.js";
import type { OnStream, Stream } from "./devices.js";
import type { In, Indexable, Mutable } from "./operands.js";
import type { const_view, view } from "./types.js";

/** Up to three sizes: x, y and z. */
export type Dimensions = number | readonly number[];

/** What is fixed when a kernel is compiled. Every field is evaluated at compile time. */
export interface KernelSpec {
  /** Unique in its package. */
  readonly name: string;
  /** The threads of a block. Without it, each launch gives them. */
  readonly block?: Dimensions;
  /** For a kernel with no `block`: each launch gives whole warps, and at most this many. That limits registers. */
  readonly maxWarps?: number;
  /** Named constants, which the manifest records. */
  readonly specialize?: { readonly [name: string]: unknown };
  /** The least GPU generation that the kernel may be built for, such as 90 or "90a". */
  readonly requires?: { readonly sm: number | string };
  /** How many blocks should fit on a multiprocessor at once, which limits registers. It needs `block` or `maxWarps`. */
  readonly minBlocks?: number;
  /** The blocks of a cluster, from sm_90. */
  readonly cluster?: Dimensions;
  /**
   * From sm_90, it may start while the kernel before it still runs. It waits for that before it touches global memory,
   * except to read the parameters that `reads` names. With those, it starts early only in a task graph.
   */
  readonly early?: boolean | { readonly reads: readonly string[] } | undefined;
  /** It may be launched on lists of arrays, by `launchEach`. */
  readonly lists?: boolean | undefined;
}

/** The parts of a spec that each launch works out, from scalars and views' shapes and strides. Integers never wrap here. */
export interface Formulas<A extends unknown[]> {
  /** The number of blocks, for a launch that gives none. */
  readonly grid?: (...args: A) => Dimensions;
  /** A launch for which this is false is refused, and its error names the operand of `&&` that failed. */
  readonly expects?: (...args: A) => boolean;
}

export interface LaunchConfig {
  /** The number of blocks, if the spec has no `grid`. An empty grid does nothing. */
  readonly grid?: Dimensions | undefined;
  /** The threads of a block, if the spec does not fix them. */
  readonly block?: Dimensions | undefined;
  /** By default, the device's default stream. */
  readonly stream?: Stream | undefined;
}

/** A view over part of a buffer. Strides are in elements, and dense by default. */
export interface Strided<Pointer> {
  readonly data: Pointer;
  readonly shape: readonly number[];
  readonly strides?: readonly number[] | undefined;
  /** The element of `data` at which all indices are 0. */
  readonly offset?: number | undefined;
}

type PointerArgument<Pointer> =
  Pointer | DeviceMemory | (Pointer extends Indexable<infer T> ? Host<number, T, number> : never);

/** What the host passes for a parameter of a kernel. */
export type Argument<P> = P extends boolean
  ? P
  : P extends number
    ? P | ("__i64" extends keyof P ? bigint : "__u64" extends keyof P ? bigint : never)
    : P extends In<"global">
      ? PointerArgument<P>
      : P extends Pick<const_view<unknown, number>, "shape" | "strides"> & { data: infer Data; get: unknown }
        ? PointerArgument<Data> | Strided<PointerArgument<Data>>
        : { readonly [Key in keyof P]: Argument<P[Key]> };

export type Arguments<A extends unknown[]> = { [Position in keyof A]: Argument<A[Position]> };

type OneOrEach<A extends unknown[]> = { [Position in keyof A]: A[Position] | readonly A[Position][] };

export interface Kernel<S extends KernelSpec = KernelSpec, A extends unknown[] = any[]> {
  readonly name: string;
  readonly spec: S;
  /** The threads of a block, if the spec fixes them. */
  readonly block: readonly [number, number, number] | undefined;
  /** Checks the arguments, and queues the kernel on the device that holds them. */
  launch(config: LaunchConfig, ...args: Arguments<A>): void;
  /** For a spec with `lists`: runs the kernel for each item of the arguments that are lists, in one launch. */
  launchEach(config: LaunchConfig, ...args: OneOrEach<Arguments<A>>): void;
  /** For tsc alone: it is never set. */
  readonly __parameters?: A;
}

/** As `NoInfer`, under which a function could not leave out its last parameters. */
type Given<A extends unknown[]> = [A][A extends unknown ? 0 : never];

export type Shapes = { readonly [parameter: string]: readonly number[] };

/** What is fixed when a routine is compiled. Its functions are worked out at each launch, as a kernel's `grid` is. */
export interface RoutineSpec<A extends unknown[], Results extends Shapes = Shapes, Padded extends string = string> {
  /** Unique among its package's kernels and routines. */
  readonly name: string;
  /** A launch for which this is false is refused. */
  readonly expects?: (...args: Given<A>) => boolean;
  /** The shapes of the views that a call allocates and returns, by their parameters' names. */
  readonly results?: (...args: Given<A>) => Results;
  /** The views that may be given with fewer dimensions. They get leading ones of size 1. */
  readonly padded?: readonly Padded[];
}

interface Calls<A extends unknown[], Inputs extends unknown[], Result> {
  /** Checks the arguments and every launch, and then queues the kernels. */
  launch(config: OnStream, ...args: Arguments<A>): void;
  /** Takes the arguments but for the results, which it allocates and gives: one, or an array of several. */
  (...inputs: [...Arguments<Inputs>, options?: OnStream]): Result;
}

export interface Routine<A extends unknown[] = any[], Inputs extends unknown[] = any[], Result = any>
  extends Calls<A, Inputs, Result> {
  readonly name: string;
  /** For tsc alone: they are never set. */
  readonly __parameters?: A;
  readonly __call?: [Inputs, Result];
}

/** Routines under one name. Each call goes to the first that takes its number and types of arguments. */
export type Overloads<Routines extends readonly Routine<any, any>[] = readonly Routine[]> = AllOf<
  CallsOf<Routines[number]>
> & {
  /** For tsc alone: it is never set. */
  readonly __routines: Routines;
};

type CallsOf<R> = R extends {
  __parameters?: infer A extends unknown[];
  __call?: [infer Inputs extends unknown[], infer Result];
}
  ? Calls<A, Inputs, Result>
  : never;
type AllOf<Union> = (Union extends unknown ? (part: Union) => void : never) extends (part: infer All) => void
  ? All
  : never;
type OneOf<Union> = AllOf<Union extends unknown ? () => Union : never> extends () => infer Last ? Last : never;
type Listed<Union, Last = OneOf<Union>> = [Union] extends [never] ? [] : [...Listed<Exclude<Union, Last>>, Last];

/** The parameters that are no `view`, and a buffer for each that is. */
type Parted<A, Padded, Inputs extends unknown[] = [], Made extends unknown[] = []> = A extends [infer P, ...infer Rest]
  ? [P] extends [{ data: Mutable & Indexable<infer T>; shape: infer Shape extends readonly unknown[]; get: unknown }]
    ? Parted<Rest, Padded, Inputs, [...Made, Gpu<any, T, [Padded] extends [never] ? Shape["length"] : number>]>
    : Parted<Rest, Padded, [...Inputs, P], Made>
  : [Inputs, Made];

/** tsc does not know parameters' names. So it can type a call only if the results are all of the routine's `view`s. */
export type RoutineOf<A extends unknown[], Results, Padded> = [keyof Results] extends [never]
  ? Routine<A, A, never>
  : Parted<A, Padded> extends [infer Inputs extends unknown[], infer Made extends unknown[]]
    ? Made["length"] extends Listed<keyof Results>["length"]
      ? Routine<A, Inputs, Made extends [infer One] ? One : Made>
      : Routine<A>
    : never;

export type AnyView = Pick<const_view<unknown, number>, "shape" | "strides"> & { readonly data: In<"global"> };

/** A view of the same kind and elements, with whatever rank is asked for. */
export type AnyRank<V extends AnyView> = V["data"] extends Indexable<infer T>
  ? V["data"] extends Mutable
    ? view<T, any>
    : const_view<T, any>
  : never;
