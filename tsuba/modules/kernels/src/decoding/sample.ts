// Draws a token from each row of logits, with a temperature, top-k and top-p.
//
// Nothing is sorted. Top-k and top-p each come down to the least logit that stays, which histograms find a byte at a
// time. Those and the draw add integers, whose sums are the same in any order.

import {
  addr, atomicAdd, bitcast, blockIdxX, fast, kernel, type KernelSpec, laneId, loadVec, mulHi, routine,
  sharedArray, storeVec, syncthreads, targetHas, threadIdxX, typeName, uniform, unroll,
} from "@tsuba/gpu/lang.js";
import { clusterRank, clusterStore, clusterSync, clusterSyncRelaxed } from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f16, f32, f64, i32, i64, u32, u64, view } from "@tsuba/gpu/types.js";
import { blockScan, greater, type Operator, plus, WARP, warpReduce, warpScan } from "../collectives.js";
import { orderOf, SIGN } from "../ordering.js";
import { philox } from "../random.js";
import { byType } from "../staging.js";

/** The logits that a thread keeps in registers. It reads any others again for each pass. */
const HELD = 16;
const BINS = 256;
const [SHORT_THREADS, LONG_THREADS, CLUSTER] = [256, 1024, 8];

/** The reverse of `orderOf`. The key 0, which pads a row, gives NaN. */
const valueOf = (key: u32): f32 => bitcast<f32>(key >= SIGN ? key ^ SIGN : ~key);

const sumOf = (terms: u32[]): u32 => terms.reduce((a, b) => (a + b) as u32);

/** One element for each row. */
interface Settings {
  readonly temperatures: const_view<f32, 1>;
  readonly ks: const_view<i32, 1>;
  readonly ps: const_view<f32, 1>;
  readonly seeds: const_view<i64, 1>;
  readonly counters: const_view<i32, 1>;
}

/** The `parts` blocks of `threads` that share a row. All of them make each call. */
function joinBlocks(threads: number, parts: number) {
  const [part, own] = [parts > 1 ? clusterRank() : 0, threadIdxX()];
  const meet = () => (parts > 1 ? clusterSync() : syncthreads());
  const tell = (place: any, block: u32, value: number) =>
    parts > 1 ? clusterStore(place, block, value) : (place[0] = value);

  /** Gives every thread each block's value, on which the block's threads agree. */
  function gather(value: u64): u64[] {
    if (parts === 1) return [value];
    const ofParts = sharedArray<u64>(parts);
    if (own < parts) tell(addr(ofParts, part), own, value);
    meet();
    return unroll(parts).map((other) => ofParts[other]);
  }

  // Each bin has several counters, so that few lanes of a warp meet in one. A thread empties 8 of them.
  const [copies, lanesOfBin] = [(8 * threads) / BINS, threads / BINS];
  const counters = sharedArray<u32>(BINS * copies, { align: 16 });
  // Two sets take turns, as a block may tell the next round's sums while another still reads these.
  const told = sharedArray<u32>(2 * parts * BINS, { align: 16 });
  const found = sharedArray<u32>(2);
  const ownEight = (array: typeof told, start: u32) => [0, 4].flatMap((i) => loadVec(array, start + own * 8 + i, 4));
  const empty = () => [0, 4].forEach((i) => storeVec(counters, own * 8 + i, [0, 0, 0, 0]));

  return {
    member: part * threads + own,
    members: parts * threads,

    /** Call it once the loads have started. No block may reach another's shared memory before that block runs. */
    start(): void {
      empty();
      if (parts > 1) clusterSyncRelaxed();
    },

    reduce(value: u64, operator: Operator<u64>): u64 {
      const ofWarps = sharedArray<u64>(threads / WARP);
      const ofWarp = warpReduce(value, operator);
      if (laneId() === 0) ofWarps[Math.floor(own / WARP)] = ofWarp;
      syncthreads();
      return uniform(gather(warpReduce(ofWarps[own % ofWarps.length], operator, threads / WARP)).reduce(operator));
    },

    scan(value: u64): { before: u64; total: u64 } {
      const inBlock = blockScan<u64>(value, plus, 0, threads);
      const totals = gather(inBlock.total);
      const before = totals.reduce((sum: u64, total, other) => sum + (other < part ? total : 0), inBlock.before);
      return { before, total: totals.reduce(plus) };
    },

    /**
     * The greatest key such that it and those above it measure up to the goal. `goalOf` gets the measure of all, and
     * gives from 1 up to that. Only the first `bytes` of keys differ. `forKeysFrom` may skip those below its floor.
     */
    threshold(
      bytes: number,
      forKeysFrom: (floor: u32, visit: (key: u32) => void) => void,
      measure: (key: u32) => u32,
      goalOf: (all: u32) => u32,
    ): u32 {
      let [prefix, lacking]: [u32, u32] = [0, 0];
      for (const round of unroll(bytes)) {
        const [shift, set] = [24 - 8 * round, (round % 2) * parts * BINS];
        forKeysFrom(prefix, (key) => {
          if (round > 0 && (key ^ prefix) >>> (shift + 8) !== 0) return;
          atomicAdd(addr(counters, ((key >>> shift) % BINS) * copies + (own % copies)), measure(key));
        });
        syncthreads();
        const bin = Math.floor(own / lanesOfBin);
        const ofBin = warpReduce<u32>(sumOf(ownEight(counters, 0)), plus, lanesOfBin);
        empty();
        for (let block = own % lanesOfBin; block < parts; block += lanesOfBin)
          tell(addr(told, set + part * BINS + (BINS - 1 - bin)), block, ofBin);
        meet();

        // A lane of the first warp has 8 bins, from the highest down.
        if (own < WARP) {
          const ofParts = unroll(parts).map((other) => ownEight(told, set + other * BINS));
          const sums = unroll(8).map((i) => sumOf(ofParts.map((ofPart) => ofPart[i])));
          const { before, total } = warpScan<u32>(sumOf(sums), plus, 0);
          const goal = round === 0 ? goalOf(total) : lacking;
          let above: u32 = before;
          sums.forEach((sum, i) => {
            if (above < goal && goal <= above + sum) [found[0], found[1]] = [BINS - 1 - (own * 8 + i), goal - above];
            above += sum;
          });
        }
        syncthreads();
        [prefix, lacking] = [prefix | (found[0] << shift), found[1]];
      }
      return prefix;
    },
  };
}

function makeSample<T extends number>(name: string, threads: number, parts: number) {
  return kernel(
    {
      ...({ name, early: true, block: threads, cluster: parts > 1 ? parts : undefined } as KernelSpec),
      grid: (logits) => logits.shape[0] * parts,
      expects: (logits, settings, tokens) =>
        [...Object.values(settings), tokens].every((vector) => vector.shape[0] === logits.shape[0]) &&
        logits.shape[1] < 2 ** 31,
    },
    (logits: const_view<T, 2>, settings: Settings, tokens: view<i32, 1>) => {
      const index = Math.floor(blockIdxX() / parts);
      const [row, team] = [logits.row(index), joinBlocks(threads, parts)];
      const [classes, { member, members }] = [row.shape[0], team];
      const loadBatch = (first: u32, count: number) =>
        unroll(count).map((i) => row.get(Math.min(first + i * members, classes - 1)));
      const keysOf = (first: u32, batch: T[]) =>
        batch.map((value, i): u32 => (first + i * members < classes ? orderOf(value as f32) : 0));
      const answer = (token: i32) => void (member === 0 && tokens.set(index, token));
      if (classes === 0) return answer(-1);

      const loaded = loadBatch(member, HELD);
      const [temperature, k, p] = [settings.temperatures.get(index), settings.ks.get(index), settings.ps.get(index)];
      const [seed, counter] = [settings.seeds.get(index), settings.counters.get(index)];
      team.start();
      const held = keysOf(member, loaded);
      function forEachKey(visit: (key: u32, token: u32) => void): void {
        held.forEach((key, i) => visit(key, member + i * members));
        for (let first = member + HELD * members; first < classes; first += 4 * members)
          keysOf(first, loadBatch(first, 4)).forEach((key, i) => visit(key, first + i * members));
      }

      // Of equal logits, the first is the best.
      let [ownKey, ownToken]: [u32, u32] = [0, 0];
      forEachKey((key, token) => {
        if (key > ownKey) [ownKey, ownToken] = [key, token];
      });
      /** Once few logits are left, most threads have none. */
      const forKeysFrom = (floor: u32, visit: (key: u32) => void) => void (ownKey >= floor && forEachKey(visit));
      const [notToken, bestKey] = bitcast<[u32, u32]>(team.reduce(bitcast<u64>([~ownToken as u32, ownKey]), greater));
      const peak = valueOf(bestKey);
      if (temperature === 0) return answer(peak > -Infinity ? (~notToken as i32) : -1);
      if (!(temperature > 0) || !Number.isFinite(peak) || Number.isNaN(p)) return answer(-1);

      let least: u32 = 0;
      const sharpness = Math.min(Math.LOG2E / temperature, 3e38);
      /** A token's weight, if the best one has `unit`. NaN converts to 0. */
      const weightOf = (key: u32, unit: f32) =>
        key < least ? 0 : ((fast.exp2((valueOf(key) - peak) * sharpness) * unit + 0.5) as u32);
      function ownWeight(): u64 {
        let sum: u64 = 0;
        forKeysFrom(least, (key) => (sum += weightOf(key, 2 ** 31)));
        return sum;
      }

      const bytes = { bf16: 2, f16: 3, f32: 4 }[typeName<T>() as "f32"];
      if (k > 0 && k < classes) least = team.threshold(bytes, forKeysFrom, () => 1, () => k as u32);
      if (p < 1) {
        // The weights now add up to about 2 ** 31, so a counter holds them.
        const unit = 2 ** 62 / (team.reduce(ownWeight(), plus) as f32);
        const goalOf = (all: u32) => Math.max(Math.ceil((all as f64) * p), 1) as u32;
        const forKeysLeft: typeof forKeysFrom = (floor, visit) => forKeysFrom(Math.max(floor, least), visit);
        least = Math.max(least, team.threshold(bytes, forKeysLeft, (key) => weightOf(key, unit), goalOf));
      }

      const weight = ownWeight();
      const { before, total } = team.scan(weight);
      const [low, high] = philox(seed as u64, counter as u32);
      const drawn = mulHi(bitcast<u64>([low, high]), total);
      if (drawn < before || drawn >= ((before + weight) as u64)) return;
      let [passed, chosen]: [u64, u32] = [before, 0];
      forEachKey((key, token) => {
        if (passed <= drawn) chosen = token;
        passed += weightOf(key, 2 ** 31);
      });
      tokens.set(index, chosen);
    },
  );
}

function sampleOf<T extends number>(name: string) {
  type Vector<Element> = const_view<Element, 1>;
  const short = makeSample<T>(`${name}_short`, SHORT_THREADS, 1);
  const long = makeSample<T>(`${name}_long`, LONG_THREADS, targetHas(90) ? CLUSTER : 1);
  return routine(
    {
      name,
      results: (logits) => ({ tokens: [logits.shape[0]] }),
      expects: (logits, temperatures, ks, ps, seeds, counters) =>
        [temperatures, ks, ps, seeds, counters].every((vector) => vector.shape[0] === logits.shape[0]),
    },
    (
      logits: const_view<T, 2>,
      temperatures: Vector<f32>,
      ks: Vector<i32>,
      ps: Vector<f32>,
      seeds: Vector<i64>,
      counters: Vector<i32>,
      tokens: view<i32, 1>,
    ) => {
      const settings = { temperatures, ks, ps, seeds, counters };
      if (logits.shape[1] <= 2 * HELD * SHORT_THREADS) short.launch({}, logits, settings, tokens);
      else long.launch({}, logits, settings, tokens);
    },
  );
}

export const sample = byType({
  f32: sampleOf<f32>("sample_f32"),
  f16: sampleOf<f16>("sample_f16"),
  bf16: sampleOf<bf16>("sample_bf16"),
});
