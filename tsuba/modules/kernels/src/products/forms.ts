// The forms of kernel among which a matrix product chooses, on each target.

import { targetHas } from "@tsuba/gpu/lang.js";
import type { bool } from "@tsuba/gpu/types.js";

/** A turned operand is passed as its transpose, so that its rows are contiguous. */
export interface Turns {
  readonly a: boolean;
  readonly b: boolean;
}

export interface Form {
  /**
   * - `rounds` and `parts` are [Hopper's](./hopper/stages.ts).
   * - `wide` is [written with tiles](./kernels.ts). So is `loose`, which takes any strides, and is slow.
   * - `vector` is [the kernel for a few rows](./vectors.ts).
   */
  readonly kind: "rounds" | "parts" | "wide" | "loose" | "vector";
  /** The tile of the result. */
  readonly rows: number;
  readonly columns: number;
  /** It is built for so many of the first `LAYOUTS`. */
  readonly layouts: number;
  /** How far one step goes along the inner dimension. */
  readonly depth?: number;
  /** Of `parts`: the blocks that share a tile. */
  readonly cluster?: number;
  /** Of `rounds`: its threads store the results, so their rows need not be aligned. */
  readonly isUnaligned?: boolean;
  /** Of `wide` and `loose`: different blocks take parts of the inner dimension, and a second launch adds them. */
  readonly isSplit?: boolean;
  /** Of a `vector` form's block. */
  readonly warps?: number;
}

export const AS_IN_A_LAYER: Turns = { a: false, b: true };
/** A layer's, those of the gradients for its input and for its weights, and the one that is left. */
export const LAYOUTS: Turns[] = [AS_IN_A_LAYER, { a: false, b: false }, { a: true, b: false }, { a: true, b: true }];
const [LAYER, TOKENS, USUAL, ANY] = [1, 2, 3, 4];

export const isBuilt = ({ layouts }: Form, { a, b }: Turns): bool =>
  LAYOUTS.some((own, index) => index < layouts && own.a === a && own.b === b);

function formOf(kind: Form["kind"]) {
  return (rows: number, columns: number, layouts: number, more?: Partial<Form>): Form =>
    ({ kind, rows, columns, layouts, ...more });
}
const [rounds, parts, wide] = [formOf("rounds"), formOf("parts"), formOf("wide")];
const [loose, vector] = [formOf("loose"), formOf("vector")];

const LOOSE = loose(64, 64, ANY);
const VECTORS = [8, 16].map((rows) => vector(rows, 16, LAYER, { depth: 128, warps: 128 / rows }));
const FOR_MMA = [wide(128, 128, ANY), wide(64, 64, ANY), wide(64, 64, ANY, { isSplit: true })];
const FOR_WGMMA = [
  wide(128, 256, ANY),
  rounds(256, 128, USUAL),
  rounds(256, 128, USUAL, { isUnaligned: true }),
  rounds(192, 192, USUAL),
  ...[192, 160, 64].map((rows) => rounds(rows, 128, USUAL)),
  rounds(128, 192, USUAL),
  rounds(64, 192, TOKENS),
  rounds(128, 128, ANY),
  ...[224, 208, 176, 144, 112, 96, 80].map((rows) => rounds(rows, 128, TOKENS)),
  rounds(64, 64, ANY, { depth: 128 }),
  ...[16, 32].map((rows) => rounds(rows, 64, TOKENS, { depth: 128 })),
  ...[1, 2, 4].map((cluster) => parts(8, 64, TOKENS, { depth: 128, cluster })),
  ...[1, 4].map((cluster) => parts(32, 64, TOKENS, { depth: 128, cluster })),
  ...[64, 128].flatMap((rows) => [2, 4].map((cluster) => parts(rows, 128, USUAL, { cluster }))),
  ...[192, 256].map((rows) => parts(rows, 128, USUAL, { cluster: 2 })),
  parts(128, 128, USUAL, { cluster: 3 }),
  parts(128, 192, TOKENS, { cluster: 2 }),
  wide(64, 64, ANY, { depth: 128, isSplit: true }),
];

/** The first is for large products. */
export function formsFor(type: string): Form[] {
  if (!targetHas(80)) return [LOOSE, { ...LOOSE, isSplit: true }];
  if (type === "f32") return [...FOR_MMA, LOOSE];
  return [...(targetHas("90a") ? FOR_WGMMA : FOR_MMA), ...VECTORS, LOOSE];
}
