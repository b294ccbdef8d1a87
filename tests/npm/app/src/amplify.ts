import type { f32, global_ptr, view } from "@tsuba/gpu/types.js";
import { kernel, routine, threadIdxX } from "@tsuba/gpu/lang.js";
import { gain } from "@/gain";

export const makers = {
  adding: (amount: number) =>
    kernel({ name: `add_${amount}`, block: [4, 1, 1] }, (x: global_ptr<f32>): void => {
      x[threadIdxX()] += amount;
    }),
};

export const amplify = kernel({ name: "amplify", block: [4, 1, 1] }, (x: global_ptr<f32>): void => {
  x[threadIdxX()] = gain(x[threadIdxX()]);
});

export const twice = routine({ name: "twice" }, (x: view<f32, 1>) => {
  amplify.launch({ grid: 1 }, x.data);
  amplify.launch({ grid: 1 }, x.data);
});

export function fail(): never {
  throw new Error("in host code");
}
