import type { f32, u8 } from "@tsuba/gpu/types.js";
import { localArray } from "@tsuba/gpu/lang.js";
import { probe } from "./probe.js";

const TABLE = [5, 6];
const BYTES = new Uint8Array([7, 8]);
const ITEMS = [{ size: 1, at: [2, 3] }, { size: 4, at: [5, 6] }];

const doubled = (value: f32 = -1) => 2 * value;

probe("a read outside an array is undefined", (put, { n, s, x }) => {
  for (const array of [TABLE, BYTES, [x, x], localArray<f32>(2).fill(x)]) {
    let found = 0;
    for (const index of [n, s, n + 1000000000, n - 4]) {
      const value = array[index], [first = -1] = [array[index]];
      const absent = [value === undefined, array[index] == null, typeof value === "undefined", !value, first === -1];
      const more = [(array[index] ?? -1) < 0, (value || -1) < 0, doubled(value) < 0, !(value > -1), !Number.isFinite(value)];
      found = 100 * found + [...absent, ...more].reduce((sum, holds) => sum + (holds ? 1 : 0), 0);
    }
    put(found); // = 10101000, 10101000, 10101000, 10101000
  }
});

probe("a record outside an array is undefined", (put, { n }) => {
  const stored = localArray<{ size: f32 }>(2);
  stored[1].size = 4;
  for (const index of [n, n - 4]) {
    const item = ITEMS[index], loaded = stored[index];
    put(item ? item.size : -1, loaded === undefined ? -1 : loaded.size, ITEMS[index]?.at[1] ?? -1); // = -1, -1, -1
    put(item?.at?.[n] ?? -2, stored[index]?.size ?? -1); // = -2, -1, 4, 4, 6, -2, 4
  }
});

probe("a variable that holds such a read is falsy", (put, { n, floats }) => {
  let value = TABLE[0], count = 0;
  for (let i = 1; value; i++) {
    value = TABLE[i];
    count++;
  }
  put(count, doubled(floats[n]), doubled(count)); // = 2, 12, 4
});

function orFour(value?: number): number {
  value = value ?? 4;
  return value;
}

probe("undefined passes through variables, choices and arrays", (put, { n, yes }) => {
  let last = TABLE[n - 4], gaps = 0;
  for (let i = 0; i < n; i++) {
    if (last === undefined) gaps++;
    last = TABLE[i];
  }
  put(gaps, orFour(TABLE[n]), orFour(TABLE[n - 5]), TABLE[n] ?? TABLE[n - 1] ?? 9, (yes ? TABLE[n] : 0) ?? 8); // = 2, 4, 5, 9, 8
  const near = [n - 4, n - 3, n].map((i) => TABLE[i]), copied = [0, 0], records = [{ v: TABLE[n] }, { v: TABLE[0] }];
  let sum = 0;
  for (let k = 0; k < n - 1; k++) sum += near[k] ?? 100;
  for (let k = 0; k < 2; k++) copied[k] = TABLE[n - 4 + k];
  put(sum, copied[0] ?? -1, copied[1] ?? -1, records[n - 5].v ?? -1); // = 306, 6, -1, -1
  let item = ITEMS[n - 4];
  if (yes) item = ITEMS[n];
  put(item ? item.size : -1, ITEMS[n]?.at.reduce((a, b) => a + b) ?? -1, (typeof TABLE[n]).length); // = -1, -1, 9
});

probe("a cast to NonNullable converts", (put, { n }) => {
  put((n + 251) as NonNullable<u8 | undefined>); // = 0
});
