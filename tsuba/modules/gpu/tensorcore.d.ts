// Generated from the table of intrinsics by `python -m tools.intrinsics`.

import type { bf16, bool, f16, u32 } from "../core/types.js";
import type { FixedArray, Writable } from "./operands.js";
import type {
  ArriveOptions, const_tensor_map, CopyOptions, Eviction, IntrinsicSpec, LoadHint, MatrixOptions, Mbarrier, Packed,
  ProductOptions, Several, StoreHint, StoreWaitOptions, tensor_map, Tile, TileOptions, TmaLoadOptions,
  TmaStoreOptions,
} from "./tiles.js";
import type { const_ptr, const_view, global_ptr, shared_ptr } from "./types.js";

export * from "./tiles.js";

/** A matrix in shared memory, laid out so that neither its rows nor its columns conflict in the banks. */
export declare function sharedTile<T>(rows: number, columns: number, options?: TileOptions): Tile<T>;

/** Several tiles of one shape, such as a pipeline's stages. Any integer indexes them. */
export declare function sharedTiles<T>(count: number, rows: number, columns: number, options?: TileOptions): Several<Tile<T>>;

/**
 * A part of constant size. In a swizzled tile its row is a multiple of 8. A constant column is a multiple of 16
 * bytes, and a run-time column a multiple of the swizzle.
 */
export declare function subtile<T>(tile: Tile<T>, row: number, column: number, rows: number, columns: number): Tile<T>;

/** The same memory, with rows and columns exchanged. */
export declare function transposed<T>(tile: Tile<T>): Tile<T>;

/** A pointer to one element. Its row continues from there only up to the next multiple of 16 bytes. */
export declare function tileAddr<T>(tile: Tile<T>, row: number, column: number): shared_ptr<T>;

/**
 * A warp loads `count` matrices of 8 rows of 16 bytes, one into each register. Lane `8 * i + r` points to row
 * `r` of matrix `i`, and lane `4 * r + c` gets that row's word `c`. It needs sm_75.
 */
export declare function ldmatrix<T>(row: shared_ptr<T>, count: 1 | 2 | 4, options?: MatrixOptions): Packed<T>[];

/** The reverse of `ldmatrix`. It needs sm_90. */
export declare function stmatrix<T>(row: shared_ptr<T>, registers: readonly Packed<T>[], options?: MatrixOptions): void;

/**
 * A warp adds the product of 16 rows of 32 bytes (4 registers) and 8 columns of 32 bytes (2 registers) to four
 * sums, from `sums[first]` on. Each further pair in `b` makes the next four. It needs sm_80. For f8e4m3x4 it
 * needs sm_89. For f8e5m2x4 it needs sm_89.
 */
export declare function mma<A, B>(sums: Writable<number>, a: readonly Packed<A>[], b: readonly Packed<B>[], first?: number): void;

/**
 * A warpgroup starts to add the product of `a` (64 by K) and `b` (K by N) to `sums`, a local array of N / 2. It
 * includes `wgmma.fence`, and makes one instruction for each 32 bytes of K. It needs sm_90a.
 */
export declare function wgmma<A, B>(sums: Writable<number>, a: Tile<A> | readonly Packed<A>[], b: Tile<B>, options?: ProductOptions): void;

/** Makes one group of the products that have been started since the last. It needs sm_90a. */
export declare function wgmmaCommit(): void;

/**
 * Waits until at most the latest `pending` groups of products are running. The earlier groups' sums and tiles
 * can then be used. It needs sm_90a.
 */
export declare function wgmmaWait(pending: number): void;

/**
 * Converts two values to `f16` or `bf16`, or four to an 8-bit type, as a store does, and puts them in one
 * register. The first gets the lowest bits. `pack<f32>(x)` rounds to `tf32`, with ties away from zero.
 */
export declare function pack<T extends number>(...values: number[]): Packed<T>;

/** The numbers in a register. */
export declare function unpack<T>(value: Packed<T>): T[];

/** Adds two pairs of 16-bit floats, element by element. It needs sm_80. */
export declare function packedAdd<T extends f16 | bf16>(a: Packed<T>, b: Packed<T>): Packed<T>;

/** Subtracts two pairs of 16-bit floats, element by element. It needs sm_80. */
export declare function packedSub<T extends f16 | bf16>(a: Packed<T>, b: Packed<T>): Packed<T>;

/** Multiplies two pairs of 16-bit floats, element by element. It needs sm_80. */
export declare function packedMul<T extends f16 | bf16>(a: Packed<T>, b: Packed<T>): Packed<T>;

/** `a * b + c` on pairs of 16-bit floats, element by element and rounded once. It needs sm_80. */
export declare function packedFma<T extends f16 | bf16>(a: Packed<T>, b: Packed<T>, c: Packed<T>): Packed<T>;

/** `Math.min` of two pairs of 16-bit floats, element by element. It needs sm_80. */
export declare function packedMin<T extends f16 | bf16>(a: Packed<T>, b: Packed<T>): Packed<T>;

/** `Math.max` of two pairs of 16-bit floats, element by element. It needs sm_80. */
export declare function packedMax<T extends f16 | bf16>(a: Packed<T>, b: Packed<T>): Packed<T>;

/**
 * Starts to copy `count` elements, which are 4, 8 or 16 bytes and as aligned. From a view they run along the
 * last dimension from the element `at`, and those that the view lacks become zero. From a pointer only the first
 * `valid` are read, and the others become zero. It needs sm_80.
 */
export declare function cpAsync<T, Rank extends number>(to: shared_ptr<T>, from: const_view<T, Rank>, at: readonly number[], count: number, options?: Eviction): void;
/**
 * Starts to copy `count` elements, which are 4, 8 or 16 bytes and as aligned. From a view they run along the
 * last dimension from the element `at`, and those that the view lacks become zero. From a pointer only the first
 * `valid` are read, and the others become zero. It needs sm_80.
 */
export declare function cpAsync<T>(to: shared_ptr<T>, from: const_ptr<T>, count: number, options?: CopyOptions): void;

/** Makes one group of the copies that this thread has started since the last. It needs sm_80. */
export declare function cpAsyncCommit(): void;

/**
 * Waits until at most this thread's latest `pending` groups of copies are running. Other threads need a barrier
 * after that. It needs sm_80.
 */
export declare function cpAsyncWait(pending: number): void;

/**
 * One thread starts to fill a tile from the tensor, whose element `at` becomes its first. What lies outside the
 * tensor is zero. The barrier receives the whole tile's bytes. It needs sm_90.
 */
export declare function tmaLoad<T, Rank extends number>(to: Tile<T>, from: const_tensor_map<T, Rank>, at: readonly number[], barrier: Mbarrier, options?: TmaLoadOptions): void;

/**
 * One thread starts to write a tile to the tensor, from its element `at` on. What falls outside is dropped. The
 * thread copies the tile itself, which is slower, at a negative coordinate or across a last column that does not
 * end at a multiple of 16 bytes. With `add`, a tile of f32 is added to the tensor, each element atomically. It
 * needs sm_90.
 */
export declare function tmaStore<T, Rank extends number>(to: tensor_map<T, Rank>, at: readonly number[], from: Tile<T>, options?: TmaStoreOptions): void;

/** Makes one group of the stores that this thread has started since the last. It needs sm_90. */
export declare function tmaStoreCommit(): void;

/**
 * Waits until at most this thread's latest `pending` groups of stores are running. The earlier groups' tiles can
 * then be written again. With `written`, their data has also reached the tensor. It needs sm_90.
 */
export declare function tmaStoreWait(pending: number, options?: StoreWaitOptions): void;

/**
 * One thread starts to copy a constant number of elements, whose bytes the barrier receives. The size and both
 * addresses are multiples of 16 bytes. It needs sm_90.
 */
export declare function bulkLoad<T>(to: shared_ptr<T>, from: const_ptr<T>, count: number, barrier: Mbarrier): void;

/**
 * Orders this thread's earlier accesses to shared memory before those of `wgmma` and the copy engine. The
 * compiler adds it wherever one is missing, so call it only to choose its place. It needs sm_90.
 */
export declare function fenceProxyAsync(): void;

/** `loadVec` of 4, 8 or 16 bytes of global memory, which tells the caches how the data is used. */
export declare function loadCached<T, N extends number = number>(pointer: const_ptr<T>, index: number, count: N, hint: LoadHint): FixedArray<T, N>;

/** `storeVec` of 4, 8 or 16 bytes of global memory, which tells the caches how the data is used. */
export declare function storeCached<T>(pointer: global_ptr<T>, index: number, values: readonly (T | number)[], hint: StoreHint): void;

/**
 * Asks for the cache line of an element to be brought to L2, or for all of a view whose elements are neighbours.
 * From sm_90 that is one instruction.
 */
export declare function prefetch<T>(run: const_view<T, 1>): void;
/**
 * Asks for the cache line of an element to be brought to L2, or for all of a view whose elements are neighbours.
 * From sm_90 that is one instruction.
 */
export declare function prefetch<T>(pointer: const_ptr<T>): void;

/** Once every block has called this or ended, a following `early` kernel may start. It changes no result. */
export declare function startNext(): void;

/** Barriers in shared memory. A barrier's phase ends, and the next starts, when its arrivals and bytes are in. */
export declare function mbarriers(count: number): Several<Mbarrier>;

/**
 * One thread sets the arrivals that end a phase. `syncthreads`, or in a cluster `clusterSync`, must follow. It
 * needs sm_90.
 */
export declare function mbarrierInit(barrier: Mbarrier, arrivals: number): void;

/**
 * Arrives, and has the phase wait for `bytes` more from copies. With `block`, the barrier is the one in that
 * block of the cluster. Whoever waits for the phase sees this thread's earlier stores. It needs sm_90.
 */
export declare function mbarrierArrive(barrier: Mbarrier, options?: ArriveOptions): void;

/**
 * Waits until the phase with this parity has ended. Phases count from 0, so pass the round's number. On a new
 * barrier, a wait for parity 1 returns at once. It needs sm_90.
 */
export declare function mbarrierWait(barrier: Mbarrier, parity: number): void;

/** Whether `mbarrierWait` would return at once. If so, it orders memory as that wait would. It needs sm_90. */
export declare function mbarrierTest(barrier: Mbarrier, parity: number): bool;

/**
 * The number of this thread's group of 128 in the block. The compiler knows that a warp agrees on it, so
 * addresses made from it stay in uniform registers. Every lane must call it.
 */
export declare function warpgroupId(): u32;

/** True in one lane of the warp, always the same. Every live lane must call it. It needs sm_90. */
export declare function electOne(): bool;

/** Waits until `threads`, in whole warps, have come to the barrier `id`, from 1 to 15, and sees their writes. */
export declare function namedBarrierSync(id: number, threads: number): void;

/** Counts towards that barrier, without waiting. */
export declare function namedBarrierArrive(id: number, threads: number): void;

/**
 * A warpgroup gives registers up, or waits to get more: a multiple of 8 from 24 to 256 for each thread. Call it
 * first in each role's branch. It needs sm_90a.
 */
export declare function setmaxnreg(change: "inc" | "dec", registers: number): void;

/** This block's place in its cluster, counted along x, then y, then z. It needs sm_90. */
export declare function clusterRank(): u32;

/**
 * `syncthreads` for the whole cluster. A block must not end while another may still reach its shared memory. It
 * needs sm_90.
 */
export declare function clusterSync(): void;

/** A faster `clusterSync`, which makes only `mbarrierInit` visible, and no other write. It needs sm_90. */
export declare function clusterSyncRelaxed(): void;

/** Loads 4 or 8 bytes from the same place in the shared memory of the block with that rank. It needs sm_90. */
export declare function clusterLoad<T>(pointer: shared_ptr<T>, block: number): T;

/** Stores 4 or 8 bytes at the same place in the shared memory of the block with that rank. It needs sm_90. */
export declare function clusterStore<T>(pointer: shared_ptr<T>, block: number, value: T | number): void;

/**
 * Declares an instruction that Tsuba lacks. CUDA runs the spec's `ptx`, and other devices run `body`, whose
 * annotations give the types.
 */
export declare function intrinsic<F extends (...operands: any[]) => unknown>(spec: IntrinsicSpec, body: F): F;
