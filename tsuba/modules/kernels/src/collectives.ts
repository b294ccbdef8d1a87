// Reductions and scans across a warp or a block. Blocks here run along x alone, and every thread must make the call.

import {
  laneId, sharedArray, shfl, shflUp, shflXor, staticAssert, syncthreads, targetHas, threadIdxX, typeName, unroll,
  warpId,
} from "@tsuba/gpu/lang.js";

export const WARP = 32;

/** What can be reduced and scanned: a number, a bool, or a tuple or a record of those, such as `[value, index]`. */
export type Combined = number | boolean | object;

/** Combines two values. It must be associative, and for a reduction commutative too. */
export type Operator<T> = (a: T, b: T) => T;

export const plus = <T extends number>(a: T, b: T) => (a + b) as T;
export const greater = <T extends number>(a: T, b: T) => Math.max(a, b) as T;
export const lesser = <T extends number>(a: T, b: T) => Math.min(a, b) as T;

/** Whether the target is WebGPU, where a warp's size is unknown and blocks cannot wait for each other. */
export const isPortable = () => !targetHas(75);

/** 1, 2, 4 and so on, while they are less than `end`. */
const doublings = (end: number) => unroll(Math.ceil(Math.log2(end))).map((power) => 2 ** power);

type Path = (string | number)[];

/** A value of the same form, with `change` applied to each number and bool. It also gets that part's path of keys. */
function mapParts(value: unknown, change: (part: any, path: Path) => unknown, path: Path = []): any {
  if (typeof value !== "object") return change(value, path);
  if (Array.isArray(value)) return value.map((part, at) => mapParts(part, change, [...path, at]));
  const fields = Object.entries(value as object).map(([key, part]) => [key, mapParts(part, change, [...path, key])]);
  return Object.fromEntries(fields);
}

const partAt = (value: any, path: Path): any => (path.length ? partAt(value[path[0]], path.slice(1)) : value);
const sharedLike = <Part>(_like: Part, count: number) => sharedArray<Part>(count);

/** An untyped constant, such as a count that starts at 1, gets the type of a variable that holds it. */
function sharedFor(part: unknown, count: number) {
  let variable = part;
  return sharedLike(typeName(part) ? part : variable, count);
}

/** Room in shared memory for `count` values. Each part has an array of its own, so no two lanes meet in a bank. */
function sharedValues<T>(like: T, count: number) {
  const arrays = mapParts(like, (part) => sharedFor(part, count));
  return {
    get: (index: number): T => mapParts(like, (_, path) => partAt(arrays, path)[index]),
    set: (index: number, value: T) => void mapParts(value, (part, path) => (partAt(arrays, path)[index] = part)),
  };
}

/** Gives every lane the reduction of its `width` neighbouring lanes, where `width` is a power of two. */
export function warpReduce<T extends Combined>(value: T, operator: Operator<T>, width = WARP): T {
  for (const distance of doublings(width)) {
    value = operator(value, mapParts(value, (part) => shflXor(part, distance)));
  }
  return value;
}

/** What a scan gives each thread. */
export interface Scanned<T> {
  /** The values of the threads before this one, combined. The first thread gets the identity. */
  before: T;
  /** The values of all threads, combined. */
  total: T;
}

export function warpScan<T extends Combined>(value: T, operator: Operator<T>, identity: T): Scanned<T> {
  for (const distance of doublings(WARP)) {
    const earlier = mapParts(value, (part) => shflUp(part, distance));
    if (laneId() >= distance) value = operator(earlier, value);
  }
  const before = mapParts(value, (part) => shflUp(part, 1));
  return { before: laneId() === 0 ? identity : before, total: mapParts(value, (part) => shfl(part, WARP - 1)) };
}

/** Gives every thread the reduction of the whole block, of `threads` threads. */
export function blockReduce<T extends Combined>(value: T, operator: Operator<T>, threads: number): T {
  if (isPortable() && threads % WARP !== 0) return treeReduce(value, operator, threads);
  staticAssert(threads % WARP === 0, "a block has whole warps");
  if (threads === WARP) return warpReduce(value, operator);
  const warpTotal = warpReduce(value, operator);
  const warpTotals = sharedValues(warpTotal, threads / WARP);
  if (laneId() === 0) warpTotals.set(warpId(), warpTotal);
  syncthreads();
  let total = warpTotals.get(0);
  for (const warp of unroll(1, threads / WARP)) total = operator(total, warpTotals.get(warp));
  // If the call is in a loop, the next round overwrites the array.
  syncthreads();
  return total;
}

export function blockScan<T extends Combined>(value: T, operator: Operator<T>, identity: T, threads: number): Scanned<T> {
  if (isPortable()) return treeScan(value, operator, identity, threads);
  const inWarp = warpScan(value, operator, identity);
  const { before, total } = scanWarps(inWarp.total, operator, identity, threads);
  return { before: operator(before, inWarp.before), total };
}

/** A scan of one value from each warp of the block. A warp's lanes all pass the same value, and get one result. */
export function scanWarps<T extends Combined>(value: T, operator: Operator<T>, identity: T, threads: number): Scanned<T> {
  staticAssert(threads % WARP === 0, "a block has whole warps");
  const warpTotals = sharedValues(value, threads / WARP);
  if (laneId() === 0) warpTotals.set(warpId(), value);
  syncthreads();
  const own = laneId() < threads / WARP ? warpTotals.get(laneId()) : identity;
  const { before, total } = warpScan(own, operator, identity);
  syncthreads();
  return { before: mapParts(before, (part) => shfl(part, warpId())), total };
}

// The portable forms go through shared memory alone.

function treeReduce<T extends Combined>(value: T, operator: Operator<T>, threads: number): T {
  const values = sharedValues(value, threads);
  const own = threadIdxX();
  values.set(own, value);
  syncthreads();
  for (const half of doublings(threads).reverse()) {
    if (own < half && own + half < threads) {
      value = operator(value, values.get(own + half));
      values.set(own, value);
    }
    syncthreads();
  }
  const total = values.get(0);
  syncthreads();
  return total;
}

function treeScan<T extends Combined>(value: T, operator: Operator<T>, identity: T, threads: number): Scanned<T> {
  const values = sharedValues(value, threads);
  const own = threadIdxX();
  values.set(own, value);
  syncthreads();
  for (const distance of doublings(threads)) {
    if (own >= distance) value = operator(values.get(own - distance), value);
    syncthreads();
    values.set(own, value);
    syncthreads();
  }
  const scanned = { before: own === 0 ? identity : values.get(own - 1), total: values.get(threads - 1) };
  syncthreads();
  return scanned;
}
