import type { bf16, const_view, f32, u32, view } from "@tsuba/gpu/types.js";
import { corner, productDepth, productTiles, store, stream, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";

/** `c = epilogue(a * b)`. With a `maxSm` of 80, any card runs the form for that generation. */
export function makeGemm(name: string, epilogue: (sum: f32, row: u32, column: u32) => f32, maxSm?: number) {
  const [rows, columns] = productTiles(maxSm)[0];
  return tileKernel(
    {
      name,
      maxSm,
      tile: [rows, columns],
      over: (_a, _b, c) => c.shape,
      expects: (a, b, c) => a.shape[1] === b.shape[0] && c.shape[0] === a.shape[0] && c.shape[1] === b.shape[1],
    },
    (a: const_view<bf16, 2>, b: const_view<bf16, 2>, c: view<bf16, 2>) => {
      const [[top, left], depth] = [corner(), productDepth<bf16>(maxSm)];
      const sums = zeros(c);
      stream(ceilDiv(a.shape[1], depth), (step) => [
        tileOf(a, [top, step * depth], [rows, depth]),
        tileOf(b, [step * depth, left], [depth, columns]),
      ]).forEach(([x, y]) => sums.addDot(x, y));
      store(c, sums.map(epilogue));
    },
  );
}

export const gemm = makeGemm("gemm", (sum) => sum);
