// The matrix product of two tiles, by the fastest instructions that the target has for their types and shapes.

import { flowPath, staticAssert, targetHas, unroll } from "@tsuba/gpu/lang.js";
import { intrinsic, subtile, wgmma, wgmmaCommit } from "@tsuba/gpu/tensorcore.js";
import type { u32 } from "@tsuba/gpu/types.js";
import { elementOf, isHalf, isInteger, sumTypeOf } from "./elements.js";
import { addByMma } from "./fragments.js";
import { layoutFor, newValues, packHalves, paddedValues, valueAt } from "./held.js";
import { slotOf, slotsOf, times } from "./layout.js";
import { addPlainProduct, type Factor as PlainFactor, sliceBytes } from "./plain.js";
import { type Product, reserveShared } from "./plan.js";
import { awaitProducts, beforeProduct, noteStart, productsSoFar, settle } from "./products.js";
import { hasField, shown } from "./region.js";
import { elementIn, open, partOf, share, type SharedTile } from "./shared.js";
import { currentPlan, roleIs } from "./team.js";
import { awaitValues, conformed, isTile, makeTile, type Tile, zeros } from "./tile.js";
import { keep, kept, note, notesOf, refuse } from "./tracing.js";

export type Factor<T = any, Rows extends number = any, Columns extends number = any> =
  | SharedTile<T, Rows, Columns>
  | Tile<T, Rows, Columns>;

export interface DotOptions {
  /** Lets the tensor cores multiply f32, of which they read only the first 11 significant bits. */
  readonly tf32?: boolean;
  /** For `addDot`: sums the product by itself, and adds that in f32. Tensor cores keep few bits of FP8's sums. */
  readonly promote?: boolean;
  /** The same, and multiplies the product first: by one tile of one column for each equal part of its columns. */
  readonly scales?: readonly Tile<any>[];
  /** For `addDot`: the step does not use these sums again, so a `wait` for an earlier product lets this one run on. */
  readonly background?: boolean;
}

/** How far one instruction goes along the inner dimension. */
const STEP_BYTES = 32;

const isFloat8 = (type: string) => type.startsWith("f8");
const isInteger8 = (type: string) => type === "i8" || type === "u8";

const asFactor = (given: any): Factor =>
  hasField(given, "spans") ? given : refuse("a product takes tiles", "get them from `stream`, `fetch` or `load`");

function check(sums: Tile<any>, left: Factor, right: Factor): void {
  const [[rows, depth], [inner, columns]] = [left.shape, right.shape];
  staticAssert(
    depth === inner,
    `a tile of ${shown(left.shape)} cannot be multiplied by one of ${shown(right.shape)}`,
    "the first one's columns must equal the second one's rows; `transposed()` turns a tile",
  );
  staticAssert(
    left.type === right.type || [isFloat8, isInteger8].some((isKind) => isKind(left.type) && isKind(right.type)),
    `a tile of ${left.type} cannot be multiplied by one of ${right.type}`,
    `convert one of them, as in \`.to<${right.type}>()\``,
  );
  staticAssert(
    sums.shape[0] === rows && sums.shape[1] === columns,
    `a product of ${shown([rows, columns])} cannot be added to a tile of ${shown(sums.shape)}`,
  );
  staticAssert(
    sums.type === sumTypeOf(left.type),
    `products of ${left.type} are added up in ${sumTypeOf(left.type)}, and this tile holds ${sums.type}`,
    `make it with \`zeros<${sumTypeOf(left.type)}>\``,
  );
}

function suitsTensorCores(left: Factor, right: Factor, { tf32 = false }: DotOptions): boolean {
  const { type, shape } = left;
  const hasType = isHalf(type) || isFloat8(type) || isInteger8(type) || (type === "f32" && tf32);
  return hasType && (shape[1] * elementOf(type).bytes) % STEP_BYTES === 0 && Math.min(shape[0], right.shape[1]) > 1;
}

/** `wgmma` takes swizzled tiles. It can turn only halves, and those only in whole panels. */
function isWgmmaOperand({ type, stored, start, isTransposed }: SharedTile, hasDepthInRows: boolean): boolean {
  const { bytes } = elementOf(type);
  const [row, column] = isTransposed ? [start[1], start[0]] : start;
  if (stored[0] % 8 !== 0 || (stored[1] * bytes) % STEP_BYTES !== 0 || row % 8 !== 0) return false;
  return hasDepthInRows ? (column * bytes) % STEP_BYTES === 0 : bytes === 2 && (column * bytes) % 128 === 0;
}

function suitsWgmma(left: Factor, right: SharedTile): boolean {
  const [rows, columns] = [left.shape[0], right.shape[1]];
  return (
    rows % 64 === 0 && columns <= 256 && columns % (isInteger(right.type) && columns > 32 ? 16 : 8) === 0 &&
    isWgmmaOperand(right, right.isTransposed) &&
    (isTile(left) || isWgmmaOperand(left as SharedTile, !(left as SharedTile).isTransposed))
  );
}

function plainFactorOf(factor: Factor): PlainFactor {
  if (!isTile(factor)) return (row, column) => elementIn(factor as SharedTile, row, column);
  return { layout: (factor as Tile).layout, values: paddedValues(factor as Tile, 0) };
}

function addByArithmetic(sums: Tile<any>, left: Factor, right: Factor): void {
  settle();
  const close = open([left, right].filter((factor) => !isTile(factor)) as SharedTile[]);
  const product: Product = { shape: sums.shape, usesCores: false, suitsWgmma: false, hasLeftInRegisters: false };
  if (roleIs("plan")) note("products", product);
  reserveShared(sliceBytes());
  if (roleIs("compute")) addPlainProduct(sums, plainFactorOf(left), plainFactorOf(right), left.shape[1]);
  close(false);
}

/** The widest product that fits in a warpgroup's registers beside sums of its own size. */
const WIDEST_PROMOTED = 208;

function addPromoted(sums: Tile<any>, left: Factor, right: Factor, { tf32 = false, scales }: DotOptions): void {
  const [rows, columns] = sums.shape;
  const parts = columns > WIDEST_PROMOTED && columns % 16 === 0 ? 2 : 1;
  const [width, count] = [columns / parts, scales?.length ?? 1];
  staticAssert(sums.type === "f32", "`promote` and `scales` are for sums in f32");
  staticAssert(
    count === 1 || columns % (8 * count) === 0,
    `${count} scales do not divide ${columns} columns into parts that are multiples of 8`,
  );
  staticAssert(
    (scales ?? []).every((scale) => isTile(scale) && scale.shape[0] === rows && scale.shape[1] === 1),
    `each of the \`scales\` is a tile of ${shown([rows, 1])}`,
  );
  // A part of the columns is then a part of each thread's own values.
  if (parts > 1 || count > 1) keep("sums rows", true);
  const product = zeros([rows, width]);
  for (const part of unroll(parts)) {
    const columnsOfPart = right.slice([0, part * width], [right.shape[0], width]);
    addProduct(product, left, columnsOfPart, { tf32 }, false, false, part > 0);
    // The plan counts registers by the products, and this one has its own beside the sums.
    if (roleIs("plan")) note("products", notesOf("products").at(-1));
    awaitValues(sums);
    if (!roleIs("compute")) continue;
    const { layout, values } = sums;
    const [inPart, perScale] = [slotsOf(product.layout.axes[1]), slotsOf(layout.axes[1]) / count];
    for (const index of unroll(count)) {
      const scale = scales && conformed(scales[index], layout);
      const first = Math.max(part * inPart, index * perScale);
      const end = Math.min((part + 1) * inPart, (index + 1) * perScale);
      if (first >= end) continue;
      times(slotsOf(layout.axes[0]), (row) =>
        times(end - first, (at) => {
          const [slot, term] = [slotOf(layout, row, first + at), valueAt(product, row, first - part * inPart + at)];
          values[slot] = scale ? term * valueAt(scale, row, 0) + values[slot] : term + values[slot];
        }));
    }
  }
}

/** Zero, which the assembler cannot tell. */
const hiddenZero = intrinsic({ ptx: "{ .reg .u32 z; mov.u32 z, %%nctaid.z; shr.u32 %0, z, 16; }" }, (): u32 => 0);

/**
 * Without `accumulates` the product overwrites the sums. They must then be zeros, unless `isReused`.
 * That also keeps the assembler from starting this product in more registers while the last is being read.
 */
export function addProduct(
  sums: Tile<any>,
  given: Factor,
  other: Factor,
  options: DotOptions,
  accumulates: boolean,
  runsOn = accumulates,
  isReused = false,
): void {
  check(sums, asFactor(given), asFactor(other));
  if (options.promote || options.scales) {
    staticAssert(accumulates, "`promote` and `scales` are for `addDot`");
    return addPromoted(sums, given, other, options);
  }
  if (!targetHas(80) || !suitsTensorCores(given, other, options)) {
    if (isReused) sums.update(() => 0);
    return addByArithmetic(sums, given, other);
  }
  // The sums of one product, packed as halves, are the left operand of the next.
  const staysInRegisters = isTile(given) && isHalf(given.type);
  const left = isTile(given) && !staysInRegisters ? share(given as Tile) : given;
  const right = isTile(other) ? share(other as Tile) : (other as SharedTile);
  const product: Product = {
    shape: sums.shape,
    usesCores: true,
    suitsWgmma: suitsWgmma(left, right),
    hasLeftInRegisters: staysInRegisters,
  };
  if (roleIs("plan")) note("products", product);

  const isComputed = roleIs("compute");
  const hasGroups = isComputed && currentPlan().hasProducer && sums.shape[0] * 2 === currentPlan().threads;
  const byWgmma = hasGroups && product.suitsWgmma;
  const packed = isComputed && staysInRegisters ? packedOf(left as Tile) : undefined;
  if (isComputed && !byWgmma) settle();
  if (isComputed && !byWgmma && isReused) sums.update(() => 0);
  const close = open(staysInRegisters ? [right] : [left as SharedTile, right], runsOn);
  noteStart(runsOn && (!accumulates || options.background === true));
  if (byWgmma) {
    beforeProduct();
    const rows = packed ?? subtile(partOf(left as SharedTile), 64 * kept("group"), 0, 64, left.shape[1]);
    wgmma(sums.values, rows, partOf(right), { accumulate: isReused ? hiddenZero() !== 0 : accumulates });
    wgmmaCommit();
  } else if (isComputed) addByMma(sums, packed ?? (left as SharedTile), right);
  if (!runsOn) settle();
  close(byWgmma && runsOn);
}

function packedOf(tile: Tile<any>) {
  if (tile.packed !== undefined) return tile.packed;
  settle();
  return packHalves(tile, tile.type, elementOf(tile.type).packedArray(tile.values.length / 2));
}

/** The matrix product, in f32, or in i32 for integers. To add it to a tile, use that tile's `addDot`. */
export function dot<T, Rows extends number, Depth extends number, Columns extends number>(
  left: Factor<T, Rows, Depth>,
  right: Factor<NoInfer<T>, NoInfer<Depth>, Columns>,
  options?: DotOptions,
): Tile<number, Rows, Columns>;
export function dot(left: any, right: any, options: DotOptions = {}) {
  return newProduct(left, right, options, false);
}

export interface Pending<Rows extends number = any, Columns extends number = any> {
  /** Waits for this product, and not for those that were started after it. */
  wait(): Tile<number, Rows, Columns>;
}

/** Starts a `dot`. On Hopper it runs on while the kernel starts others, or works on the results of earlier ones. */
export function startDot<T, Rows extends number, Depth extends number, Columns extends number>(
  left: Factor<T, Rows, Depth>,
  right: Factor<NoInfer<T>, NoInfer<Depth>, Columns>,
  options?: DotOptions,
): Pending<Rows, Columns>;
export function startDot(left: any, right: any, options: DotOptions = {}): Pending {
  const sums = newProduct(left, right, options, true);
  const [count, path] = [productsSoFar(), flowPath()];
  return {
    wait() {
      awaitProducts(count, path);
      return sums;
    },
  };
}

function newProduct(first: any, second: any, options: DotOptions, runsOn: boolean) {
  const [left, right] = [asFactor(first), asFactor(second)];
  const [type, shape] = [sumTypeOf(left.type), [left.shape[0], right.shape[1]]];
  const sums = makeTile(type, shape, [left.spans[0], right.spans[1]], () => {
    const layout = layoutFor(shape);
    return { layout, values: newValues(layout, type) };
  });
  addProduct(sums, left, right, options, false, runsOn);
  return sums;
}
