// Reductions of tiles and strips. What lies past a tensor's edge is left out.

import { gridDimX, staticAssert, targetHas, typeName, uniform } from "@tsuba/gpu/lang.js";
import type { u32 } from "@tsuba/gpu/types.js";
import { elementOf, isInteger, sumTypeOf } from "./elements.js";
import { SINGLE, slotsOf, times, withAxis } from "./layout.js";
import { reserveShared } from "./plan.js";
import { reduceOwn, reduceThreads } from "./reduce.js";
import { shown } from "./region.js";
import { rearranged } from "./relayout.js";
import { scanned } from "./scan.js";
import { hasEdge, insistSound, type Spans, WHOLE } from "./spans.js";
import { checkUnchanged, forEachLater, isStrip, type Strip, stripsOf } from "./strip.js";
import { roleIs } from "./team.js";
import { awaitValues, checkAxis, makeTile, type Tile } from "./tile.js";
import { keep } from "./tracing.js";
import { type Monoid, setTuple, type Tuple, tupleAt, type Tuples } from "./tuples.js";

/** 0 goes down the columns, and 1 along the rows. */
type AxisNumber = 0 | 1;

type Reducible<T = any, Rows extends number = any, Columns extends number = any> =
  Tile<T, Rows, Columns> | Strip<T, Rows, Columns>;

const firstOf = (source: Reducible): Tile<any> => (isStrip(source) ? (source as Strip).first : (source as Tile));

/** Narrow numbers are combined in 32 bits. */
const totalTypeOf = ({ type }: Tile<any>): string => (type === "bool" ? type : sumTypeOf(type));

const bytesOf = (types: readonly string[]): number => types.reduce((all, type) => all + elementOf(type).bytes, 0);

function converted(values: any[], type: string): any[] {
  const { array, convert } = elementOf(type);
  const results = array(values.length);
  times(values.length, (index) => (results[index] = convert(values[index])));
  return results;
}

function checkOperands(sources: readonly Reducible[], axis: number | undefined, identity: Tuple): void {
  const tiles = sources.map(firstOf);
  tiles.forEach((tile) => awaitValues(tile));
  checkAxis(axis);
  staticAssert(
    sources.every(
      (source, i) => isStrip(source) === isStrip(sources[0]) && shown(tiles[i].shape) === shown(tiles[0].shape),
    ),
    `tiles of ${tiles.map(({ shape }) => shown(shape)).join(" and ")} cannot be combined as tuples`,
    "give them one shape, and make all of them strips or none",
  );
  staticAssert(
    identity.length === tiles.length,
    `the identity has ${identity.length} members, and there are ${tiles.length} tiles`,
  );
}

/** The tiles' values, all in the layout of the first. */
const tuplesOf = (tiles: readonly Tile<any>[]): Tuples =>
  tiles.map((tile) => converted(rearranged(tile.values, tile.layout, tiles[0].layout), totalTypeOf(tile)));

function asTotal(value: any, type: string): any {
  staticAssert(
    !isInteger(type) || !typeName(value).startsWith("f"),
    `this tile is combined in ${type}, and the function gives a float`,
    "convert the tile first, as in `.to<f32>()`",
  );
  return elementOf(type).convert(value);
}

/** A monoid whose results have these types. */
const typed = (monoid: Monoid, types: readonly string[]): Monoid => ({
  ...monoid,
  combine: (a, b) => monoid.combine(a, b).map((value, i) => asTotal(value, types[i])),
  identity: monoid.identity.map((value, i) => elementOf(types[i]).convert(value)),
});

/** How many places along the axis the tensor has, if it has an edge. A single row that it lacks has none. */
function lengthOf({ shape, spans }: Tile<any>, axis: number): number | undefined {
  const [rows, length] = [0, axis].map((i) => (hasEdge(spans[i]) ? spans[i].end - spans[i].start : undefined));
  return axis === 1 && shape[0] === 1 && rows !== undefined ? (rows > 0 ? (length ?? shape[1]) : 0) : length;
}

/** Reduces along one axis. Each thread's own elements of a tile are combined in their type, and then in `types`. */
function reduceAlong(
  sources: readonly Reducible[],
  axis: number,
  monoid: Monoid,
  types: readonly string[],
): Tile<any>[] {
  const tiles = sources.map(firstOf);
  const [{ layout, shape, spans }, wide] = [tiles[0], typed(monoid, types)];
  // The plan then keeps each row of a product's sums within one warp.
  if (axis === 1) keep("sums rows", true);
  else reserveShared(Math.ceil(shape[0] / 16) * shape[1] * bytesOf(types));

  function ownTotalsOf(parts: readonly Tile<any>[], isLater: boolean): Tuples {
    if (!roleIs("compute")) return [];
    parts.forEach((part) => insistSound(part, axis));
    const narrow = typed(monoid, parts.map(totalTypeOf));
    const own = reduceOwn(layout, tuplesOf(parts), axis, lengthOf(parts[0], axis), narrow, isLater);
    return own.map((values, i) => converted(values as any[], types[i]));
  }

  function totalsOfStrips(strips: readonly Strip[]): Tuples {
    const rows = slotsOf(layout.axes[0]);
    const totals = types.map((type) => elementOf(type).array(rows));
    times(rows, (row) => setTuple(totals, row, wide.identity));
    function add(parts: readonly Tile<any>[], isLater: boolean): void {
      const more = ownTotalsOf(parts, isLater);
      if (roleIs("compute"))
        times(rows, (row) => setTuple(totals, row, wide.combine(tupleAt(totals, row), tupleAt(more, row))));
    }
    strips.forEach((strip) => checkUnchanged(strip));
    const tilesAt = (index: number) => strips.map((strip) => strip.tileAt(index));
    forEachLater(strips[0], (index) => add(tilesAt(index), true));
    // The first tile comes last, so that its load has more time, and its results take no registers in the loop.
    add(tiles, false);
    return totals;
  }

  const totals = isStrip(sources[0]) ? totalsOfStrips(sources as readonly Strip[]) : ownTotalsOf(tiles, false);
  if (roleIs("compute")) reduceThreads(layout, totals, axis, wide);
  const left = shape.map((size, i) => (i === axis ? 1 : size));
  const where: Spans = axis === 1 ? [spans[0], WHOLE] : [WHOLE, spans[1]];
  const heldIn = (values: any) => ({ layout: withAxis(layout, axis, SINGLE), values });
  return types.map((type, i) => makeTile(type, left, where, () => heldIn(totals[i])));
}

function plainValueOf(tile: Tile<any>): any {
  keep("needs numbers", true);
  return roleIs("compute") ? uniform(tile.values[0]) : elementOf(tile.type).convert(gridDimX());
}

function reduceTuples(
  sources: readonly Reducible[],
  axis: number | undefined,
  monoid: Monoid,
  totalTypes?: string[],
): any[] {
  checkOperands(sources, axis, monoid.identity);
  const types = totalTypes ?? sources.map(firstOf).map(totalTypeOf);
  if (axis === 0 && isStrip(sources[0]))
    return stripsOf(sources as Strip[], (tiles) => reduceAlong(tiles, 0, monoid, types));
  const results = reduceAlong(sources, axis ?? 1, monoid, types);
  if (axis !== undefined) return results;
  const isSingle = results[0].shape[0] === 1;
  return (isSingle ? results : reduceAlong(results, 0, monoid, types)).map((tile) => plainValueOf(tile));
}

/** Hands one tile or several to `work` as tuples. */
function withTuples(
  given: any,
  combine: Function,
  identity: any,
  work: (sources: any[], monoid: Monoid) => any[],
): any {
  if (Array.isArray(given)) return work(given, { combine: (a, b) => combine(a, b), identity });
  return work([given], { combine: ([a], [b]) => [combine(a, b)], identity: [identity] })[0];
}

type Members<Sources> = { -readonly [I in keyof Sources]: Sources[I] extends Reducible<infer T> ? Computed<T> : never };
type Computed<T> = T extends boolean ? boolean : number;
type Tiles<Sources> = { -readonly [I in keyof Sources]: Tile<Members<Sources>[I]> };

/**
 * Combines the elements along an axis, or all of them to a plain value. `combine` must be associative and commutative,
 * and `identity` must change nothing. Several tiles are reduced together as tuples.
 */
export function reduce<T, Rows extends number>(
  source: Reducible<T, Rows>,
  combine: (a: Computed<T>, b: Computed<T>) => Computed<T>,
  identity: Computed<T>,
  axis: 1,
): Tile<Computed<T>, Rows, 1>;
export function reduce<T, Columns extends number>(
  source: Tile<T, number, Columns>,
  combine: (a: Computed<T>, b: Computed<T>) => Computed<T>,
  identity: Computed<T>,
  axis: 0,
): Tile<Computed<T>, 1, Columns>;
export function reduce<T, Columns extends number>(
  source: Strip<T, number, Columns>,
  combine: (a: Computed<T>, b: Computed<T>) => Computed<T>,
  identity: Computed<T>,
  axis: 0,
): Strip<Computed<T>, 1, Columns>;
export function reduce<T>(
  source: Reducible<T>,
  combine: (a: Computed<T>, b: Computed<T>) => Computed<T>,
  identity: Computed<T>,
): Computed<T>;
export function reduce<const Sources extends readonly Reducible[], const Along extends [AxisNumber] | []>(
  sources: Sources,
  combine: (a: Members<Sources>, b: Members<Sources>) => Members<Sources>,
  identity: Members<Sources>,
  ...axis: Along
): Along extends [] ? Members<Sources> : Tiles<Sources>;
export function reduce(given: any, combine: Function, identity: any, axis?: number) {
  return withTuples(given, combine, identity, (sources, monoid) => reduceTuples(sources, axis, monoid));
}

/** Each element combined with all those before it along the axis. `combine` must be associative. */
export function scan<T, Rows extends number, Columns extends number>(
  tile: Tile<T, Rows, Columns>,
  combine: (earlier: Computed<T>, later: Computed<T>) => Computed<T>,
  identity: Computed<T>,
  axis?: AxisNumber,
): Tile<Computed<T>, Rows, Columns>;
export function scan<const Sources extends readonly Tile<any>[]>(
  tiles: Sources,
  combine: (earlier: Members<Sources>, later: Members<Sources>) => Members<Sources>,
  identity: Members<Sources>,
  axis?: AxisNumber,
): Tiles<Sources>;
export function scan(given: any, combine: Function, identity: any, axis = 1) {
  return withTuples(given, combine, identity, (tiles: Tile<any>[], monoid) => {
    checkOperands(tiles, axis, monoid.identity);
    staticAssert(
      !isStrip(tiles[0]),
      "`scan` takes a tile, and not a strip",
      "scan each of its tiles, and carry their totals",
    );
    const [{ layout, shape, spans }, types] = [tiles[0], tiles.map(totalTypeOf)];
    if (axis === 1) keep("sums rows", true);
    else reserveShared((shape[0] * shape[1] * bytesOf(types)) / 2);
    const results = roleIs("compute") ? scanned(layout, tuplesOf(tiles), axis, typed(monoid, types)) : [];
    return types.map((type, i) => makeTile(type, shape, spans, () => ({ layout, values: results[i] as any[] })));
  });
}

/** A reduction along an axis, or with none to a plain number. */
export interface Reduction {
  <Rows extends number>(source: Reducible<any, Rows>, axis: 1): Tile<number, Rows, 1>;
  <Columns extends number>(tile: Tile<any, number, Columns>, axis: 0): Tile<number, 1, Columns>;
  <Columns extends number>(strip: Strip<any, number, Columns>, axis: 0): Strip<number, 1, Columns>;
  (source: Reducible): number;
}

/** Bools count as 0 and 1. */
const asNumbers = (source: any): Reducible =>
  firstOf(source).type === "bool" ? source.map((value: boolean) => (value ? 1 : 0) as u32) : source;

function reduceNumbers(
  source: Reducible,
  axis: number | undefined,
  operator: Function,
  identity: number,
  type?: string,
) {
  const monoid: Monoid = { combine: ([a], [b]) => [operator(a, b)], identity: [identity], isSymmetric: true };
  return reduceTuples([asNumbers(source)], axis, monoid, type === undefined ? undefined : [type])[0];
}

/** The least and the greatest value of the type that the source is reduced in. */
function limitsOf(source: Reducible): [number, number] {
  const type = totalTypeOf(firstOf(asNumbers(source)));
  if (!isInteger(type)) return [-Infinity, Infinity];
  const half = 2 ** (8 * elementOf(type).bytes - 1);
  return type.startsWith("u") ? [0, half - 1 + half] : [-half, half - 1];
}

const plus = (a: number, b: number) => a + b;

export const sum: Reduction = (source: Reducible, axis?: number) => reduceNumbers(source, axis, plus, 0);

/** A sum of floats in f64, which costs little more: only a thread's own few elements are added in f32. */
export const preciseSum: Reduction = (source: Reducible, axis?: number) =>
  reduceNumbers(source, axis, plus, 0, targetHas(75) ? "f64" : "f32");

export const max: Reduction = (source: Reducible, axis?: number) =>
  reduceNumbers(source, axis, (a: number, b: number) => Math.max(a, b), limitsOf(source)[0]);

export const min: Reduction = (source: Reducible, axis?: number) =>
  reduceNumbers(source, axis, (a: number, b: number) => Math.min(a, b), limitsOf(source)[1]);

/** No tensor has an element at this coordinate. */
const NOWHERE = 0xffffffff;

function placeOfBest(given: Reducible, axis: number | undefined, isBetter: Function, worst: number): any {
  const source: any = asNumbers(given);
  staticAssert(
    axis !== undefined || firstOf(source).shape[0] === 1,
    "a tile of several rows needs an axis to find a place along",
  );
  const places = source.map((_value: number, row: u32, column: u32) => (axis === 0 ? row : column) as u32);
  const beats = (a: number, b: number) => isBetter(a, b) || (a !== a && b === b);
  function combine([a, i]: Tuple, [b, j]: Tuple): Tuple {
    const isSecond = beats(b, a) || (!beats(a, b) && j < i);
    return [isSecond ? b : a, isSecond ? j : i];
  }
  return reduceTuples([source, places], axis, { combine, identity: [worst, NOWHERE], isSymmetric: true })[1];
}

/** The coordinate in the tensor, as a `u32`, of the first NaN, or else of the first greatest element. */
export const argmax: Reduction = (source: Reducible, axis?: number) =>
  placeOfBest(source, axis, (a: number, b: number) => a > b, limitsOf(source)[0]);

export const argmin: Reduction = (source: Reducible, axis?: number) =>
  placeOfBest(source, axis, (a: number, b: number) => a < b, limitsOf(source)[1]);
