// In a routine: brings the arrays of a matrix product into the shapes and layouts that its kernels take.

import { type AnyView, canJoinAxes, joinAxes, sizeOf, swapAxes, unroll } from "@tsuba/gpu/lang.js";
import type { bool, const_view } from "@tsuba/gpu/types.js";
import { RANK, type Rank, withRank } from "../copy.js";

export const [ROW, COLUMN] = [RANK - 2, RANK - 1];
export const BATCH_AXES = unroll(ROW);

export const turned = <V extends AnyView>(matrices: V, isTurned: bool = true): V =>
  isTurned ? swapAxes(matrices, ROW, COLUMN) : matrices;

/** Keeps one of the matrices that a stride of 0 repeats. */
export const withoutRepeats = <T>(matrices: const_view<T, Rank>): const_view<T, Rank> =>
  BATCH_AXES.reduce((kept, axis) => kept.slice(0, kept.strides[axis] === 0 ? 1 : kept.shape[axis], axis), matrices);

export const isOneMatrix = <T>(matrices: const_view<T, Rank>): bool =>
  BATCH_AXES.every((axis) => matrices.shape[axis] === 1);

/** Whether its columns, and not its rows, are contiguous. */
export const liesTurned = <T>({ shape, strides }: const_view<T, Rank>): bool =>
  strides[ROW] === 1 && (strides[COLUMN] !== 1 || shape[COLUMN] === 1);

/** Whether its rows start in the middle of the cache's lines, so that each piece of one takes two requests. */
export const isSkewed = <T>({ shape, strides }: const_view<T, Rank>): bool =>
  shape[ROW] > 1 && (strides[ROW] & (128 / sizeOf<T>() - 1)) !== 0;

/** Whether its matrices are those of the batch, in order and evenly spaced, or just one. */
export const isBatch = <T>(matrices: const_view<T, Rank>, batch: readonly number[]): bool =>
  isOneMatrix(matrices) ||
  (BATCH_AXES.every((axis) => matrices.shape[axis] === batch[axis]) && canJoinAxes(matrices, 0, ROW - 1));

export const asBatch = <V extends AnyView>(matrices: V): any => joinAxes(matrices, 0, ROW - 1);

/** All the rows of a batch as one matrix. */
export const stacked = <V extends AnyView>(matrices: V): V => withRank(joinAxes(matrices, 0, ROW), RANK);
