// A region names a tile's worth of a tensor. Nothing is read or written until it is passed on.

import { originOf, staticAssert, typeName } from "@tsuba/gpu/lang.js";
import type { const_view } from "@tsuba/gpu/types.js";
import { NO_EDGE, type Span, WHOLE } from "./spans.js";
import { currentPass } from "./team.js";
import { refuse, refuseUnless, type Unread } from "./tracing.js";

/** A view of any rank, which stays writable if it is. */
export type AnyView<T = any> = Unread<{ readonly data: ArrayLike<T>; readonly shape: readonly number[] }>;

/** A size that tsc does not know fits any other. */
export type Size<N extends number> = number extends N ? any : N;

export interface Region<T = any, Rows extends number = any, Columns extends number = any> {
  readonly view: any;
  /** One coordinate for each dimension of the view. */
  readonly corner: readonly number[];
  readonly shape: readonly [Rows, Columns];
  readonly type: string;
  /** Whether the view is a vector that lies along the tile's one column. */
  readonly isColumn?: boolean;
  /** The axis past whose edge a copy need not give zeros. */
  readonly spareAxis?: number;
  /** For tsc alone: it is never set. */
  readonly __element?: T;
}

/** A region, or a view, which stands for its part of the block's own tile. */
export type Source<T = any, Rows extends number = any, Columns extends number = any> =
  | Region<T, Rows, Columns>
  | AnyView<T>;

/** A shape with one size is a single row. */
export function asMatrix(shape: readonly number[]): [number, number] {
  staticAssert(shape.length === 1 || shape.length === 2, `a tile has one or two dimensions, not ${shape.length}`);
  const areWhole = shape.every((size) => Number.isInteger(size) && size >= 1);
  const matrix = shape.length === 1 ? [1, shape[0]] : [shape[0], shape[1]];
  return refuseUnless(areWhole, "a tile's sizes are constants, and whole numbers from 1 up") ?? matrix;
}

export const shown = ([rows, columns]: readonly number[]): string => `${rows} by ${columns}`;

const typeIn = <T>(_view: const_view<T, any>): string => typeName<T>();

/** Where this block's tile starts: one coordinate for each dimension of the spec's `over`. */
export const corner = (): number[] => [...currentPass().corner];

/**
 * The part of a view that starts at `start` and has this shape along its last two dimensions. It may reach past their
 * ends. Without a start and a shape it is the block's own tile, or for a view of lower rank the end of that.
 */
export function tileOf<T, const Rows extends number, const Columns extends number>(
  view: AnyView<T>,
  start: readonly number[],
  shape: readonly [Rows, Columns],
): Region<T, Size<Rows>, Size<Columns>>;
export function tileOf<T, const Columns extends number>(
  view: AnyView<T>,
  start: readonly number[],
  shape: readonly [Columns],
): Region<T, 1, Size<Columns>>;
export function tileOf<T>(view: AnyView<T>, start?: readonly number[]): Region<T>;
export function tileOf(view: any, start?: readonly number[], shape?: readonly number[]): Region {
  const [pass, rank] = [currentPass(), view.shape.length];
  const at = start ?? pass.corner.slice(-rank);
  staticAssert(at.length === rank, `this view has ${rank} dimensions, and you give ${at.length} coordinates`);
  const sizes = asMatrix(shape ?? pass.tile.slice(-rank));
  staticAssert(rank > 1 || sizes[0] === 1, `a view of one dimension has no tile of ${shown(sizes)}`);
  return { view, corner: [...at], shape: sizes, type: typeIn(view) };
}

/**
 * A region of one column, along which the view's last dimension lies. It suits a tensor with one element for each row
 * of another. Without a start and a length it has the rows of the block's own tile.
 */
export function columnOf<T, const Rows extends number = any>(
  view: AnyView<T>,
  start?: readonly number[],
  rows?: Rows,
): Region<T, Size<Rows>, 1>;
export function columnOf(view: any, start?: readonly number[], rows?: number): Region {
  const { corner, tile } = currentPass();
  const whole = tileOf(view, start ?? corner.slice(-view.shape.length - 1, -1), [rows ?? asMatrix(tile)[0]]);
  const vector = whole.corner.slice(0, -1).reduce((part, index) => part.row(index), view);
  return { ...whole, view: vector, corner: whole.corner.slice(-1), shape: [whole.shape[1], 1], isColumn: true };
}

/**
 * For a stream's region whose elements past the edge of this axis reach only results that are dropped. The copy engine
 * takes twice as long for a zero as for an element, so it may then repeat some of the view's elements there.
 */
export const withAnythingPastEdge = (region: Region, axis: number): Region => ({ ...region, spareAxis: axis });

export const hasField = (value: object, key: string): boolean =>
  typeof value === "object" && !Array.isArray(value) && key in value;

export function regionOf(source: Source): Region {
  if (hasField(source, "view")) return source as Region;
  if (hasField(source, "strides")) return tileOf(source as AnyView);
  return refuse("this takes a view, or a region from `tileOf`");
}

export function spansOf({ view, corner: at, isColumn }: Region): [Span, Span] {
  const spans = at.map((start, axis): Span => ({ start, end: view.shape[axis], sound: NO_EDGE })).slice(-2);
  if (isColumn) return [spans[0], WHOLE];
  return spans.length === 1 ? [WHOLE, spans[0]] : [spans[0], spans[1]];
}

/** The view of the region's last two dimensions, or of its only one. */
export const planeOf = (view: any, corner: readonly number[]): any =>
  corner.length > 2 ? planeOf(view.row(corner[0]), corner.slice(1)) : view;

/** The copy engine reaches only a parameter itself, and no row or slice of one. */
export const isParameter = (view: AnyView): boolean => originOf(view).isParameter;

/** The parameter that a view is part of. Notes keep this, since a slice that a rehearsal made is gone afterwards. */
export const tensorOf = (view: AnyView): string => originOf(view).name;
