import { expectEqual, random, test } from "@tsuba/test/index.js";
import { addArrays } from "./add.js";

for (const n of [0, 1, 256, 1000]) {
  test(`adds ${n} pairs`, () => {
    const [a, b] = [random(1).floats(n), random(2).floats(n)];
    expectEqual(addArrays(a, b), a.map((value, i) => value + b[i]));
  });
}
