// The snake activation, `x + sin(f * x)² / f`, and its derivative.

import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";

export const BLOCK = 256;

export const snakeForward = kernel(
  { name: "snake_forward", block: [BLOCK, 1, 1] } as const,
  (x: const_ptr<f32>, y: global_ptr<f32>, frequency: f32, n: u32): void => {
    const i = blockIdxX() * BLOCK + threadIdxX();
    if (i >= n) return;
    const wave = Math.sin(frequency * x[i]);
    y[i] = x[i] + (wave * wave) / frequency;
  },
);

export const snakeBackward = kernel(
  { name: "snake_backward", block: [BLOCK, 1, 1] } as const,
  (x: const_ptr<f32>, dy: const_ptr<f32>, dx: global_ptr<f32>, frequency: f32, n: u32): void => {
    const i = blockIdxX() * BLOCK + threadIdxX();
    if (i < n) dx[i] = dy[i] * (1 + Math.sin(2 * frequency * x[i]));
  },
);
