// Work that is skipped for the rows that do not need it.

import { staticAssert, targetHas, warpAny } from "@tsuba/gpu/lang.js";
import { settle } from "./products.js";
import { shown } from "./region.js";
import { currentPlan, roleIs } from "./team.js";
import { awaitValues, type Tile } from "./tile.js";
import { keep, kept } from "./tracing.js";

/**
 * Runs `work` for the rows in which `condition` holds. It may run for other rows too, so it must do them no harm. It
 * can work on elements and reduce along rows, and must keep its results with `set` or `update`.
 */
export function forRowsWhere(condition: Tile<boolean, any, 1>, work: () => void): void {
  awaitValues(condition);
  staticAssert(
    condition.type === "bool" && condition.shape[1] === 1,
    `a condition on rows is one column of bools, and this is a tile of ${shown(condition.shape)} ${condition.type}`,
  );
  settle();
  keep("sums rows", true);
  const outer = kept("in rows");
  keep("in rows", true);
  // Warps can go their own ways only if each has whole rows, and the same ones in every tile.
  const canSkip = roleIs("compute") && targetHas(80) && currentPlan().warps?.across === 1;
  if (!canSkip || warpAny(condition.values.some((holds) => holds))) work();
  keep("in rows", outer);
}
