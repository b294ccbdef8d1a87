import { expectClose, expectEqual, random, test } from "@tsuba/test/index.js";
import { forward } from "./layer.js";

test("mixes each token's two best experts", () => {
  const [tokens, width, experts, k] = [33, 12, 5, 2];
  const { normals } = random(1);
  const [input, router, matrices] = [normals(tokens * width), normals(width * experts), normals(experts * width * width)];

  const [output, loads] = [new Float64Array(tokens * width), new Int32Array(experts)];
  for (let token = 0; token < tokens; token++) {
    const x = input.subarray(token * width, (token + 1) * width);
    const times = (matrix: Float32Array, columns: number) =>
      Array.from({ length: columns }, (_, j) => x.reduce((sum, value, i) => sum + value * matrix[i * columns + j], 0));
    const best = [...times(router, experts).entries()].sort((a, b) => b[1] - a[1]).slice(0, k);
    const total = best.reduce((sum, [, score]) => sum + Math.exp(score), 0);
    for (const [expert, score] of best) {
      const row = times(matrices.subarray(expert * width * width), width);
      row.forEach((value, j) => (output[token * width + j] += (Math.exp(score) / total) * value));
      loads[expert]++;
    }
  }

  const actual = forward({ width, experts, k, router, matrices }, input);
  expectEqual(actual.loads, loads);
  expectClose(actual.output, output, { atol: 1e-4 });
});
