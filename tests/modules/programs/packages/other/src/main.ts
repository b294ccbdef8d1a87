import type { f32, global_ptr } from "@tsuba/gpu/types.js";
import { kernel } from "@tsuba/gpu/lang.js";

export const bump = kernel({ name: "bump", block: [1, 1, 1] } as const, (x: global_ptr<f32>): void => {
  x[0] += 100;
});

/** Its kernels differ in nothing that their specs show. */
export function makeStore(value: number) {
  return kernel({ name: "store", block: [1, 1, 1] } as const, (x: global_ptr<f32>): void => {
    x[0] = value;
  });
}

export const storeOne = makeStore(1);
