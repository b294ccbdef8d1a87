import type { f32 } from "@tsuba/gpu/types.js";

export interface Rgb {
  red: f32;
  green: f32;
  blue: f32;
}

/** Close to a Gaussian. They add up to 1. */
export const BINOMIAL = [1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16];

/** By Rec. 709. Kernels and host code can both call it. */
export function luminance({ red, green, blue }: Rgb): f32 {
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}
