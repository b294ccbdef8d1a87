import { expectClose, random, test } from "@tsuba/test/index.js";
import { summarize } from "./summary.js";

for (const n of [0, 1, 257, 5000]) {
  test(`summarizes ${n} values`, () => {
    const values = random(n).normals(n, 3, 2);
    const expected = { sum: values.reduce((a, b) => a + b, 0), least: Math.min(...values), most: Math.max(...values) };
    expectClose(summarize(values), expected, { rtol: 1e-12 });
  });
}
