// Which thread holds which element of a tile, and in which of its registers.
//
// Each coordinate of an element is a number with mixed digits. A digit counts either a thread's own registers, or the
// threads. So each operation is written once, for all layouts.

import { unroll } from "@tsuba/gpu/lang.js";
import type { bool, u32 } from "@tsuba/gpu/types.js";
import { team } from "./team.js";

export const WARP = 32;

export interface Digit {
  readonly size: number;
  /** How many threads apart its values are, or 0 if one thread holds them all. */
  readonly stride: number;
}

export interface Axis {
  readonly size: number;
  /** The fastest comes first. They may count past `size`, and what they reach there is no part of the tile. */
  readonly digits: readonly Digit[];
}

/** Threads that differ in no digit of either axis hold copies of the same elements. */
export interface Layout {
  readonly axes: readonly [rows: Axis, columns: Axis];
  /** Whether the registers go in squares of 2 by 2, as the tensor cores keep their sums, and not row by row. */
  readonly isPaired: boolean;
}

/** A digit that counts a thread's own registers. */
export const own = (size: number): Digit => ({ size, stride: 0 });

/** The axis that a reduction leaves. */
export const SINGLE: Axis = { size: 1, digits: [] };

export const countOf = (digits: readonly Digit[]): number => digits.reduce((count, { size }) => count * size, 1);

/** How many places along the axis one thread holds. These are its slots. */
export const slotsOf = (axis: Axis): number => countOf(axis.digits.filter(({ stride }) => stride === 0));

/** How many values one thread holds. */
export const valuesOf = ({ axes }: Layout): number => slotsOf(axes[0]) * slotsOf(axes[1]);

/** Whether the digits count past the axis' size. */
export const isPadded = (axis: Axis): boolean => countOf(axis.digits) > axis.size;

/** Whether a place is part of the tile. */
export const isWithin = (axis: Axis, place: number): bool => !isPadded(axis) || place < axis.size;

/** How many neighbouring places one thread holds together. */
export const runOf = ({ digits }: Axis): number => (digits.length > 0 && digits[0].stride === 0 ? digits[0].size : 1);

/** This thread's value of a digit that counts threads. */
export function valueOf({ size, stride }: Digit): number {
  const { thread, threads } = team();
  const above = stride === 1 ? thread : Math.floor(thread / stride);
  return size * stride === threads ? above : above % size;
}

/** Where along the axis this thread's first slot lies. */
export const firstPlaceOf = ({ digits }: Axis): number =>
  digits.reduce(
    (place, digit, i) => (digit.stride > 0 ? place + valueOf(digit) * countOf(digits.slice(0, i)) : place),
    0,
  );

/** How far a slot lies from the first. It is the same in all threads, and a constant in the generated code. */
export function offsetOf(axis: Axis, slot: number): number {
  return stepsOf(axis).reduce((offset, { size, below, weight, isLast }) => {
    const above = below === 1 ? slot : Math.floor(slot / below);
    return offset + (isLast ? above : above % size) * weight;
  }, 0);
}

/** For each digit that counts registers: how many slots, and how many places, one step of it is. */
function stepsOf({ digits }: Axis) {
  const steps = [];
  let [below, weight] = [1, 1];
  for (const { size, stride } of digits) {
    if (stride === 0) steps.push({ size, below, weight, isLast: false });
    [below, weight] = [stride === 0 ? below * size : below, weight * size];
  }
  if (steps.length > 0) steps.at(-1)!.isLast = true;
  return steps;
}

/** Where along the axis this thread's slot lies. */
export const placeOf = (axis: Axis, slot: number): number => firstPlaceOf(axis) + offsetOf(axis, slot);

/** Where in its values a thread keeps the element with these slots of the two axes. */
export function slotOf({ axes, isPaired }: Layout, row: number, column: number): number {
  const columns = slotsOf(axes[1]);
  if (!isPaired) return row * columns + column;
  const index = Math.floor(row / 2) * 2 * columns + Math.floor(column / 2) * 4 + (row % 2) * 2 + (column % 2);
  // The remainder changes nothing. It spares the compiler a proof that it does not always find.
  return index % (slotsOf(axes[0]) * columns);
}

/** The axis whose places are the runs of `width` places of this one. */
export function inRuns({ size, digits }: Axis, width: number): Axis {
  if (width === 1) return { size, digits };
  const rest = digits[0].size === width ? [] : [own(digits[0].size / width)];
  return { size: Math.ceil(size / width), digits: [...rest, ...digits.slice(1)] };
}

export const withAxis = ({ axes }: Layout, axis: number, to: Axis): Layout => ({
  axes: axis === 0 ? [to, axes[1]] : [axes[0], to],
  isPaired: false,
});

/** Whether a thread has the same slots of both axes. */
export const isSameAxis = (a: Axis, b: Axis): boolean =>
  a.size === b.size &&
  a.digits.length === b.digits.length &&
  a.digits.every(({ size, stride }, i) => size === b.digits[i].size && stride === b.digits[i].stride);

/** The digits of a thread's index that the layout does not use. */
function spareDigits({ axes }: Layout, threads: number): Digit[] {
  const used = axes.flatMap(({ digits }) => digits).filter(({ size, stride }) => stride > 0 && size > 1);
  const ordered = [
    { size: 1, stride: 1 },
    ...used.toSorted((a, b) => a.stride - b.stride),
    { size: 1, stride: threads },
  ];
  return unroll(ordered.length - 1)
    .map((i) => ordered[i].size * ordered[i].stride)
    .map((stride, i) => ({ size: ordered[i + 1].stride / stride, stride }))
    .filter(({ size }) => size > 1);
}

/** Whether this thread is the first of those that hold copies of its elements. It alone writes them to memory. */
export const isFirstCopy = (layout: Layout): bool =>
  spareDigits(layout, team().threads).every((digit) => valueOf(digit) === 0);

/** The most rounds of a plain loop that are unrolled in the generated code. */
const LONGEST_UNROLLED = 64;

/** Calls `visit` for each number below `count`. It is compiled once, and only the generated code is unrolled. */
export function times(count: number, visit: (index: number) => void): void {
  if (count === 1) return visit(0);
  if (count <= LONGEST_UNROLLED) {
    for (let index: u32 = 0; index < count; index++) visit(index);
    return;
  }
  times(Math.ceil(count / LONGEST_UNROLLED), (group) => {
    for (let member: u32 = 0; member < LONGEST_UNROLLED; member++) {
      const index = group * LONGEST_UNROLLED + member;
      if (count % LONGEST_UNROLLED === 0 || index < count) visit(index);
    }
  });
}

export const powerOfTwoFrom = (number: number): number => 2 ** Math.ceil(Math.log2(number));

/** The widest access to memory. */
export const VECTOR_BYTES = 16;

/**
 * The layout in which memory is fastest: a thread holds runs of up to `widest` elements of a row, and neighbouring
 * threads hold neighbouring runs. It takes the fewest registers, and then keeps each row within a warp if it can.
 */
export function runsLayout(rows: number, columns: number, widest: number, threads: number): Layout {
  const share = Math.ceil((rows * columns) / threads);
  const run = Math.min(widest, powerOfTwoFrom(columns), powerOfTwoFrom(share));
  const slotsWith = (across: number) => [Math.ceil((rows * across) / threads), Math.ceil(columns / (run * across))];
  const cost = (across: number) => slotsWith(across)[0] * slotsWith(across)[1];
  const wholeWarps = unroll(2, threads / WARP + 1)
    .map((warps) => warps * WARP)
    .filter((count) => threads % count === 0);
  const choices = columns === 1 ? [1] : rows === 1 ? [threads] : [32, 16, 8, ...wholeWarps, 4, 2, 1];
  const across = choices.reduce((best, count) => (cost(count) < cost(best) ? count : best));
  const [down, along] = slotsWith(across);
  const axisOf = (size: number, digits: Digit[]): Axis =>
    size === 1 ? SINGLE : { size, digits: digits.filter((digit) => digit.size > 1) };
  return {
    axes: [
      axisOf(rows, [{ size: threads / across, stride: across }, own(down)]),
      axisOf(columns, [own(run), { size: across, stride: 1 }, own(along)]),
    ],
    isPaired: false,
  };
}

/** The threads for a kernel with this tile. Each gets 16 elements, or more in a very large tile. */
export function threadsFor([rows, columns]: readonly number[]): number {
  const warps = Math.ceil((rows * columns) / (16 * WARP));
  return WARP * (warps <= 8 ? warps : Math.min(Math.max(Math.ceil(warps / 2), 8), 32));
}
