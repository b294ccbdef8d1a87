// Shares out a block's warps and shared memory, from the notes that the first pass took.

import { staticAssert, targetHas, targetSharedBytes } from "@tsuba/gpu/lang.js";
import { elementOf } from "./elements.js";
import { powerOfTwoFrom, threadsFor, WARP } from "./layout.js";
import { type AnyView, asMatrix } from "./region.js";
import { keep, kept, notesOf } from "./tracing.js";

/** The keys of a spec that change how a kernel runs, and never what it computes. */
export interface Tuning {
  /** The threads that hold the tiles, in whole warps. */
  readonly threads?: number | undefined;
  /** How many steps of a stream are in shared memory, or on their way there. */
  readonly stages?: number | undefined;
  /** On Hopper: how many blocks, one above the other, share the copies that are the same for all of them. */
  readonly cluster?: number | undefined;
  /** How many blocks should fit on a multiprocessor, as in a kernel's spec. */
  readonly minBlocks?: number | undefined;
  /** Leaves out the instructions of later generations, to measure one card's form on another. */
  readonly maxSm?: number | undefined;
  /** On Hopper: how many registers each thread of two warpgroups gets. The producer has the rest. */
  readonly registers?: 232 | 240 | undefined;
  /** If false, `stream` and `fetch` take any strides and corners, and are slower. */
  readonly aligned?: boolean | undefined;
}

/** In place of a stream's number: the team writes the tile, by `share` in a step. */
export const SHARED = -2;

/** A tile that is copied to shared memory. */
export interface Feed {
  readonly tensor: string;
  readonly type: string;
  readonly shape: readonly [number, number];
  /** The number of its stream, or -1 for a `fetch`, or `SHARED`. */
  readonly stream: number;
  readonly suitsEngine: boolean;
  /** Whether blocks above each other copy the same. */
  readonly isCommon: () => boolean;
}

export interface Use {
  readonly feed: number;
  readonly operation: number;
  /** It happens exactly once for each copy. */
  readonly isCertain: boolean;
  /** It is a product that the team does not wait for at once. */
  readonly mayRunOn: boolean;
}

export interface Product {
  readonly shape: readonly [number, number];
  readonly usesCores: boolean;
  readonly suitsWgmma: boolean;
  readonly hasLeftInRegisters: boolean;
}

/** A load or a store of registers. */
export interface Access {
  /** Only a parameter is kept. */
  readonly view: AnyView | undefined;
  readonly tensor: string;
  readonly type: string;
  readonly shape: readonly [number, number];
  readonly writes: boolean;
  /** It is no scatter or strip, so the copy engine could do it. */
  readonly isPlainStore: boolean;
  /** It is an atomic sum. */
  readonly adds: boolean;
  readonly repeats: boolean;
  /** It happens exactly once for each of the block's tiles. */
  readonly isCertain: boolean;
  readonly isParameter: boolean;
  /** How many streams have certainly run before it. */
  readonly streamsBefore: number;
}

/** The feeds that share barriers, because the same operations use them first and last. */
export interface RingPlan {
  readonly feeds: readonly number[];
  readonly stream: number;
  readonly stages: number;
  /** The operations that wait for a stage and that free it, or -1 for the start and the end of the step. */
  readonly first: number;
  readonly last: number;
  /** No operation after this one uses a stage. */
  readonly latest: number;
  /** The last one may still run when the team goes on. */
  readonly mayRunOn: boolean;
  readonly blocks: number;
  /** Each step waits for its products anyway. */
  readonly settles: boolean;
}

export interface Plan {
  readonly threads: number;
  /** How the warps divide a product's sums. Without products, tiles lie in runs that have `widest` elements. */
  readonly warps: { readonly down: number; readonly across: number } | undefined;
  readonly widest: number;
  readonly maxSm: number;
  readonly copiesAsync: boolean;
  readonly stages: number;
  readonly feeds: readonly Feed[];
  /** All the rest is for Hopper. */
  readonly hasProducer: boolean;
  readonly rings: readonly RingPlan[];
  readonly cluster: number;
  /** For each thread of the team, and of the producer's warpgroup. */
  readonly registers: readonly [number, number];
  readonly takesTurns: boolean;
  /** The accesses that go through the copy engine, and whether the one there is waits for the next tile's products. */
  readonly sent: readonly number[];
  readonly defersStore: boolean;
}

const [GROUP_ROWS, WARP_ROWS, MOST_GROUPS] = [64, 16, 4];
/** The sums that a thread can keep beside its operands. */
const SUMS_PER_THREAD = 128;
/** For barriers, and for reductions across warps. */
const SPARE_BYTES = 1024;
const MOST_STAGES = 12;

const total = (numbers: readonly number[]): number => numbers.reduce((sum, number) => sum + number, 0);
export const bytesOf = ({ type, shape }: { type: string; shape: readonly number[] }): number =>
  shape[0] * shape[1] * elementOf(type).bytes;
/** Each stage starts at a multiple of 128 bytes. */
export const stageBytesOf = (feed: { type: string; shape: readonly number[] }): number =>
  Math.ceil(bytesOf(feed) / 128) * 128;

/** Counts shared memory that the kernel cannot do without, so that too much is an error where it is asked for. */
export function claimShared(bytes: number): void {
  const [claimed, limit] = [(kept("claimed") ?? 0) + bytes, targetSharedBytes()];
  staticAssert(
    claimed <= limit - SPARE_BYTES,
    `the tiles in shared memory take ${Math.ceil(claimed / 1024)} KiB up to here, ` +
      `and this target has ${(limit - SPARE_BYTES) / 1024}`,
    "make the tiles or the spec's `stages` smaller, for all targets or by `targetSm()`",
  );
  keep("claimed", claimed);
}

/** Keeps the stages from taking what an operation may need beside a product's sums. It is only an estimate. */
export function reserveShared(bytes: number): void {
  if (kept("pass").role === "plan") keep("reserved", (kept("reserved") ?? 0) + bytes);
}

/** The squarest split loads the fewest fragments. But a row that is summed, or multiplied again, stays in one warp. */
function splitWarps(products: readonly Product[], threads: number | undefined) {
  const [rows, columns] = [0, 1].map((axis) => Math.min(...products.map(({ shape }) => shape[axis])));
  const sums = total(products.map(({ shape }) => shape[0] * shape[1]));
  const wanted = Math.min(powerOfTwoFrom(Math.max(sums / (WARP * SUMS_PER_THREAD), 4)), targetHas(75) ? 16 : 8);
  const keepsRows = products.some(({ hasLeftInRegisters }) => hasLeftInRegisters) || kept("sums rows") === true;
  const strips = Math.ceil(rows / WARP_ROWS);
  const warps = threads === undefined ? (keepsRows ? Math.min(wanted, strips) : wanted) : threads / WARP;
  const cost = (across: number) =>
    Math.ceil((strips * across) / warps) * WARP_ROWS + Math.ceil(columns / (8 * across)) * 8;
  const choices = keepsRows ? [1] : [1, 2, 4, 8].filter((across) => warps % across === 0);
  const across = choices.reduce((best, choice) => (cost(choice) < cost(best) ? choice : best));
  return { down: warps / across, across };
}

/** Whether the blocks of a cluster can each copy an equal part of the tile: whole panels, or whole groups of rows. */
export function splitAxisOf({ type, shape }: Feed, blocks: number): number {
  if (shape[0] % 8 === 0 && (shape[1] * elementOf(type).bytes) % (128 * blocks) === 0) return 1;
  return shape[0] % (8 * blocks) === 0 ? 0 : -1;
}

/** A tile this small is not worth barriers of its own. */
const SMALL_BYTES = 1024;

function planRings(
  feeds: readonly Feed[],
  groups: number,
  stages: number,
  ofFetch: number,
  cluster: number,
): RingPlan[] {
  const [uses, settling]: [Use[], number[]] = [notesOf("uses"), notesOf("streams that settle")];
  const operationOf = (use: Use | undefined) => (use?.isCertain ? use.operation : -1);
  const single = feeds.map((feed, number): RingPlan => {
    const own = uses.filter((use) => use.feed === number);
    const last = operationOf(own.at(-1));
    return {
      feeds: [number],
      stream: feed.stream,
      stages: feed.stream >= 0 ? stages : last < 0 ? ofFetch : 1,
      first: operationOf(own[0]),
      last,
      latest: own.at(-1)?.operation ?? -1,
      mayRunOn: last >= 0 && own.at(-1)!.mayRunOn,
      blocks: isMulticast(feed, cluster) ? cluster : 1,
      settles: feed.stream === SHARED || settling.includes(feed.stream),
    };
  });
  const outlasts = (host: RingPlan, { stream, first, last }: RingPlan) =>
    stream >= 0 && host.stream === stream && host.first < first && last >= 0 && host.last > last;
  const hosts = single.map((ring, i) =>
    (bytesOf(feeds[i]) <= SMALL_BYTES ? single.find((host) => outlasts(host, ring)) : undefined) ?? ring);
  const keys = hosts.map(({ stream, first, last }, i) => (stream < 0 ? `${i}` : `${stream} ${first} ${last}`));
  return hosts.flatMap((ring, number) => {
    if (keys.indexOf(keys[number]) < number) return [];
    // A barrier of the whole team would put two warpgroups in step, which should take turns.
    if (ring.stream === SHARED && (groups !== 2 || ring.first < 0 || ring.last < 0)) return [];
    const alike = single.filter((_, other) => keys[other] === keys[number]);
    return [{ ...ring, feeds: alike.flatMap((one) => one.feeds), blocks: Math.max(...alike.map((one) => one.blocks)) }];
  });
}

export const isMulticast = (feed: Feed, cluster: number): boolean =>
  cluster > 1 && feed.stream >= 0 && splitAxisOf(feed, cluster) >= 0 && feed.isCommon();

/** A warp sends its 16 rows in pieces that are as wide as a swizzle, from two tiles in turn. */
export const pieceBytesOf = ({ type, shape }: Access): number =>
  [128, 64, 32].find((bytes) => (shape[1] * elementOf(type).bytes) % bytes === 0) ?? 0;

/** The warpgroups that work beside a producer, or 0 if the kernel cannot have one. */
function groupsBesideProducer({ maxSm = Infinity, aligned = true, threads }: Tuning): number {
  const [feeds, products]: [Feed[], Product[]] = [notesOf("feeds"), notesOf("products")];
  const groups = Math.max(0, ...products.map(({ shape, suitsWgmma }) => (suitsWgmma ? shape[0] / GROUP_ROWS : 0)));
  const hasEngine = targetHas("90a") && maxSm >= 90 && aligned && feeds.every(({ suitsEngine }) => suitsEngine);
  const fits = groups <= MOST_GROUPS && (threads ?? 128 * groups) === 128 * groups;
  // The producer holds no tiles, so it could not follow a branch on a number that comes from one.
  return hasEngine && fits && !kept("needs numbers") ? groups : 0;
}

/** The stores that the copy engine may make. It writes late, so nothing else in the kernel may reach their tensors. */
function sendableStores(groups: number): number[] {
  const accesses: Access[] = notesOf("accesses");
  return accesses.flatMap((access, number) => {
    const isAlone = accesses.filter(({ tensor }) => tensor === access.tensor).length === 1;
    const isLast = isAlone && (access.adds || !access.repeats) && number >= (kept("accesses before threads") ?? 0);
    const fits = access.shape[0] === groups * GROUP_ROWS && access.shape[1] % 8 === 0 && pieceBytesOf(access) > 0;
    const hasType = !["i16", "u16", "bool"].includes(access.type);
    return access.isPlainStore && access.isParameter && isLast && fits && hasType ? [number] : [];
  });
}

/** Gives the stages what is left of shared memory, after the copy engine's stores if two stages fit beside those. */
function shareMemory(groups: number, copiesAsync: boolean, wanted: number | undefined) {
  const [feeds, accesses]: [Feed[], Access[]] = [notesOf("feeds"), notesOf("accesses")];
  const stepBytes = total(feeds.filter(({ stream }) => stream >= 0).map(stageBytesOf));
  const taken = (kept("claimed") ?? 0) + (kept("reserved") ?? 0);
  const free = targetSharedBytes() - SPARE_BYTES - taken + stepBytes * (wanted ?? 1);
  const sendable = sendableStores(groups);
  // Several stores go through the same tiles, which then have the widest rows.
  const pieceBytes = sendable.length > 1 ? 128 : total(sendable.map((number) => pieceBytesOf(accesses[number])));
  const outboxBytes = 2 * groups * GROUP_ROWS * pieceBytes;
  const sends = outboxBytes + stepBytes * (wanted ?? 2) <= free;
  const fitting = Math.floor((free - (sends ? outboxBytes : 0)) / Math.max(stepBytes, 1));
  // Without a producer, a second block on the multiprocessor hides more than further stages would.
  const useful = groups > 0 ? MOST_STAGES : stepBytes <= 16384 ? 4 : stepBytes <= 24576 ? 3 : 2;
  const stages = copiesAsync ? (wanted ?? Math.max(Math.min(fitting, useful), 1)) : 1;
  // What the spec's stages leave lets the next tile's `fetch` start while this one's is in use.
  const fetchBytes = total(feeds.filter(({ stream }) => stream === -1).map(stageBytesOf));
  const hasRoom = wanted !== undefined && (sends ? outboxBytes : 0) + stepBytes * wanted + fetchBytes <= free;
  return { sent: sends ? sendable : [], stages, ofFetch: hasRoom ? 2 : 1 };
}

function checkTuning({ threads = WARP, stages = 1, cluster = 1, registers = 232 }: Tuning): void {
  staticAssert(registers === 232 || registers === 240, "`registers` is 232 or 240");
  staticAssert(threads % WARP === 0 && threads >= WARP && threads <= 1024, "`threads` is a multiple of 32, up to 1024");
  staticAssert(Number.isInteger(stages) && stages >= 1, "`stages` is a whole number from 1 up");
  staticAssert(Number.isInteger(cluster) && cluster >= 1 && cluster <= 8, "`cluster` is a whole number from 1 to 8");
}

export function makePlan(tile: readonly number[], tuning: Tuning): Plan {
  checkTuning(tuning);
  const feeds: Feed[] = notesOf("feeds");
  const products: Product[] = notesOf("products");
  const accesses: Access[] = notesOf("accesses");
  const { maxSm = Infinity, aligned = true } = tuning;

  const groups = groupsBesideProducer(tuning);
  const hasProducer = groups > 0;
  const warps = hasProducer
    ? { down: 4 * groups, across: 1 }
    : products.length > 0 ? splitWarps(products, tuning.threads) : undefined;
  const threads = warps ? warps.down * warps.across * WARP : (tuning.threads ?? threadsFor(asMatrix(tile)));
  const copiesAsync = targetHas(80) && maxSm >= 80 && aligned;
  const { sent, stages, ofFetch } = shareMemory(groups, copiesAsync, tuning.stages);

  // A group that kept its turn through a whole step would wait for stages that the other cannot free.
  const streams = feeds.map(({ stream }) => stream).filter((stream) => stream >= 0);
  const takesTurns =
    groups === 2 && stages > 1 && streams.length > 0 &&
    streams.every((stream) => notesOf("streams that settle").includes(stream));
  const wantedCluster = hasProducer ? (tuning.cluster ?? (groups > 1 && !takesTurns ? 2 : 1)) : 1;
  const cluster = feeds.some((feed) => isMulticast(feed, wantedCluster)) ? wantedCluster : 1;

  // Results that wait for the next tile's products need registers beside its sums.
  const store = sent.length === 1 ? accesses[sent[0]] : undefined;
  const sums = total(products.map(({ shape }) => shape[1] / 2));
  const defersStore =
    store !== undefined && !takesTurns && store.streamsBefore > 0 && elementOf(store.type).bytes === 2 &&
    sums + store.shape[1] / 4 <= registersOf(groups) - 40;

  return {
    threads,
    warps,
    widest: 16 / Math.min(4, ...accesses.map(({ type }) => elementOf(type).bytes)),
    maxSm,
    copiesAsync,
    stages,
    feeds,
    hasProducer,
    rings: hasProducer ? planRings(feeds, groups, stages, ofFetch, cluster) : [],
    cluster,
    registers:
      groups === 2 && tuning.registers === 240 ? [240, 24] : [registersOf(groups), producerRegistersOf(groups)],
    takesTurns,
    sent,
    defersStore,
  };
}

/** What each thread of the team gets, when the producer's warpgroup has given up all that it can. */
export const registersOf = (groups: number): number => [248, 232, 160, 112][Math.max(groups, 1) - 1];
export const producerRegistersOf = (groups: number): number => [40, 40, 32, 24][Math.max(groups, 1) - 1];
