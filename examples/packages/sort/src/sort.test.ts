import { toGpu } from "@tsuba/gpu/host.js";
import { expectEqual, random, test } from "@tsuba/test/index.js";
import { sorted, sortRows } from "./sort.js";

for (const length of [1, 100, 256]) {
  test(`sorts rows of ${length}`, () => {
    const values = random(length).normals(3 * length);
    const rows = toGpu(values);
    sortRows.launch({}, rows.reshape(3, length));
    for (let start = 0; start < values.length; start += length) values.subarray(start, start + length).sort();
    expectEqual(rows, values);
  });
}

test("sorts a long array", () => {
  const values = random(1).normals(10_000);
  expectEqual(sorted(values), values.toSorted());
});
