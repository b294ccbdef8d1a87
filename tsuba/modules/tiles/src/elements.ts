// The types of a tile's elements. A tile names its type, since a type argument cannot be kept in a record.

import { localArray, staticAssert } from "@tsuba/gpu/lang.js";
import {
  type f8e4m3, type f8e5m2, pack, type Packed, type Several, sharedTiles, type Tile as Swizzled,
} from "@tsuba/gpu/tensorcore.js";
import type { bf16, bool, f16, f32, f64, i16, i32, i64, i8, u16, u32, u64, u8 } from "@tsuba/gpu/types.js";

export interface Element {
  readonly bytes: number;
  /** Zeros, in one thread's registers. */
  array(length: number): any[];
  convert(value: any): any;
  packedArray(length: number): Packed<any>[];
  pack(values: any[]): Packed<any>;
  sharedTiles(count: number, rows: number, columns: number): Several<Swizzled<any>>;
}

/** The size is passed in because this also runs on the host, which has no `sizeOf<T>`. */
const elementFor = <T extends number>(bytes: number): Element => ({
  bytes,
  array: (length) => localArray<T>(length),
  convert: (value) => value as T,
  packedArray: (length) => localArray<Packed<T>>(length),
  pack: (values) => pack<T>(...values),
  sharedTiles: (count, rows, columns) => sharedTiles<T>(count, rows, columns),
});

const ELEMENTS: Record<string, Element> = {
  f32: elementFor<f32>(4),
  f16: elementFor<f16>(2),
  bf16: elementFor<bf16>(2),
  f64: elementFor<f64>(8),
  f8e4m3: elementFor<f8e4m3>(1),
  f8e5m2: elementFor<f8e5m2>(1),
  i8: elementFor<i8>(1),
  u8: elementFor<u8>(1),
  i16: elementFor<i16>(2),
  u16: elementFor<u16>(2),
  i32: elementFor<i32>(4),
  u32: elementFor<u32>(4),
  i64: elementFor<i64>(8),
  u64: elementFor<u64>(8),
  bool: { ...elementFor<u8>(1), array: (length) => localArray<bool>(length), convert: (value) => !!value },
};

export function elementOf(type: string): Element {
  staticAssert(ELEMENTS[type] !== undefined, "a tile holds numbers of a sized type, such as f32, or bools");
  return ELEMENTS[type];
}

export const isInteger = (type: string): boolean => type.startsWith("i") || type.startsWith("u");
export const isHalf = (type: string): boolean => type === "f16" || type === "bf16";

/** The type in which elements of this one are added up. */
export function sumTypeOf(type: string): string {
  if (!isInteger(type)) return type === "f64" ? "f64" : "f32";
  return elementOf(type).bytes < 4 ? "i32" : type;
}
