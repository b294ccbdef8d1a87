import { joinAxes, type Kernel, scratch } from "@tsuba/gpu/lang.js";
import type { const_view, u32 } from "@tsuba/gpu/types.js";
import { hasAlignedRows, move, withColumns } from "../staging.js";

/** In a routine: `x`, or else a copy with aligned rows that zeros widen to `size`. */
export function widened<T>(x: const_view<T, any>, size: u32, zero: Kernel): const_view<T, any> {
  const last = x.shape.length - 1;
  const isReady = x.shape[last] === size && hasAlignedRows<T>(x);
  const spare = scratch<T, any>(withColumns(x, isReady ? 0 : size));
  if (x.shape[last] < size) zero.launch({}, joinAxes(spare, 0, -1), 0);
  if (!isReady) move(x, spare.slice(0, x.shape[last], last));
  return isReady ? x : spare;
}
