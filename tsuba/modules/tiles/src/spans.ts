// Where a tile lies in its tensor, and which of its elements count.

import { insist, typeName } from "@tsuba/gpu/lang.js";

/** Where a tile lies along one dimension of its tensor. */
export interface Span {
  readonly start: number;
  /** The tensor's size, or `NO_EDGE` if the tile is known to be whole. */
  readonly end: number;
  /** How many of its places were computed without reading past another tile's edge. A constant means all. */
  sound: number;
}

/** No view is longer. As a number, it lets one variable hold a tile that has an edge and then one that has none. */
export const NO_EDGE = 2 ** 32 - 1;

/** A constant: whether the tile may reach past its tensor's end. */
export const hasEdge = ({ end }: Span): boolean => typeName(end) !== "" || end !== NO_EDGE;

export type Spans = readonly [rows: Span, columns: Span];

export const WHOLE: Span = { start: 0, end: NO_EDGE, sound: NO_EDGE };

interface Placed {
  readonly shape: readonly number[];
  readonly spans: Spans;
}

export const movedBy = ([rows, columns]: Spans, [top, left]: readonly number[]): Spans => [
  { start: rows.start + top, end: rows.end, sound: rows.sound - top },
  { start: columns.start + left, end: columns.end, sound: columns.sound - left },
];

const mayBeUnsound = ({ sound }: Span): boolean => typeName(sound) !== "";

/** How many places hold what was read, or computed from that. */
function reachOf(span: Span): number {
  if (!hasEdge(span)) return span.sound;
  return mayBeUnsound(span) ? Math.min(span.sound, span.end - span.start) : span.end - span.start;
}

/** Totals of rows are not followed, as attention would pay for that in every step. */
const isFollowed = (shape: readonly number[], from: Placed, axis: number): boolean =>
  shape[axis] > 1 && shape[1] > 1 && from.shape[0] === shape[0] && from.shape[1] === shape[1];

/** Not so the axis that a vector lacks, or that a reduction took. */
const hasPlace = (span: Span): boolean => hasEdge(span) || typeName(span.start) !== "" || span.start !== 0;

/** Along each axis, a result lies where the first tile does that is not repeated along it. */
export function spanOfBoth(tiles: readonly Placed[], shape: readonly number[], axis: number): Span {
  const span = tiles[0].spans[axis];
  if (tiles.length === 1) return span;
  const other = tiles[1];
  if (tiles[0].shape[axis] < shape[axis] || (shape[axis] === 1 && !hasPlace(span))) return other.spans[axis];
  if (!isFollowed(shape, other, axis)) return span;
  const reach = reachOf(other.spans[axis]);
  return { ...span, sound: mayBeUnsound(span) ? Math.min(span.sound, reach) : reach };
}

/** For a tile that has taken another's values. */
export function noteOverwrite({ shape, spans }: Placed, from: Placed): void {
  spans.forEach((span, axis) => {
    const given = from.spans[axis];
    const matters = mayBeUnsound(span) || mayBeUnsound(given) || (hasEdge(given) && !hasEdge(span));
    if (matters && isFollowed(shape, from, axis)) span.sound = reachOf(given);
  });
}

/** A reduction leaves out what is past the tile's own edge, and cannot tell what came from past another's. */
export function insistSound({ shape, spans }: Placed, axis: number): void {
  const span = spans[axis];
  if (!mayBeUnsound(span)) return;
  insist(
    span.sound >= shape[axis] || (hasEdge(span) && span.sound >= span.end - span.start),
    "this reduction would count values from past the edge of a tile that was combined into it. " +
      "Give that tile `padded(0)` first, or whatever changes nothing, or check that the shapes agree",
  );
}
