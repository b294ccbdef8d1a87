// Generated from the table of intrinsics by `python -m tools.intrinsics`.

import type { bool, f32, Integer, u32 } from "../core/types.js";
import type {
  AnyRank, AnyView, Formulas, Kernel, KernelSpec, Overloads, Routine, RoutineOf, RoutineSpec, Shapes,
} from "./kernel.js";
import type {
  Address, Atomic, AtomicOptions, FixedArray, In, Indexable, Mutable, SharedArray, ShuffleOptions, VoteOptions, Writable,
} from "./operands.js";
import type { const_ptr, const_view, global_ptr, local_ptr, shared_ptr, view } from "./types.js";

/** Makes a kernel whose every thread runs `body`. The spec is evaluated at compile time. */
export declare function kernel<const S extends KernelSpec, A extends unknown[]>(spec: S & NoInfer<Formulas<A>>, body: (...args: A) => void): Kernel<S, A>;

/**
 * The integers from `start` (or 0) up to `end`. In `for (const i of unroll(n))` the body is compiled once for
 * each of them, and `i` is a constant.
 */
export declare function unroll(end: number): number[];
/**
 * The integers from `start` (or 0) up to `end`. In `for (const i of unroll(n))` the body is compiled once for
 * each of them, and `i` is a constant.
 */
export declare function unroll(start: number, end: number, step?: number): number[];

/** The GPU generation being compiled for, such as 90. It is a constant, so a branch on it compiles one side only. */
export declare function targetSm(): number;

/**
 * The candidate that `tsuba tune` recorded for this target, or else the first. It is a constant, in host code
 * too. In a routine, the second form calls `run` with the candidate that was recorded for such sizes.
 */
export declare function tuned<const T>(name: string, candidates: readonly T[]): T;
/**
 * The candidate that `tsuba tune` recorded for this target, or else the first. It is a constant, in host code
 * too. In a routine, the second form calls `run` with the candidate that was recorded for such sizes.
 */
export declare function tuned<const T>(name: string, candidates: readonly T[], sizes: { by: readonly number[] }, run: (candidate: T, index: number) => void): void;

/** How many multiprocessors the device has, for a spec's `grid` or `expects`. The CPU device reports 8. */
export declare function multiprocessorCount(): u32;

/**
 * Whether the target has the instructions of a generation, such as 80, or those that only `"90a"` has. It is a
 * constant.
 */
export declare function targetHas(sm: number | string): boolean;

/** The size in bytes of a scalar, record or tuple type. It is a constant. */
export declare function sizeOf<T>(): number;

/**
 * The derivative of a pure function by its argument at the position `by`, or else by its first. The compiler
 * works it out, so only kernels can call the result.
 */
export declare function derivative<A extends unknown[]>(f: (...args: A) => number, by?: number): (...args: A) => number;

/** Promises that every thread of the block has the same value, so that a barrier may depend on it. */
export declare function uniform<T extends number | boolean>(value: T): T;

/** This thread's index in its block, along x. */
export declare function threadIdxX(): u32;

/** This thread's index in its block, along y. */
export declare function threadIdxY(): u32;

/** This thread's index in its block, along z. */
export declare function threadIdxZ(): u32;

/** This block's index in the grid, along x. */
export declare function blockIdxX(): u32;

/** This block's index in the grid, along y. */
export declare function blockIdxY(): u32;

/** This block's index in the grid, along z. */
export declare function blockIdxZ(): u32;

/** The number of threads in a block, along x. */
export declare function blockDimX(): u32;

/** The number of threads in a block, along y. */
export declare function blockDimY(): u32;

/** The number of threads in a block, along z. */
export declare function blockDimZ(): u32;

/** The number of blocks in the grid, along x. */
export declare function gridDimX(): u32;

/** The number of blocks in the grid, along y. */
export declare function gridDimY(): u32;

/** The number of blocks in the grid, along z. */
export declare function gridDimZ(): u32;

/** This thread's index in its warp, from 0 to 31. */
export declare function laneId(): u32;

/** This warp's index in its block. Threads are counted along x, then y, then z. */
export declare function warpId(): u32;

/** The number of lanes in a warp: the constant 32. */
export declare function warpSize(): u32;

/** Waits for every thread of the block, and makes their earlier writes visible. All of them must reach it. */
export declare function syncthreads(): void;

/** Like `syncthreads`, and also returns whether the condition holds in every thread. */
export declare function syncthreadsAnd(condition: bool): bool;

/** Like `syncthreads`, and also returns whether the condition holds in any thread. */
export declare function syncthreadsOr(condition: bool): bool;

/** Like `syncthreads`, and also returns in how many threads the condition holds. */
export declare function syncthreadsCount(condition: bool): u32;

/** Waits for the warp's lanes that have not returned, or those of `mask`, and makes their earlier writes visible. */
export declare function syncwarp(options?: VoteOptions): void;

/** Orders this thread's earlier accesses to memory before its later ones, as seen from the whole device. */
export declare function threadfence(): void;

/** Orders this thread's earlier accesses to memory before its later ones, as seen from its block. */
export declare function threadfenceBlock(): void;

/**
 * Orders this thread's earlier accesses to memory before its later ones, as seen from the host and other devices
 * too.
 */
export declare function threadfenceSystem(): void;

/**
 * An array of constant length that the threads of a block share. It starts with no defined contents, and each
 * inlined call has its own.
 */
export declare function sharedArray<T, N extends number>(): SharedArray<T>;
/**
 * An array of constant length that the threads of a block share. It starts with no defined contents, and each
 * inlined call has its own.
 */
export declare function sharedArray<T>(length: number, options?: { align?: number }): SharedArray<T>;

/** A zeroed array of constant length for this thread. It lives in registers while its indices are constant. */
export declare function localArray<T, N extends number>(): FixedArray<T, N>;
/** A zeroed array of constant length for this thread. It lives in registers while its indices are constant. */
export declare function localArray<T>(length: number): T[];

/** A pointer to `pointer[index]`, or to a field of that record, in the same address space. */
export declare function addr<P extends Indexable>(pointer: P, index: number): Address<P>;
/** A pointer to `pointer[index]`, or to a field of that record, in the same address space. */
export declare function addr<P extends Indexable, K extends keyof P[number]>(pointer: P, index: number, field: K): Address<P, P[number][K]>;

/** The same address, as a pointer to another type. It must be aligned for that type. */
export declare function reinterpret<T>(pointer: In<"shared">): shared_ptr<T>;
/** The same address, as a pointer to another type. It must be aligned for that type. */
export declare function reinterpret<T>(pointer: In<"global"> & Mutable): global_ptr<T>;
/** The same address, as a pointer to another type. It must be aligned for that type. */
export declare function reinterpret<T>(pointer: In<"global">): const_ptr<T>;
/** The same address, as a pointer to another type. It must be aligned for that type. */
export declare function reinterpret<T>(pointer: Indexable): local_ptr<T>;

/**
 * The same pointer, with your word that each access through it is inside its array and aligned. Only a checked
 * run tests that.
 */
export declare function unchecked<P extends Indexable>(pointer: P): Address<P>;

/**
 * Whether a pointer, or a view's first element, lies at a multiple of up to 16 bytes. A launch takes an array
 * that the kernel asks this about at any address, so put each of its vectors under such a test.
 */
export declare function isAligned(pointer: In<"global" | "shared"> | { readonly data: In<"global"> }, bytes: number): boolean;

/** Loads `count` elements in one access of up to 16 bytes. The index must be a multiple of `count`. */
export declare function loadVec<T, N extends number = number>(pointer: Indexable<T>, index: number, count: N): FixedArray<T, N>;

/**
 * Converts the values and stores them in one access of up to 16 bytes. The index must be a multiple of their
 * number.
 */
export declare function storeVec<T>(pointer: Writable<T>, index: number, values: Indexable<T | number>): void;

/**
 * The `value` of the given lane. `width` splits the warp into groups of that many lanes. If the lane is outside
 * the group, the caller gets its own value. Every lane that has not returned takes part, or those of `mask`.
 */
export declare function shfl<T extends number | boolean>(value: T, lane: u32, options?: ShuffleOptions): T;

/**
 * The `value` of the lane `delta` below this one. `width` splits the warp into groups of that many lanes. If the
 * lane is outside the group, the caller gets its own value. Every lane that has not returned takes part, or
 * those of `mask`.
 */
export declare function shflUp<T extends number | boolean>(value: T, delta: u32, options?: ShuffleOptions): T;

/**
 * The `value` of the lane `delta` above this one. `width` splits the warp into groups of that many lanes. If the
 * lane is outside the group, the caller gets its own value. Every lane that has not returned takes part, or
 * those of `mask`.
 */
export declare function shflDown<T extends number | boolean>(value: T, delta: u32, options?: ShuffleOptions): T;

/**
 * The `value` of the lane whose number is this one's xor `laneMask`. `width` splits the warp into groups of that
 * many lanes. If the lane is outside the group, the caller gets its own value. Every lane that has not returned
 * takes part, or those of `mask`.
 */
export declare function shflXor<T extends number | boolean>(value: T, laneMask: u32, options?: ShuffleOptions): T;

/** One bit for each lane, set where the condition holds. */
export declare function ballot(condition: bool, options?: VoteOptions): u32;

/** Whether the condition holds in every lane that takes part. */
export declare function warpAll(condition: bool, options?: VoteOptions): bool;

/** Whether the condition holds in any lane that takes part. */
export declare function warpAny(condition: bool, options?: VoteOptions): bool;

/** One bit for each lane that is running this instruction now. It does not wait for other lanes. */
export declare function activeMask(): u32;

/**
 * Adds to what the pointer points to. In global memory the hardware flushes subnormal f32 to zero. Returns the
 * old value. By default the order is `relaxed` and the scope is `device`. Takes i32, u32, i64, u64, f16, bf16,
 * f32, f64. For bf16 it needs sm_90.
 */
export declare function atomicAdd<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Adds up to 16 bytes of values to neighbouring elements, whose address must be a multiple of their size. Each
 * element's addition is a relaxed atomic of its own. From sm_90 on, floats of up to 32 bits in global memory
 * take one instruction. Elsewhere 16-bit floats go in pairs, and bf16 below sm_90 by compare-and-swap. Takes
 * i32, u32, i64, u64, f16, bf16, f32, f64.
 */
export declare function atomicAddVec<T extends number>(pointer: Atomic<T>, values: Indexable<number>): void;

/**
 * `atomicAdd` of the negated value. Returns the old value. By default the order is `relaxed` and the scope is
 * `device`. Takes i32, u32, i64, u64, f16, bf16, f32, f64. For bf16 it needs sm_90.
 */
export declare function atomicSub<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Keeps the lesser value, as `Math.min` does. Returns the old value. By default the order is `relaxed` and the
 * scope is `device`. Takes i32, u32, i64, u64, f32.
 */
export declare function atomicMin<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Keeps the greater value, as `Math.max` does. Returns the old value. By default the order is `relaxed` and the
 * scope is `device`. Takes i32, u32, i64, u64, f32.
 */
export declare function atomicMax<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Keeps the bits that are set in both. Returns the old value. By default the order is `relaxed` and the scope is
 * `device`. Takes i32, u32, i64, u64.
 */
export declare function atomicAnd<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Sets the value's bits. Returns the old value. By default the order is `relaxed` and the scope is `device`.
 * Takes i32, u32, i64, u64.
 */
export declare function atomicOr<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Flips the value's bits. Returns the old value. By default the order is `relaxed` and the scope is `device`.
 * Takes i32, u32, i64, u64.
 */
export declare function atomicXor<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Stores the value. Returns the old value. By default the order is `relaxed` and the scope is `device`. Takes
 * i32, u32, i64, u64, f32, f64.
 */
export declare function atomicExch<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): T;

/**
 * Stores the value if memory holds the bits of `expected`. Returns the old value. By default the order is
 * `relaxed` and the scope is `device`. Takes i32, u32, i64, u64, f32, f64.
 */
export declare function atomicCAS<T extends number>(pointer: Atomic<T>, expected: number, value: number, options?: AtomicOptions): T;

/**
 * Loads a value that another thread may be storing. By default the order is `acquire` and the scope is `device`.
 * Takes i32, u32, i64, u64, f32, f64.
 */
export declare function atomicLoad<T extends number>(pointer: Atomic<T> | const_ptr<T>, options?: AtomicOptions): T;

/**
 * Stores a value that another thread may be loading. By default the order is `release` and the scope is
 * `device`. Takes i32, u32, i64, u64, f32, f64.
 */
export declare function atomicStore<T extends number>(pointer: Atomic<T>, value: number, options?: AtomicOptions): void;

/** The quotient of two integers, rounded up, without overflow. It needs no import. */
export declare function ceilDiv(dividend: number, divisor: number): Integer;

/** `Math.min(Math.max(value, low), high)`. */
export declare function clamp(value: number, low: number, high: number): number;

/** How many bits of an integer are set. */
export declare function popcount(value: number): u32;

/** The upper half of the full product of two integers. Both are `i32`, `u32`, `i64` or `u64`. */
export declare function mulHi(a: number, b: number): Integer;

/**
 * The same bits as another type of the same size. Either may be a tuple, whose first element has the lowest
 * bits.
 */
export declare function bitcast<T>(value: number | Indexable<number>): T;

/** `a * b + c`, rounded once. WebGPU may round the product too. */
export declare function fma(a: number, b: number, c: number): number;

/** `1 / Math.sqrt(x)`, within 2 units in the last place. */
export declare function rsqrt(x: number): number;

/** The magnitude of `x` with the sign of `y`. */
export declare function copysign(x: number, y: number): number;

/** `Math.exp`, under CUDA's name. */
export declare function expf(x: number): number;

/** 2 to the power `x`. */
export declare function exp2(x: number): number;

/** The error function. */
export declare function erf(x: number): number;

/** `1 - erf(x)`, but accurate for large `x` too. */
export declare function erfc(x: number): number;

/**
 * Stops a checked run if the condition is false, and costs nothing in other runs. If the condition is a false
 * constant outside any run-time branch, it is a compile error. The message may be a template with up to five
 * run-time values. `console.assert` is the same.
 */
export declare function assert(condition: unknown, message?: string): void;

/**
 * Gives a compile error unless the condition is a true constant, even inside a run-time branch. Use it to check
 * the parameters of a factory or a helper. `help` says how to mend the error.
 */
export declare function staticAssert(condition: unknown, message?: string, help?: string): void;

/**
 * Makes a routine. Its `body` looks at shapes, strides and scalars, takes scratch, and launches kernels. The
 * compiler turns it into a plan that every host can follow.
 */
export declare function routine<A extends unknown[], Results extends Shapes = {}, Padded extends string = never>(spec: RoutineSpec<A, Results, Padded>, body: (...args: A) => void): RoutineOf<A, Results, Padded>;

/**
 * Joins routines under one name. A call or a launch goes to the first that takes its number and types of
 * arguments. The result also has the `members`.
 */
export declare function overloads<const Routines extends readonly Routine<any, any>[], Members extends object = {}>(routines: Routines, members?: Members): Overloads<Routines> & Members;

/** In a routine: a contiguous array that lasts until its launches have ended. It has no defined contents. */
export declare function scratch<T, Rank extends number = 1>(shape: readonly number[]): view<T, Rank>;

/** In a routine: the same elements, with two constant dimensions exchanged. */
export declare function swapAxes<V extends AnyView>(view: V, one: number, other: number): V;

/** In a routine: whether one stride leads through the dimensions from `first` to `last`, as `joinAxes` needs. */
export declare function canJoinAxes(view: AnyView, first: number, last: number): boolean;

/** In a routine: the same elements, with the constant dimensions from `first` to `last` as one. */
export declare function joinAxes<V extends AnyView>(view: V, first: number, last: number): AnyRank<V>;

/** In a routine: the same elements, with a constant dimension as two. The first counts its equal `parts`. */
export declare function splitAxis<V extends AnyView>(view: V, axis: number, parts: number): AnyRank<V>;

/**
 * Keeps a value while the kernel is compiled. It acts once, in the order of the text, whatever run-time branches
 * and loops are around it. The spec's `grid` and `expects` can recall constants whose key starts with `"spec."`.
 */
export declare function remember(key: string, value: unknown): void;

/** What `remember` last kept under the key. */
export declare function recall<T>(key: string): T | undefined;

/** Compiles a call of `work`, and drops its code and its shared memory. What it `remember`s stays. */
export declare function rehearse(work: () => void): void;

/**
 * Calls `work`, and names a variable from outside it, or the shared or global memory, that it may change. The
 * result is a constant, and is empty if there is none.
 */
export declare function changedBy(work: () => void): string;

/**
 * In a rehearsal, asks whether all threads of the grid get here equally often, with the same values. Call the
 * result after the rehearsal for the answer, which is false when in doubt.
 */
export declare function askIfAllAgree(...values: number[]): () => boolean;

/**
 * Asks in the same way whether the values depend on nothing that the body of the loop around them changes, so
 * that they could be worked out rounds ahead.
 */
export declare function askIfForeseeable(...values: number[]): () => boolean;

/**
 * A constant number for each run-time branch and loop around this place, and for each `return`, `break` and
 * `continue` that may skip it. Those of loops are negative.
 */
export declare function flowPath(): number[];

/**
 * The name of the scalar type `T`, or of the type of the value, such as `"f16"`. It is a constant. Arithmetic on
 * integers of up to 32 bits gives `"integer"`, and an untyped number or anything else an empty string.
 */
export declare function typeName<T>(value?: T): string;

/** Names the parameter that a view is, or is made from, and tells which. Both are constants. */
export declare function originOf(view: { readonly shape: readonly number[] }): { name: string; isParameter: boolean };

/** The most shared memory that a block can have on the target. It is a constant. */
export declare function targetSharedBytes(): number;

/**
 * An `assert` that holds in every run. It refuses the launch if the host can tell that it fails, and is a guard
 * otherwise.
 */
export declare function insist(condition: boolean, message: string): void;

/** Sets these keys of the spec from the kernel's body, where they can depend on the parameters' types. */
export declare function launchWith(spec: Pick<KernelSpec, "block" | "cluster" | "minBlocks">): void;

/** The hardware's approximate functions: faster, less exact, and free to treat subnormals as zero. */
export declare const fast: {
  /** 2 to the power `x`, in one instruction. Takes f32. */
  exp2(x: number): f32;
  /** e to the power `x`. The error grows with the magnitude of `x`. Takes f32. */
  exp(x: number): f32;
  /** The logarithm to base 2, in one instruction. Takes f32. */
  log2(x: number): f32;
  /** The natural logarithm. Takes f32. */
  log(x: number): f32;
  /** The sine, for `x` between -π and π. Takes f32. */
  sin(x: number): f32;
  /** The cosine, for `x` between -π and π. Takes f32. */
  cos(x: number): f32;
  /** The hyperbolic tangent, to about 11 bits. Takes f32. */
  tanh(x: number): f32;
  /** The square root, in one instruction. Takes f32. */
  sqrt(x: number): f32;
  /** `1 / sqrt(x)`, in one instruction. Takes f32. */
  rsqrt(x: number): f32;
  /** `1 / x`, in one instruction. Takes f32. */
  rcp(x: number): f32;
  /** `x / y`, computed as a product with the reciprocal. Takes f32. */
  div(x: number, y: number): f32;
};
