enum Mode { Plain, Clamped = 4 }
function log2(n: number): number { let bits = 0; while (n > 1) { n /= 2; bits++; } return bits; }
function make<T>(block: number, mode: Mode, apply: (v: T) => T) {
  const spec = { name: `scale_${block}`, block: [block, 1, 1], specialize: { WIDTH: 4 }, minBlocks: 2 } as const;
  return kernel(spec, (x: global_ptr<T>, by: f32, n: u32): void => {
    const { WIDTH } = spec.specialize;
    const i = (blockIdxX() << log2(block)) * WIDTH;
    if (mode === Mode.Clamped && targetSm() >= 80) x[i] = clamp(by, 0, 1);
    else if (i + WIDTH <= n) storeVec(x, i, loadVec(x, i, WIDTH).map(apply));
  });
}
export const scales = { wide: make<f32>(64, Mode.Plain, (v) => v * 2), all: [32].map((b) => make<f16>(b, 4, (v) => v)) };
