import type { global_ptr, u32, u8 } from "@tsuba/gpu/types.js";
import { blockIdxX, blockIdxY, ceilDiv, deviceMalloc, kernel, storeVec, threadIdxX, threadIdxY } from "@tsuba/gpu/lang.js";
import { shade } from "./trace.js";

const SIDE = 16;

export const paint = kernel(
  { name: "paint", block: [SIDE, SIDE], grid: (_pixels, width, height) => [ceilDiv(width, SIDE), ceilDiv(height, SIDE)] },
  (pixels: global_ptr<u8>, width: u32, height: u32): void => {
    const [column, row] = [blockIdxX() * SIDE + threadIdxX(), blockIdxY() * SIDE + threadIdxY()];
    if (column >= width || row >= height) return;
    const colour = shade(column, row, width, height).map((value) => Math.round(value) as u8);
    storeVec(pixels, 4 * (row * width + column), [...colour, 255]);
  },
);

/** Gives red, green, blue and alpha for each pixel. */
export function render(width: number, height: number): Uint8Array {
  const pixels = deviceMalloc<u8>(4 * width * height);
  paint.launch({}, pixels, width, height);
  return pixels.toHost();
}
