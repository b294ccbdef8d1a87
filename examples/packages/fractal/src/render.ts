// The Mandelbrot set. index.html draws it through WebGPU, and the same kernel builds for CUDA and the CPU.

import type { f32, global_ptr, u32, u8 } from "@tsuba/gpu/types.js";
import { blockIdxX, blockIdxY, ceilDiv, kernel, storeVec, threadIdxX, threadIdxY } from "@tsuba/gpu/lang.js";

const SIDE = 16;
const ESCAPED = 256;
const PHASES = [3, 3.6, 4];
const SAMPLES = [-0.25, 0.25];

/** The point at the picture's centre, and the size of a pixel. */
interface Camera {
  x: f32;
  y: f32;
  step: f32;
}

/** How many rounds the point takes to escape, as a smooth number. It is 0 for one that stays. */
function escapeTime(cx: f32, cy: f32, rounds: u32): f32 {
  let [x, y]: [f32, f32] = [0, 0];
  for (let round = 0; round < rounds; round++) {
    [x, y] = [x * x - y * y + cx, 2 * x * y + cy];
    const size = x * x + y * y;
    if (size > ESCAPED) return (round as f32) + 5 - Math.log2(Math.log2(size));
  }
  return 0;
}

/** Writes red, green, blue and alpha for each pixel, from four samples. */
export const render = kernel(
  { name: "render", block: [SIDE, SIDE, 1], grid: (_, width, height) => [ceilDiv(width, SIDE), ceilDiv(height, SIDE)] },
  (pixels: global_ptr<u8>, width: u32, height: u32, camera: Camera, rounds: u32): void => {
    const column = blockIdxX() * SIDE + threadIdxX();
    const row = blockIdxY() * SIDE + threadIdxY();
    if (column >= width || row >= height) return;
    const colour = new Float32Array(3);
    for (const dy of SAMPLES) {
      for (const dx of SAMPLES) {
        const x = camera.x + (column - width * 0.5 + dx) * camera.step;
        const y = camera.y - (row - height * 0.5 + dy) * camera.step;
        const time = escapeTime(x, y, rounds);
        if (time > 0) for (let i = 0; i < 3; i++) colour[i] += 0.5 + 0.5 * Math.cos(PHASES[i] + 0.8 * Math.sqrt(time));
      }
    }
    const [red, green, blue] = [0, 1, 2].map((i) => (colour[i] * 63.75) as u8);
    storeVec(pixels, 4 * (row * width + column), [red, green, blue, 255]);
  },
);
