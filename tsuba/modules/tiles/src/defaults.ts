// Sizes that suit a matrix product on each target.

import { sizeOf, targetHas } from "@tsuba/gpu/lang.js";

const hasWgmma = (maxSm: number): boolean => targetHas("90a") && maxSm >= 90;

/** Tiles for a large product, as candidates for `tuned`. The first is usually the best. */
export function productTiles(maxSm = Infinity): [number, number][] {
  if (hasWgmma(maxSm)) return [[128, 256], [128, 192], [128, 128], [64, 256], [64, 128], [64, 64]];
  return targetHas(80) ? [[128, 128], [128, 256], [128, 64], [64, 64]] : [[64, 64], [32, 32]];
}

/** How far along the inner dimension one step of a product should go. Call it in the kernel's body. */
export const productDepth = <T>(maxSm = Infinity): number => (hasWgmma(maxSm) ? 128 : 64) / sizeOf<T>();
