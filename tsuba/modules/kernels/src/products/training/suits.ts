// In a routine: whether a product suits the fused kernels.

import { multiprocessorCount } from "@tsuba/gpu/lang.js";
import type { bool, const_view } from "@tsuba/gpu/types.js";
import { vectorWidth } from "../../runs.js";
import { hasAlignedRows, isEmpty } from "../../staging.js";
import { TILE } from "./pieces.js";

/** Whether the copy engine can move all of each, in whole vectors. */
export const suitEngine = <T>(...matrices: const_view<T, 2>[]): bool =>
  matrices.every(
    (x) => hasAlignedRows<T>(x) && !isEmpty(x) && x.shape[1] % vectorWidth<T>() === 0 && x.strides[0] >= x.shape[1],
  );

/** With fewer of the fused products' large tiles, a plain product of smaller ones and a second pass are faster. */
export const fillsCard = ({ shape }: const_view<unknown, 2>): bool =>
  2 * ceilDiv(shape[0], TILE.rows) * ceilDiv(shape[1], TILE.columns) >= multiprocessorCount();
