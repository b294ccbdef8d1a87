// A tile in registers, and the work that is done on each of its elements.

import {
  blockIdxX, blockIdxY, changedBy, localArray, rehearse, staticAssert, targetHas, threadIdxX, typeName,
} from "@tsuba/gpu/lang.js";
import type { Packed } from "@tsuba/gpu/tensorcore.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import { addProduct, type DotOptions, type Factor } from "./dot.js";
import { elementOf, isHalf, isInteger, sumTypeOf } from "./elements.js";
import {
  forEachPlace, forEachSlot, type Held, isSpareSlot, layoutFor, newValues, packHalves, paddedValues, valueAt,
} from "./held.js";
import { isPadded, isSameAxis, type Layout, placeOf, SINGLE, slotOf, slotsOf, times } from "./layout.js";
import { reserveShared } from "./plan.js";
import { settle, settleTiles } from "./products.js";
import { asMatrix, hasField, regionOf, shown, type Size, type Source, spansOf } from "./region.js";
import { exchanged, movedPart, rearranged, SCRATCH_BYTES } from "./relayout.js";
import { share, type SharedTile } from "./shared.js";
import { hasEdge, movedBy, NO_EDGE, noteOverwrite, spanOfBoth, type Spans, WHOLE } from "./spans.js";
import { currentPass, roleIs, team } from "./team.js";
import { asThread, keep, kept, notesOf, refuse, type Unread } from "./tracing.js";

/** A tile of the same shape, or one that has a single row or column and is repeated along it. */
export type Fitting<T, Rows extends number, Columns extends number> = Tile<T, Rows | 1, Columns | 1>;

/** One thread's part of a tile. */
export interface Share<T> {
  /** A local array, which may be changed. */
  readonly values: T[];
  /** Calls `visit` for each value, with its place in the tile. A place may lie past the tile's size. */
  forEach(visit: (index: number, row: u32, column: u32) => void): void;
}

/** A matrix whose elements are spread over the registers of a block's threads. */
export type Tile<T = number, Rows extends number = any, Columns extends number = any> =
  Unread<InRegisters<T, Rows, Columns>>;

export interface InRegisters<T, Rows extends number, Columns extends number> extends Held {
  readonly shape: readonly [Rows, Columns];
  /** Halves as the tensor cores take them, if they have been made. */
  readonly packed: Packed<any>[] | undefined;

  /** The tile of what `f` gives for each element. `row` and `column` count from the start of the tensor. */
  map<U>(f: (value: T, row: u32, column: u32) => U): Tile<U, Rows, Columns>;
  /** The same for the elements of two tiles. */
  zip<Other, U>(
    other: Fitting<Other, Rows, Columns>,
    f: (value: T, other: Other, row: u32, column: u32) => U,
  ): Tile<U, Rows, Columns>;
  add(other: Fitting<number, Rows, Columns> | number): Tile<number, Rows, Columns>;
  sub(other: Fitting<number, Rows, Columns> | number): Tile<number, Rows, Columns>;
  mul(other: Fitting<number, Rows, Columns> | number): Tile<number, Rows, Columns>;
  /** Keeps the fraction, so that of two integers is an `f32`. */
  div(other: Fitting<number, Rows, Columns> | number): Tile<number, Rows, Columns>;
  /** Converts each element, as `as` does. */
  to<U extends number>(): Tile<U, Rows, Columns>;
  /** Has `filler` past the tensor's edges, or past the end of one axis. Those elements count from then on. */
  padded(filler: number, axis?: 0 | 1): Tile<T, Rows, Columns>;
  /** A part of constant place and size. */
  slice<const R extends number, const C extends number>(
    start: readonly [number, number],
    shape: readonly [R, C],
  ): Tile<T, R, C>;
  transposed(): Tile<T, Columns, Rows>;
  /** Copies the tile to shared memory. */
  share(): SharedTile<T, Rows, Columns>;

  /** `map`, in place. */
  update(f: (value: T, row: u32, column: u32) => number | boolean): void;
  /** Takes another tile's values. */
  set(other: Fitting<unknown, Rows, Columns>): void;
  /** Adds the matrix product of `left` and `right`, in place. */
  addDot<Element, Depth extends number>(
    left: Factor<Element, Rows, Depth>,
    right: Factor<NoInfer<Element>, NoInfer<Depth>, Columns>,
    options?: DotOptions,
  ): void;
  /** Runs ordinary kernel code in each thread, on the values that it holds. */
  inThreads(work: (share: Share<T>) => void): void;
}

type AnyTile = Tile<any, any, any>;

/** Only the team has values, so `make` is called in no other pass. */
export function makeTile(
  type: string,
  shape: readonly number[],
  spans: Spans,
  make: () => { layout: Layout; values: any[]; packed?: Packed<any>[] | undefined },
): any {
  const { layout, values, packed } = roleIs("compute") ? make() : noValues();
  // `set` may change a span, so each tile has its own.
  return { ...METHODS, type, shape, spans: [{ ...spans[0] }, { ...spans[1] }], layout, values, packed };
}

const noValues = () => ({ layout: { axes: [SINGLE, SINGLE], isPaired: false }, values: [], packed: undefined });

export const isTile = (value: any): boolean => hasField(value, "layout");

/** Call this before a tile's values are used. Products may still be adding to them. */
export function awaitValues(tile: AnyTile): void {
  staticAssert(isTile(tile), "this takes a tile in registers", "`load` gives one, from a view or from a shared tile");
  if (["f32", "i32"].includes(tile.type) && Math.min(...tile.shape) > 1) settleTiles();
}

/** The tile's values, where a thread with this layout expects them. */
export function conformed(tile: AnyTile, layout: Layout): Held {
  const axes = tile.layout.axes.map((axis, i) => (axis.size === 1 ? axis : layout.axes[i]));
  if (axes.every((axis, i) => isSameAxis(axis, tile.layout.axes[i]))) return tile;
  const wanted: Layout = { axes: [axes[0], axes[1]], isPaired: false };
  return { ...tile, layout: wanted, values: rearranged(tile.values, tile.layout, wanted) };
}

const canMeet = (a: number, b: number): boolean => a === b || a === 1 || b === 1;

function shapeOfBoth(tiles: readonly AnyTile[]): number[] {
  const [a, b] = [tiles[0].shape, tiles.at(-1)!.shape];
  if (canMeet(a[0], b[0]) && canMeet(a[1], b[1])) return [Math.max(a[0], b[0]), Math.max(a[1], b[1])];
  const help = "their sizes must be equal, or one of them 1";
  return refuse(`tiles of ${shown(a)} and ${shown(b)} do not fit together`, help);
}

/** The type in which to keep what a closure gave for an element of type `given`. */
function typeToKeep(result: any, given: string, integerType: string): string {
  const type = typeName(result);
  if (type === "") {
    if (!isInteger(given)) return sumTypeOf(given);
    return typeName(result + threadIdxX()) === "f32" ? "f32" : "i32";
  }
  // The tile may be made floats later, when nothing shows any more that a quotient in it was truncated.
  if (isInteger(type)) localArray<f32>(1)[0] = result;
  return type === "integer" ? integerType : type;
}

/** A function with only a rest parameter has a length of 0. */
const takesCoordinates = (f: Function, tiles: readonly AnyTile[]): boolean => f.length === 0 || f.length > tiles.length;

/** It also refuses a closure that has effects. */
function resultTypeOf(tiles: readonly AnyTile[], f: Function, integerType: string): string {
  rehearse(() =>
    asThread(() => {
      // The compiler must not be able to tell that any two are equal.
      const samples = tiles.map(({ type }, at) => elementOf(type).convert(threadIdxX() ^ at));
      const coordinates = takesCoordinates(f, tiles) ? [blockIdxX(), blockIdxY()] : [];
      const changed = changedBy(() =>
        keep("result type", typeToKeep(f(...samples, ...coordinates), tiles[0].type, integerType)));
      staticAssert(
        changed === "",
        `a closure on a tile's elements cannot change ${changed}: each thread runs it on its own few, and may do so twice`,
        "use a reduction such as `sum`, or `scatterAdd`, or `inThreads`",
      );
    }));
  return kept("result type");
}

function computeInto(target: Held, tiles: readonly AnyTile[], f: Function): void {
  const { layout, values, spans } = target;
  const operands = tiles.map((tile) => conformed(tile, layout));
  // A slot that is no part of the tile holds 0, which as a divisor or an index could be a fault.
  const skipsSpares = tiles.some(({ type }) => isInteger(type));
  function compute(row: number, column: number, coordinates: number[]): void {
    if (skipsSpares && isSpareSlot(layout, row, column)) return;
    const result = f(...operands.map((operand) => valueAt(operand, row, column)), ...coordinates);
    values[slotOf(layout, row, column)] = result;
  }
  if (takesCoordinates(f, tiles)) forEachPlace(layout, spans, compute);
  else forEachSlot(layout, (row, column) => compute(row, column, []));
}

export function combine(tiles: readonly AnyTile[], f: Function, integerType = "i64"): any {
  tiles.forEach((tile) => awaitValues(tile));
  const [shape, type] = [shapeOfBoth(tiles), resultTypeOf(tiles, f, integerType)];
  const [rows, columns] = [0, 1].map((axis) => spanOfBoth(tiles, shape, axis));
  return makeTile(type, shape, [rows, columns], () => {
    const layout = tiles.find((tile) => tile.shape.join() === shape.join())?.layout ?? layoutFor(shape);
    const values = newValues(layout, type);
    computeInto({ layout, type, values, spans: [rows, columns] }, tiles, f);
    return { layout, values };
  });
}

function arithmetic(tile: AnyTile, other: any, operator: (a: number, b: number) => number): any {
  const integerType = isInteger(tile.type) ? sumTypeOf(tile.type) : "i64";
  if (typeof other !== "object") return combine([tile], (value: number) => operator(value, other), integerType);
  return combine([tile, other], operator, integerType);
}

/** Changes a tile's values in place. */
function change(tile: AnyTile, others: readonly AnyTile[], work: () => void): void {
  [tile, ...others].forEach((used) => awaitValues(used));
  staticAssert(
    shapeOfBoth([tile, ...others]).join() === tile.shape.join(),
    `a tile of ${shown(tile.shape)} cannot grow in place`,
  );
  // A running product may read the packed halves.
  if (isHalf(tile.type)) settle();
  if (!roleIs("compute")) return;
  work();
  if (tile.packed !== undefined) packHalves(tile, tile.type, tile.packed);
}

/** A slice stays in its registers if it takes whole values of the slowest digit, and that counts a thread's own. */
function slotsPerPlace({ layout }: AnyTile, axis: number, start: number, size: number): number | undefined {
  const [whole, part] = [layout.axes[axis], layoutFor([size, size]).axes[axis]];
  if (size === whole.size) return 0;
  const slowest = whole.digits.at(-1)!;
  const unit = whole.digits.slice(0, -1).reduce((count, digit) => count * digit.size, 1);
  const isOwn = layout.isPaired && size > 1 && slowest.stride === 0 && start % unit === 0 && size % unit === 0;
  return isOwn && !isPadded(part) ? (start * slotsOf(part)) / size : undefined;
}

export function checkAxis(axis: number | undefined): void {
  staticAssert(axis === undefined || axis === 0 || axis === 1, `a tile has the axes 0 and 1, and not ${axis}`);
}

export function checkSlice(whole: readonly number[], start: readonly number[], shape: readonly number[]): void {
  staticAssert(start.every((at) => Number.isInteger(at) && at >= 0), "a slice starts at whole constants from 0 up");
  staticAssert(
    start.every((at, axis) => at + asMatrix(shape)[axis] <= whole[axis]),
    `a slice of ${shown(shape)} from ${start.join(", ")} does not lie in a tile of ${shown(whole)}`,
  );
}

const METHODS = {
  map(this: AnyTile, f: Function) {
    return combine([this], f);
  },
  zip(this: AnyTile, other: AnyTile, f: Function) {
    return combine([this, other], f);
  },
  add(this: AnyTile, other: any) {
    return arithmetic(this, other, (a, b) => a + b);
  },
  sub(this: AnyTile, other: any) {
    return arithmetic(this, other, (a, b) => a - b);
  },
  mul(this: AnyTile, other: any) {
    return arithmetic(this, other, (a, b) => a * b);
  },
  div(this: AnyTile, other: any) {
    const type = isTile(other) ? other.type : typeName(other);
    if (!isInteger(this.type) || (type !== "" && !isInteger(type))) return arithmetic(this, other, (a, b) => a / b);
    return arithmetic(this, other, (a, b) => (a as f32) / (b as f32));
  },

  to<U extends number>(this: AnyTile) {
    const type = typeName<U>() || refuse("`to` needs a sized type, as in `to<f16>()`");
    const { convert, packedArray } = elementOf(type);
    awaitValues(this);
    if (isHalf(type)) settleTiles();
    return makeTile(type, this.shape, this.spans, () => {
      const [layout, values] = [this.layout, newValues(this.layout, type)];
      times(values.length, (index) => (values[index] = convert(this.values[index])));
      // Two conversions and their packing are one instruction. Whichever form is not used costs nothing.
      const packs = isHalf(type) && layout.isPaired && targetHas(80);
      const source = this.type === "f32" ? this : { ...this, type, values };
      return { layout, values, packed: packs ? packHalves(source, type, packedArray(values.length / 2)) : undefined };
    });
  },

  padded(this: AnyTile, filler: number, axis?: number) {
    awaitValues(this);
    checkAxis(axis);
    const isFilled = (along: number) => (axis ?? along) === along && hasEdge(this.spans[along]);
    const [rows, columns] = this.spans.map((span, along) => (isFilled(along) ? { ...span, end: NO_EDGE } : span));
    const [above, beside] = this.spans.map((span, along) => (isFilled(along) ? span : WHOLE));
    return makeTile(this.type, this.shape, [rows, columns], () => ({
      layout: this.layout,
      values: paddedValues({ ...this, spans: [above, beside] }, filler),
    }));
  },

  slice(this: AnyTile, start: readonly [number, number], shape: readonly [number, number]) {
    awaitValues(this);
    checkSlice(this.shape, start, shape);
    if (shape[0] < this.shape[0] || start[1] % 8 !== 0 || shape[1] % 8 !== 0) reserveShared(SCRATCH_BYTES);
    return makeTile(this.type, shape, movedBy(this.spans, start), () => {
      const layout = layoutFor(shape);
      const [top, left] = [0, 1].map((axis) => slotsPerPlace(this, axis, start[axis], shape[axis]));
      if (top === undefined || left === undefined || !layout.isPaired) {
        return { layout, values: movedPart(this.values, this.layout, layout, start) };
      }
      const values = newValues(layout, this.type);
      forEachSlot(layout, (row, column) => {
        values[slotOf(layout, row, column)] = valueAt(this, top + row, left + column);
      });
      return { layout, values };
    });
  },

  transposed(this: AnyTile) {
    awaitValues(this);
    const shape = this.shape.toReversed();
    reserveShared(SCRATCH_BYTES);
    return makeTile(this.type, shape, [this.spans[1], this.spans[0]], () => {
      const [layout, turned] = [layoutFor(shape), exchanged(this.values, this.layout)];
      return { layout, values: rearranged(turned.values, turned.layout, layout) };
    });
  },
  share(this: AnyTile) {
    return share(this);
  },

  update(this: AnyTile, f: Function) {
    resultTypeOf([this], f, "i64");
    change(this, [], () => computeInto(this, [this], f));
  },
  set(this: AnyTile, other: AnyTile) {
    change(this, [other], () => {
      computeInto(this, [other], (value: any) => value);
      noteOverwrite(this, other);
    });
  },
  addDot(this: AnyTile, left: any, right: any, options: DotOptions = {}) {
    addProduct(this, left, right, options, true);
  },

  inThreads(this: AnyTile, work: (share: Share<any>) => void) {
    const { layout, values } = this;
    const forEach: Share<any>["forEach"] = (visit) =>
      forEachSlot(layout, (row, column) =>
        visit(slotOf(layout, row, column), placeOf(layout.axes[0], row), placeOf(layout.axes[1], column)));
    change(this, [], () => {
      if (!currentPass().isSpare) asThread(() => work({ values, forEach }));
    });
  },
};

/** A tile of one value, f32 by default. Give a shape, or a view or a region, whose shape and place it takes. */
export function full<T = f32, const Rows extends number = any, const Columns extends number = any>(
  like: readonly [Rows, Columns] | Source<any, Rows, Columns>,
  value: number | boolean,
): Tile<T, Size<Rows>, Size<Columns>>;
export function full<T = f32, const Columns extends number = any>(
  like: readonly [Columns],
  value: number | boolean,
): Tile<T, 1, Size<Columns>>;
export function full<T = f32>(like: any, value: any) {
  const type = typeName<T>();
  const region = Array.isArray(like) ? undefined : regionOf(like);
  const shape = region?.shape ?? asMatrix(like);
  return makeTile(type, shape, region ? spansOf(region) : [WHOLE, WHOLE], () => {
    const layout = layoutFor(shape);
    const values = newValues(layout, type);
    times(values.length, (index) => (values[index] = elementOf(type).convert(value)));
    return { layout, values };
  });
}

export function zeros<T = f32, const Rows extends number = any, const Columns extends number = any>(
  like: readonly [Rows, Columns] | Source<any, Rows, Columns>,
): Tile<T, Size<Rows>, Size<Columns>>;
export function zeros<T = f32, const Columns extends number = any>(like: readonly [Columns]): Tile<T, 1, Size<Columns>>;
export function zeros<T = f32>(like: any): any {
  return full<T>(like, 0);
}

/** Runs ordinary kernel code in each of the threads that hold the tiles. `sync` is their barrier. */
export function inThreads(work: (team: { thread: u32; threads: number; sync: () => void }) => void): void {
  // The work may read what was stored before, which the copy engine would not have written yet.
  if (roleIs("plan")) keep("accesses before threads", notesOf("accesses").length);
  settle();
  if (roleIs("compute") && !currentPass().isSpare) asThread(() => work(team()));
}
