function total(values: f32[], ...more: number[]): f32 { return [...values, ...more].reduce((sum, x) => sum + x, 0); }
export const mix = kernel({ name: "mix", block: [32, 1, 1] } as const, (out: global_ptr<f32>, k: i32): void => {
  const grid = Array.from({ length: 2 }, (_, i) => new Float32Array(3).fill(i)), own = localArray<u16>(4);
  let best = -Infinity, p = addr(out, 2);
  rows: for (const row of grid) for (const j of unroll(0, row.length, 2)) {
    if (row[j] > out[k]) continue rows;
    best = Math.max(best, row[j] ** 2);
  }
  do { switch (k & 3) { case 0: own[k]++; default: p = addr(p, 1); break; case 2: continue; } } while (--k > 0);
  p[0] = total(grid[k & 1], best, own[1]) / Math.floor(k / 3);
});
