export const copy = kernel(
  { name: "copy", block: [32, 2, 1], requires: { sm: 80 }, grid: (v, n) => [ceilDiv(n, 32), v.shape[0]], expects: (v, n) => n % 4 === 0 } as const,
  (v: view<f32, 2>, n: u32, bias: const_ptr<bf16> | null): void => {
    const [rows, columns] = v.shape, i = threadIdxY(), j = blockIdxX() * 32 + threadIdxX();
    assert(n > 0, "empty");
    if (i >= rows || j >= columns) return;
    v.set(i, j, v.get(i, j) + (bias ? bias[j] : 0));
    console.log("at", i, v.data[v.strides[0]], reinterpret<u32>(v.data)[1]);
  },
);
