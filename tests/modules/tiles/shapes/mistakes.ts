import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { dot, fetch, store, stream, sum, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";

export const checked = tileKernel(
  { name: "checked", tile: [64, 128], over: (_a, _b, c) => c.shape },
  (a: const_view<f16, 2>, _b: const_view<bf16, 2>, c: view<f32, 2>) => {
    const sums = zeros([64, 128]);
    stream(4, (step) => [tileOf(a, [0, step], [64, 32]), tileOf(a, [step, 0], [32, 128])]).forEach(([x, y]) => {
      sums.addDot(x, y);
      dot(y.transposed(), x.transposed());
      // @ts-expect-error: the inner sizes differ.
      dot(x, x);
      // @ts-expect-error: the product has another shape.
      sums.addDot(x, x.transposed());
    });
    sums.div(sum(sums, 1)).add(sum(sums, 0));
    // @ts-expect-error: the rows differ.
    sums.add(zeros([32, 128]));
    // @ts-expect-error: the region has another shape.
    store(tileOf(c, [0, 0], [64, 64]), sums);
    // @ts-expect-error: a shared tile must be loaded first.
    store(c, fetch(a));
    store(c, sums);
  },
);

// @ts-expect-error: the kernel takes three arguments.
checked.launch({});
