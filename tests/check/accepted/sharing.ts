import type { f16, f32, FixedArray, i32, local_ptr, u32, u8 } from "@tsuba/gpu/types.js";
import { addr, loadVec, localArray, reinterpret, sharedArray } from "@tsuba/gpu/lang.js";
import { probe } from "./probe.js";

interface Point { x: f32; y: f32 }

probe("a run-time index leaves each element its own type", (put, { n, x, d }) => {
  const mixed = [x, 0.3], records = [{ p: 16777217.0, q: d }, { p: -0.001, q: d }];
  put(mixed[1], records[0].p, mixed[n - 5], records[n & 1].q); // = 0.3, 16777217, 1.5, 0.1
  const counts = [16777217, 2147483647];
  counts[1] = (n + 252) * counts[1];
  put(counts[1], counts[0] * 100000, counts[n - 5]); // = 551903297279, 1677721700000, 16777217
  const long = [x, 0.1, 0.2, 0.3, 0.4, 0.5];
  put(long[1], long[n], loadVec(long, n - 5, 2)[0]); // = 0.1, 0.5, 1.5
});

probe("an element at a run-time index is the object itself", (put, { n, x }) => {
  const named = { x }, points = [{ x: 2 * x }, named], taken = points[n - 4];
  points[n - 4].x = 5;
  taken.x += 1;
  put(taken.x, named.x, points[0].x); // = 6, 6, 3
  const twice = [named, named];
  twice[n - 4].x = 7;
  const filled: i32[][] = Array(2).fill([1, 0]);
  filled[0][n - 4] = 8;
  put(twice[0].x, filled[1][1]); // = 7, 8
});

probe("rows, columns and the whole share their memory", (put, { n, x }) => {
  const grid = [[x, 0, 0], [0, 0, 0], [0, 0, 0]], i = n - 4, j = n - 3;
  grid[i][j] = 1;
  grid[0][j] = 2;
  grid[i][0] = 3;
  put(grid[1][j], grid[i - 1][2], grid[j - 1][j - 2], grid[0][0]); // = 1, 2, 3, 1.5
  const cross = [[x, 0], [0, 0]];
  cross[0][i - 1] = 4;
  cross[i - 1][0] += 1;
  cross[i][0] = 6;
  put(...cross.flat()); // = 5, 0, 6, 0
  const rows = [localArray<i32>(2), [1, 7]], own = Array.from({ length: 3 }, () => localArray<u8>(2));
  rows[i - 1][i] = 9;
  own[j][i] -= 1;
  put(rows[0][1], rows[i][i], own[2][1], own[i][i]); // = 9, 7, 255, 0
});

function scale(values: local_ptr<f32>, count: u32): void {
  for (let i = 0; i < count; i++) values[i] *= 2;
}

probe("a pointer to a literal sees its variables", (put, { n, x }) => {
  const values = [x, 2.5, 3.5], rest = addr(values, 1);
  values[1] += 1;
  scale(rest, n - 3);
  put(...values, values[n - 3]); // = 1.5, 7, 7, 7
  const points: Point[] = [{ y: 2, x }, { x: 3, y: 4 }], grid = [[x, x], [x, x]];
  scale(addr(grid[n - 4], 1), 1);
  put(reinterpret<f32>(points)[n - 4], ...grid.flat(), reinterpret<u32>([x as f16, 0 as f16])[0]); // = 2, 1.5, 1.5, 1.5, 3, 15872
});

function shift(p: Point, by: f32): void {
  p.x += by;
}

probe("an annotation gives a view, not a copy", (put, { n, x }) => {
  const counted = { x: n, y: 0 }, seen: Point = counted;
  counted.x += 1;
  const plain = { x: 0, y: 0 }, list = [{ x: 0, y: 0 }, { x: 1, y: 1 }];
  shift(plain, x);
  shift(list[n - 4], x);
  put(seen.x, plain.x, list[1].x, list[0].x); // = 6, 1.5, 2.5, 0
});

probe("a record that is changed and stored back", (put, { floats, n }) => {
  const global = reinterpret<Point>(floats), shared = sharedArray<Point>(2), local = localArray<Point>(2);
  const literal = [{ x: 0, y: 0 }, { x: 1, y: 2 }], i = n - 4;
  shared[1] = { x: 0, y: 0 };
  shared[i] = { x: 1, y: 2 };
  const a = global[i], b = shared[n - 4], c = local[i], d = literal[i];
  for (const p of [a, b, c, d]) shift(p, 0.5);
  global[i] = a;
  shared[i] = b;
  local[n - 4] = c;
  literal[i] = d;
  put(global[1].x, shared[1].x, local[1].x, literal[1].x); // = 3.5, 1.5, 0.5, 1.5
  for (let k = 0; k < n - 2; k++) {
    const p = global[k];
    for (let other = 0; other < 3; other++) p.y += global[other].x;
    global[k] = p;
  }
  const pairs = reinterpret<[f32, f32]>(floats), pair = pairs[i];
  pair[0] += pair[1];
  pairs[i] = pair;
  put(floats[1], floats[2]); // = 11.5, 17
});

probe("a swap may be spelled in any way", (put, { n }) => {
  const literal = [[1, 2], [3, 4]], stored = localArray<FixedArray<i32, 2>>(2), k = n - 4;
  stored[0][0] = 1;
  for (const g of [literal, stored]) {
    const before = k-1, kept = g[k-1];
    g[k - 1] = g[k];
    g[k] = kept;
    g[k][0] += 10;
    for (let i = 0; i < n - 3; i++) [g[before], g[i]] = [g[i], g[k + -1]];
    g[before][1] += 20;
    put(g[0][0], g[0][1], g[1][0]); // = 11, 22, 3, 11, 20, 0
  }
});

probe("a choice between arrays is one of them", (put, { n, x }) => {
  const even = [x, 0, 0], odd = [0.0, 0, 0];
  for (let step = 0; step < n - 1; step++) {
    const from = step & 1 ? odd : even, to = step & 1 ? even : odd;
    for (let i = 0; i < n - 2; i++) to[i] = from[i] + from[(i + 2) % 3];
    to[0] += 100;
  }
  put(...even); // = 507.5, 607.5, 409
  let pair = [1, 2], other = 0;
  pair = [3, n];
  [pair[1], other] = pair;
  put(other); // = 3
  const rows = [[1, 2], [3, 4]];
  rows[n - 5] = [5, 6];
  [rows[n - 4][1], other] = rows[1];
  put(other); // = 3
});

probe("a record that is kept in a local array is free of its buffer", (put, { floats, n }) => {
  const points = reinterpret<Point>(floats), cache = localArray<Point>(2);
  for (let i = 0; i < 2; i++) cache[i] = points[i];
  cache[n - 4].x += 10;
  const kept = points[0];
  points[0].x = 50;
  put(cache[1].x, points[1].x, kept.x); // = 13, 3, 1
});

enum Op { Add, Mul, Max = 5 }

probe("an enum's numbers lead back to its names", (put) => {
  put(Object.keys(Op).length / 2, +(Op[1] === "Mul"), +(Object.keys(Op)[2] === "5")); // = 3, 1, 1
});

interface Strip { rows: number; name: string; scale: (x: f32) => f32; layout: { lanes: number }; values: f32[] }

probe("fields that no round changes stay compile-time values", (put, { n, x, yes }) => {
  const step = (t: Strip): Strip => ({ ...t, values: t.values.map(t.scale) });
  let t: Strip = { rows: 3, name: "strip", scale: (v) => 2 * v, layout: { lanes: 2 }, values: [x, 1] };
  for (let i = 0; i < n; i++) t = step(t);
  if (yes) t = step(t);
  t = n > 9 ? step(t) : t;
  put(localArray<f32>(t.rows * t.layout.lanes).length, t.name.length, t.rows / 2, ...t.values); // = 6, 5, 1.5, 96, 64
});

probe("a function that is made again from the same values is unchanged", (put, { n, x }) => {
  const make = (layout: { rows: number }, total: f32) => ({
    total,
    size: () => layout.rows * 2,
    plus(more: f32): f32 { return this.total + more; },
  });
  let t = make({ rows: 4 }, x);
  for (let i = 0; i < n; i++) t = i % 2 ? make({ rows: 4 }, t.plus(1)) : make({ rows: 4 }, t.plus(10));
  put(localArray<f32>(t.size()).length, t.total); // = 8, 33.5
});

probe("an unchanged inner object is still shared", (put, { n }) => {
  const counts = { calls: 0 };
  let t = { counts, turn: 0 };
  for (let i = 0; i < n; i++) {
    t = { ...t, turn: t.turn + 2 };
    t.counts.calls += 1;
  }
  put(counts.calls, t.turn); // = 5, 10
});

probe("an unchanged constant takes the type that it is given", (put, { n }) => {
  const step = (t: { bits: u32; rows: u32 }) => ({ bits: t.bits, rows: t.rows });
  let t = { bits: 1, rows: 2 };
  for (let i = 0; i < n; i++) t = step(t);
  put(t.bits << 31, localArray<f32>(t.rows).length); // = 2147483648, 2
});

probe("a change may take many rounds to reach a part", (put, { n, x }) => {
  let line = { size: 2, taps: Array<number>(40).fill(0) };
  for (let i = 0; i < n * 8; i++) line = { size: line.size, taps: [...line.taps.slice(1).map((v) => v * 1), x + i] };
  put(line.taps[0], line.taps[39], localArray<f32>(line.size).length); // = 1.5, 40.5, 2
  let chain = Array.from({ length: 30 }, (_, i) => i);
  for (let i = 0; i < n * 6; i++) chain = chain.map((_, k) => (k < 29 ? chain[k + 1] - 1 : n));
  put(chain[0]); // = -24
});
