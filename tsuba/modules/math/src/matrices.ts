import type { f32 } from "@tsuba/core/types.js";
import type { Like, Vec2, Vec3, Vec4 } from "./vectors.js";
import { needSameWidth, sumOfProducts } from "./vectors.js";

/** A matrix is a tuple of its columns, as in WGSL and GLSL: `m[column][row]`. */
export type Mat2 = [Vec2, Vec2];
export type Mat3 = [Vec3, Vec3, Vec3];
export type Mat4 = [Vec4, Vec4, Vec4, Vec4];
export type Mat = Frozen<Mat2> | Frozen<Mat3> | Frozen<Mat4>;

type Frozen<M> = { readonly [Column in keyof M]: Readonly<M[Column]> };
type OfWidth<Width extends number> = { 2: Mat2; 3: Mat3; 4: Mat4 }[Width & (2 | 3 | 4)];
type Columns = readonly (readonly f32[])[];

const rowOf = (m: Columns, row: number): f32[] => m.map((column) => column[row]!);

export function identity<Width extends 2 | 3 | 4>(width: Width): OfWidth<Width> {
  const unit = (column: number): f32[] => Array.from({ length: width }, (_, row) => (row === column ? 1 : 0));
  return Array.from({ length: width }, (_, column) => unit(column)) as OfWidth<Width>;
}

export function transpose<M extends Mat>(m: M): OfWidth<M["length"]> {
  return m.map((_, row) => rowOf(m, row)) as OfWidth<M["length"]>;
}

function applied(m: Columns, v: readonly f32[]): f32[] {
  needSameWidth(m, m[0]!);
  return v.map((_, row) => sumOfProducts(rowOf(m, row), v));
}

/** The matrix times the column vector. */
export const transform = <M extends Mat>(m: M, v: Readonly<Like<M>>): Like<M> => applied(m, v) as Like<M>;

/** `a` times `b`, which transforms a vector by `b` and then by `a`. */
export function product<M extends Mat>(a: M, b: Frozen<OfWidth<M["length"]>>): OfWidth<M["length"]> {
  return (b as Columns).map((column) => applied(a, column)) as OfWidth<M["length"]>;
}

const without = <T>(items: readonly T[], index: number): T[] => [...items.slice(0, index), ...items.slice(index + 1)];

function cofactor(m: Columns, column: number, row: number): f32 {
  const minor = expanded(without(m, column).map((kept) => without(kept, row)));
  return (column + row) % 2 ? -minor : minor;
}

function expanded(m: Columns): f32 {
  const first = m[0]!;
  return m.length === 1 ? first[0]! : sumOfProducts(first, first.map((_, row) => cofactor(m, 0, row)));
}

export function determinant(m: Mat): f32 {
  needSameWidth(m, m[0]);
  return expanded(m);
}

/** It is `undefined` if the determinant comes out as 0. */
export function inverse<M extends Mat>(m: M): OfWidth<M["length"]> | undefined {
  const adjugate: Columns = m.map((_, column) => m.map((_, row) => cofactor(m, row, column)));
  const whole = sumOfProducts(m[0], rowOf(adjugate, 0));
  if (whole === 0) return undefined;
  const reciprocal = 1 / whole;
  return adjugate.map((column) => column.map((x) => x * reciprocal)) as OfWidth<M["length"]>;
}
