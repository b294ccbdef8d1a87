const ROWS = [[1, 2], [3, 4]];

kernel({ name: "pointers" }, (p: const_ptr<f32>, maybe: const_ptr<f32> | null, out: global_ptr<f32>, n: u32, v: view<f32, 1>): void => {
  const value = p[n];
  if (value === undefined) return; // error: unsupported
  out[0] = p[n] ?? 0; // error: unsupported
  if (typeof p[n] === "undefined") return; // error: unsupported
  out[0] = v.get(n) ?? 0; // error: unsupported

  // None of these asks about an index.
  if (p[n]) out[0] = maybe?.[n] ?? 0;
  const biased = (bias?: const_ptr<f32>) => {
    const b = bias ? bias[n] : undefined, c = bias?.[n];
    return (b ?? 0) + (c ?? 0);
  };
  const options = { bias: p[n] }, last: f32 | undefined = p[n];
  out[0] = biased(p) + biased() + (options.bias ?? 1) + (last ?? 1);
});

kernel({ name: "a pointer to what may be undefined" }, (out: global_ptr<f32>, n: u32): void => {
  const found = [ROWS[0][n], 5];
  addr(found, 0)[0] = 3; // error: unsupported
  out[0] = found[0] ?? 9;
});
