// The types of elements, which have the kernel language's names.

import { wrong } from "./checks.js";

/** libtorch's number for each, its size in bytes, its name in safetensors, and the array in which the host gets it. */
export const DTYPES = {
  bool: { code: 11, size: 1, stored: "BOOL", array: Uint8Array },
  u8: { code: 0, size: 1, stored: "U8", array: Uint8Array },
  i8: { code: 1, size: 1, stored: "I8", array: Int8Array },
  u16: { code: 27, size: 2, stored: "U16", array: Uint16Array },
  i16: { code: 2, size: 2, stored: "I16", array: Int16Array },
  u32: { code: 28, size: 4, stored: "U32", array: Uint32Array },
  i32: { code: 3, size: 4, stored: "I32", array: Int32Array },
  u64: { code: 29, size: 8, stored: "U64", array: BigUint64Array },
  i64: { code: 4, size: 8, stored: "I64", array: BigInt64Array },
  f32: { code: 6, size: 4, stored: "F32", array: Float32Array },
  f64: { code: 7, size: 8, stored: "F64", array: Float64Array },
  f16: { code: 5, size: 2, stored: "F16", array: Float32Array },
  bf16: { code: 15, size: 2, stored: "BF16", array: Float32Array },
  f8e4m3: { code: 24, size: 1, stored: "F8_E4M3", array: Float32Array },
  f8e5m2: { code: 23, size: 1, stored: "F8_E5M2", array: Float32Array },
} as const;

export type DType = keyof typeof DTYPES;
export type TypedArray = (typeof DTYPES)[DType]["array"]["prototype"];

export const NAMES = Object.keys(DTYPES) as DType[];
export const BY_CODE = new Map(NAMES.map((name) => [DTYPES[name].code as number, name]));

export const isDType = (value: unknown): value is DType => typeof value === "string" && Object.hasOwn(DTYPES, value);
export const isFloat = (dtype: DType) => dtype.includes("f");
export const isNarrow = (dtype: DType) => isFloat(dtype) && DTYPES[dtype].size < 4;

export function checkDType(value: unknown, label: string): DType {
  if (isDType(value)) return value;
  throw wrong(label, `one of ${NAMES.join(", ")}`, value);
}
