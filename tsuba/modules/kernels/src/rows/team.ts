// A team of threads holds one row in its registers, so the row is read once.
//
// The launch sizes the team. A block is `[lanes, rows]`, where `lanes` is a power of two or whole warps. Several blocks
// may share a long row, and are then its parts. In a cluster they tell each other what they have found through shared
// memory. Otherwise the kernel is launched twice: the first launch only writes notes, and the second reads them.

import {
  addr, bitcast, blockDimX, blockDimY, blockDimZ, blockIdxX, insist, isAligned, type KernelSpec, loadVec,
  reinterpret, sharedArray, shflXor, sizeOf, syncthreads, threadIdxX, threadIdxY, unroll,
} from "@tsuba/gpu/lang.js";
import { clusterRank, clusterStore, clusterSync, clusterSyncRelaxed, prefetch } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32, f64, u32, view } from "@tsuba/gpu/types.js";
import { plus, WARP, warpReduce } from "../collectives.js";
import { vectorWidth } from "../runs.js";

/** What is fixed when a kernel is compiled. */
export interface Form {
  /** How many vectors of 16 bytes a thread can hold of each input. */
  readonly vectors: number;
  /** A lean kernel takes only rows of whole, aligned vectors. Its code is far shorter. */
  readonly isLean?: boolean;
  /** The blocks of a cluster. */
  readonly cluster?: number;
  /** Whether rows have parts that meet through notes. */
  readonly hasNotes?: boolean;
}

/** How the parts of rows meet, in a form that has notes. */
export interface Meeting {
  /** `[rows, parts, NOTED]`. */
  readonly notes: view<f64, 3>;
  readonly isFirstLaunch: bool;
}

/** The most values that a part tells the others. */
export const NOTED = 2;
/** The floats that a thread has room for. */
const MOST_KEPT = 32;

export const specOf = (name: string, { cluster }: Form) => ({ name, maxWarps: 32, cluster }) as KernelSpec;

/** A vector of a row, or one element. */
interface Piece {
  readonly isThere: bool;
  readonly width: number;
  /** Its first column. That of a vector counts from the row's first vector. */
  readonly at: u32;
}

/** A thread's share of a row. It gives the values of a piece that is there, by the piece's number. */
export type Share = (piece: number) => f32[];

export function insistOnTeams(): void {
  insist(blockDimZ() === 1 && (blockDimX() <= WARP || blockDimX() % WARP === 0), "a block is `[lanes, rows]`");
}

/** Combines the values of the threads that have the same row and block, and gives each of them the results. */
export function inBlock<S extends number>(given: S[], operator: (a: S, b: S) => S, identity: number): S[] {
  const values = [...given];
  const exchange = (distance: u32) =>
    values.forEach((value, i) => (values[i] = operator(value, shflXor(value, distance))));
  let lanes = blockDimX();
  if (lanes >= WARP) {
    for (const distance of [16, 8, 4, 2, 1]) exchange(distance);
    // As many lanes as have one warp's result each.
    lanes = (2 ** 31) >>> (Math.clz32(2 * Math.floor(blockDimX() / WARP) - 1) % 32);
  }
  if (blockDimX() > WARP) {
    const [ofWarps, warps] = [sharedArray<S>(WARP * values.length, { align: 16 }), Math.floor(blockDimX() / WARP)];
    const placeOf = (warp: u32) => ((threadIdxY() * warps + warp) % WARP) * values.length;
    const [own, other] = [Math.floor(threadIdxX() / WARP), threadIdxX() & (lanes - 1)];
    if (threadIdxX() % WARP === 0) values.forEach((value, i) => (ofWarps[placeOf(own) + i] = value));
    syncthreads();
    values.forEach((_, i) => (values[i] = other < warps ? ofWarps[placeOf(other) + i] : (identity as S)));
  }
  for (let distance = lanes >>> 1; distance > 0; distance >>>= 1) exchange(distance);
  return values;
}

/** How many elements come before the first that lies at a multiple of 16 bytes. */
export function elementsBeforeVector<T>(row: const_view<T, 1>): u32 {
  let count: u32 = 0;
  for (const bytes of [2, 4, 8]) {
    if (bytes >= sizeOf<T>() && !isAligned(row.slice(count), 2 * bytes)) count += bytes / sizeOf<T>();
  }
  return count;
}

/**
 * This thread's place in the work on one row of `out`. Its vectors are aligned in `out`. The few elements before and
 * after those go to the team's first threads, so such a team needs as many threads as a vector has elements.
 */
export function joinTeam<T extends number>(out: view<T, 2>, form: Form, meeting?: Meeting, chosenGroup?: u32) {
  const [{ isLean = false, cluster = 1, hasNotes = false }, notes] = [form, meeting?.notes!];
  const [width, perWord] = [vectorWidth<T>(), 4 / sizeOf<T>()];
  const [parts, isSplit] = [hasNotes ? notes.shape[1] : cluster, hasNotes || cluster > 1];
  insistOnTeams();
  insist(!isSplit || blockDimY() === 1, "a block has one row if that is split");
  const isNoting = hasNotes && meeting!.isFirstLaunch;
  // A group is the rows of one block.
  const group = chosenGroup ?? (isSplit ? Math.floor(blockIdxX() / parts) : blockIdxX());
  const part = cluster > 1 ? clusterRank() : hasNotes ? blockIdxX() % parts : 0;
  const [member, members] = [part * blockDimX() + threadIdxX(), parts * blockDimX()];

  // A thread past the last row has no pieces, but still meets the others of its warp and block.
  const wanted = group * blockDimY() + threadIdxY();
  const [index, columns] = [Math.min(wanted, out.shape[0] - 1), wanted < out.shape[0] ? out.shape[1] : 0];
  function rowOf(source: any): any {
    const rows = isLean ? source.withAlignedRows(width) : source.withUnitStride();
    return source.shape.length === 1 ? rows : rows.row(index);
  }
  const target: view<T, 1> = rowOf(out);
  const head = isLean ? 0 : Math.min(elementsBeforeVector(target), columns);
  const tail = Math.max(columns - ((columns - head) % width), 0);
  const vectors = unroll(form.vectors).map((vector): Piece => {
    const at = (vector * members + member) * width;
    return { isThere: head + at + width <= columns, width, at };
  });
  const singles: Piece[] = [
    { isThere: member < head, width: 1, at: member },
    { isThere: tail + member < columns, width: 1, at: tail + member },
  ];
  const pieces = isLean ? vectors : [...vectors, ...singles];

  /** The last test changes nothing. It proves the access, which the range analysis otherwise finds too hard. */
  const isIn = (piece: Piece, run: const_view<T, 1>): bool =>
    piece.isThere && (isLean || piece.at + piece.width <= run.shape[0]);

  /** Halves stay in pairs until they are used, because splitting a pair waits for its load. */
  function fetch(row: const_view<T, 1>, chosen: Piece[]): u32[] {
    const body = row.slice(head);
    const words = chosen.map((piece) => unroll(ceilDiv(piece.width, perWord)).map((): u32 => 0));
    const wordOf = (values: T[]) => bitcast<u32>(perWord === 1 ? values[0] : [values[0], values[1] ?? (0 as T)]);
    const wordAt = (at: u32) => wordOf(unroll(perWord).map((i) => body.get(at + i)));
    const fill = (itsWidth: number, read: (at: u32) => u32[]) =>
      chosen.forEach((piece, i) => {
        if (piece.width === itsWidth && isIn(piece, itsWidth > 1 ? body : row))
          read(piece.at).forEach((word, j) => (words[i][j] = word));
      });
    if (isLean || isAligned(body, 16)) fill(width, (at) => loadVec(reinterpret<u32>(body.addr(at, width)), 0, 4));
    else fill(width, (at) => unroll(0, width, perWord).map((i) => wordAt(at + i)));
    fill(1, (at) => [wordOf([row.get(at)])]);
    return words.flat();
  }

  function shareOf(words: u32[], chosen = pieces): Share {
    const startOf = (i: number) => chosen.slice(0, i).reduce((sum, piece) => sum + ceilDiv(piece.width, perWord), 0);
    return (i) =>
      words
        .slice(startOf(i), startOf(i + 1))
        .flatMap((word) => (perWord === 1 ? [bitcast<T>(word)] : bitcast<[T, T]>(word)))
        .slice(0, chosen[i].width)
        .map((value) => value as f32);
  }

  const load = (row: const_view<T, 1>, chosen: Piece[]): Share => shareOf(fetch(row, chosen), chosen);
  /** Tells the row's other parts some values, on which this part's threads agree. With notes, a kernel does so once. */
  function tell(values: number[]) {
    const ofParts = cluster > 1 ? sharedArray<f64>(cluster * NOTED, { align: 16 }) : undefined;
    if (ofParts) {
      if (threadIdxX() < cluster)
        values.forEach((value, i) => clusterStore(addr(ofParts, part * NOTED + i), threadIdxX(), value as f64));
      clusterSync();
    } else if (isNoting && threadIdxX() === 0 && wanted < out.shape[0]) {
      values.forEach((value, i) => notes.set(index, part, i, value));
    }

    /** Combines `count` terms of what each part has told. */
    return function overParts<S extends number>(
      count: number,
      term: (told: (which: number) => f64, i: number) => S,
      operator: (a: S, b: S) => S,
      identity: number,
    ): S[] {
      if (ofParts) {
        const told = (which: number) => ofParts[(threadIdxX() % cluster) * NOTED + which];
        return unroll(count).map((i) => warpReduce(term(told, i), operator, cluster));
      }
      const own = unroll(count).map(() => identity as S);
      for (let other = threadIdxX(); other < notes.shape[1] && !isNoting; other += blockDimX())
        own.forEach((sofar, i) => (own[i] = operator(sofar, term((which) => notes.get(index, other, which), i))));
      return inBlock<S>(own, operator, identity);
    };
  }

  return {
    index,
    isSplit,
    hasNotes,
    /** How many elements this thread has. */
    count: pieces.reduce((sum: number, piece) => sum + (piece.isThere ? piece.width : 0), 0),
    inBlock,
    tell,

    /** Starts to load this thread's share of a matrix's row. */
    load: (source: const_view<T, 2>): Share => load(rowOf(source), pieces),

    /** The two steps of `load`, for a share that is loaded in an earlier round of a loop. */
    fetch: (source: const_view<T, 2>): u32[] => fetch(rowOf(source), pieces),
    shareOf,

    /** Asks for this thread's vectors of a matrix's row to be brought to L2. */
    prefetch(source: const_view<T, 2>): void {
      const row = rowOf(source);
      for (const piece of vectors) if (isIn(piece, row)) prefetch(row.addr(piece.at));
    },

    /** `load` for a vector that all rows use. Only its `first` pieces take registers before they are used. */
    loadVector(vector: const_view<T, 1>, first: number): Share {
      const [row, early] = [rowOf(vector), load(rowOf(vector), pieces.slice(0, first))];
      if (group === 0) for (const piece of vectors.slice(first)) if (isIn(piece, row)) prefetch(row.addr(piece.at));
      return (i) => (i < first ? early(i) : load(row, [pieces[i]])(0));
    },

    /** Call it once the loads have started. No block may reach another's shared memory before that block runs. */
    awaitParts(): void {
      if (cluster > 1) clusterSyncRelaxed();
    },

    /** Works out a share and keeps it, if the registers allow that. */
    keep(share: Share): Share {
      if (form.vectors * width > MOST_KEPT) return share;
      const kept = pieces.map((piece, i) => (piece.isThere ? share(i) : unroll(piece.width).map((): f32 => 0)));
      return (i) => kept[i];
    },

    /** Combines the numbers that `of` gives for each of this thread's pieces. With none, that is `identity`. */
    fold<S extends number>(of: (piece: number) => S[], operator: (a: S, b: S) => S, identity: S[]): S[] {
      const results = [...identity];
      pieces.forEach((piece, at) => {
        if (piece.isThere) of(at).forEach((value, i) => (results[i] = at === 0 ? value : operator(results[i], value)));
      });
      return results;
    },

    /** The sums over the whole row. */
    total<S extends number>(own: S[]): S[] {
      const sums = inBlock<S>(own, plus, 0);
      if (!isSplit) return sums;
      return tell(sums)<S>(own.length, (told, i) => told(i) as S, plus, 0);
    },

    store(share: Share): void {
      if (isNoting) return;
      const body = target.slice(head);
      pieces.forEach((piece, i) => {
        if (piece.width === 1 && isIn(piece, target)) target.set(piece.at, share(i)[0]);
        if (piece.width > 1 && isIn(piece, body) && (isLean || isAligned(body, 16))) body.storeVec(piece.at, share(i));
      });
    },
  };
}

export type Team = Pick<ReturnType<typeof joinTeam>, "count" | "fold" | "hasNotes" | "total">;
