import type { const_ptr, f32, f64, i32, u32, u8 } from "@tsuba/gpu/types.js";
import { localArray, sharedArray } from "@tsuba/gpu/lang.js";
import { probe } from "./probe.js";

interface Hit {
  t: f32;
  id: u32;
}

function find(values: const_ptr<i32>, wanted: i32): u32 | undefined {
  for (let i = 0; i < 16; i++) if (values[i] === wanted) return i;
  return undefined;
}

const root = (x: f32): f32 | null => (x < 0 ? null : Math.sqrt(x));
const split = (x: i32): [i32, i32] | undefined => (x % 2 ? undefined : [x / 2, x]);
const orTen = (value: u32 = 10) => value;

probe("a result may be undefined or null", (put, { ints, s, x }) => {
  const found = find(ints, 30), lost = find(ints, 35), zero = find(ints, 10);
  put(found ?? -1, lost ?? -1, zero ?? -1, zero || -1, found! + 1, orTen(lost), orTen(zero)); // = 2, -1, 0, -1, 3, 10, 0
  put(+(lost === undefined), +(lost === null), +(lost == null), +(found === 2), +(lost !== 2)); // = 1, 0, 1, 1, 1
  put(root(s) ?? -1, root(x * 6) ?? -1, +(root(s) === null), +(root(s)! < 1), +(lost! < 1)); // = -1, 3, 1, 1, 0
  const [half, whole] = split(ints[0]) ?? [0, 0];
  put(half, whole, split(s)?.[0] ?? -1, split(ints[1])?.map((part) => part + 1)[1] ?? -1); // = 5, 10, -1, 21
  put([1, 2, 3].find((item) => item > x) ?? -1, [1, 2].find((item) => item < s) ?? -1); // = 2, -1
  put(+(typeof lost === "undefined"), +Number.isFinite(lost), +isNaN(lost!), +[1, lost].includes(undefined)); // = 1, 0, 1, 1
});

probe("a loop keeps the best so far", (put, { floats, n }) => {
  let best: Hit | undefined, previous: f32 | null = null, rises = 0, last;
  for (let i = 0; i < n; i++) {
    const t = Math.abs(floats[i] - 3.25);
    if (best === undefined || t < best.t) best = { t, id: i };
    if (previous !== null && t > previous) rises++;
    previous = t;
    if (t > 9) last = i;
  }
  put(best?.t ?? -1, best ? best.id : -1, rises, last ?? -1); // = 0.25, 2, 2, -1
  const search: { least?: u8; hit: Hit | null } = { least: undefined, hit: null };
  for (let i = 0; i < n; i++) {
    search.least ??= 7;
    if (i === 3) search.hit = { t: 1, id: i };
  }
  put(search.least!, search.hit!.t / 2, search.hit?.id ?? -1); // = 7, 0.5, 3
});

probe("a variable may start with no value", (put, { n, yes }) => {
  let first, second: { t: f32 } | undefined = { t: 1 };
  for (let i = 0; i < n; i++) {
    second = first;
    if (yes && i > 2) first = { t: i };
  }
  put(second?.t ?? -1); // = 3
});

probe("an optional record is shared", (put, { yes, n }) => {
  const point = { x: 1, y: 2 }, maybe = yes ? point : undefined, points = [{ x: 1 }, { x: 2 }], item = points[n - 4];
  if (maybe) maybe.x = 5;
  if (item) item.x += 5;
  put(point.x, points[1].x); // = 5, 7
  const fine: f64 | undefined = yes ? [0.1, 0.2][n - 5] : undefined;
  put(fine ?? 0); // = 0.1
});

probe("pointers and arrays may be undefined", (put, { yes, floats, n }) => {
  const shared = sharedArray<f32>(2), local = localArray<f32>(2).fill(4);
  shared[1] = 3;
  const none = yes ? undefined : floats, some = yes ? floats : undefined;
  put(+(none === undefined), none?.[0] ?? -1, some?.[1] ?? -1); // = 1, -1, 2
  put((yes ? shared : null)?.[1] ?? -1, (n > 1 ? local : undefined)?.[n - 4] ?? -1); // = 3, 4
  let later: const_ptr<f32> | undefined;
  if (n > 9) later = floats;
  put(+(later === undefined)); // = 1
});

type Edge = "clamp" | "wrap" | "zero";
const COSTS: Record<Edge, f64> = { clamp: 0.1, wrap: 2, zero: 3 };
const STEPS = { clamp: (i: i32) => i + 1, wrap: (i: i32) => i * 2, zero: () => 0 };
const EDGES: Edge[] = ["zero", "wrap", "clamp"];

const edgeOf = (code: u32): Edge => (code === 0 ? "clamp" : code === 1 ? "wrap" : "zero");

function unreachable(value: never): never {
  throw new Error(`unknown: ${value}`);
}

function bend(i: i32, edge: Edge): i32 {
  switch (edge) {
    case "clamp":
      return Math.max(i, 0);
    case "wrap":
      return i + 8;
    case "zero":
      return 0;
    default:
      return unreachable(edge);
  }
}

probe("strings are chosen at run time", (put, { n, s }) => {
  const edge = edgeOf(n - 4), counts = { clamp: 0, wrap: 0, zero: 0 };
  put(bend(s, edge), bend(s, EDGES[n - 3]), COSTS[edgeOf(n - 5)], STEPS[edge](s), edge.length); // = 5, 0, 0.1, -6, 4
  put(+(edge === EDGES[n - 4]), +(edge !== edgeOf(n)), EDGES.indexOf(edge), +(EDGES[n] === undefined)); // = 1, 1, 1, 1
  for (let i = 0; i < n; i++) counts[edgeOf(i)]++;
  put(counts.clamp, counts.wrap, counts.zero); // = 1, 1, 3
  let state: "start" | "digits" | "done" = "start", total = 0;
  for (let i = 0; state !== "done"; i++) {
    if (state === "start") state = i > 1 ? "digits" : "start";
    else if ((total += i) > n) state = "done";
  }
  const size: f32 | "auto" = n > 4 ? 3 : "auto";
  put(total, size === "auto" ? 0 : size / 2); // = 7, 1.5
});

type Shape = { kind: "circle"; radius: f32 } | { kind: "box"; sides: [f32, f32] } | { kind: "dot" };
type Reading = { kind: "whole"; value: i32 } | { kind: "real"; value: f32 };
type Outcome = { ok: true; value: f32 } | { ok: false; code: u32 };
const SHAPES: Shape[] = [{ kind: "dot" }, { kind: "circle", radius: 1 }, { kind: "box", sides: [2, 3] }];

function area(shape: Shape): f32 {
  switch (shape.kind) {
    case "circle":
      return 3 * shape.radius ** 2;
    case "box":
      return shape.sides[0] * shape.sides[1];
    case "dot":
      return 0;
  }
}

function grown(shape: Shape): Shape {
  if (shape.kind === "dot") return { kind: "circle", radius: 1 };
  if (shape.kind === "box") return { ...shape, sides: [shape.sides[1], shape.sides[0] + 1] };
  if (shape.kind === "circle") return shape.radius > 1 ? { kind: "box", sides: [1, 2] } : { ...shape, radius: 2 };
  return unreachable(shape);
}

const isCircle = (shape: Shape): shape is Shape & { kind: "circle" } => shape.kind === "circle";
const halved = (x: f32): Outcome => (x < 0 ? { ok: false, code: 7 } : { ok: true, value: x / 2 });

probe("records are told apart by a tag", (put, { n, s, x, yes }) => {
  let shape: Shape = { kind: "dot" };
  for (let i = 0; i < n; i++) {
    shape = grown(shape);
    put(area(shape)); // = 3, 12, 2, 4, 6
  }
  const picked = SHAPES[n - 4], { kind } = picked;
  put(area(picked), area(SHAPES[n - 3]), isCircle(picked) ? picked.radius / 2 : -1); // = 3, 6, 0.5
  put(+(kind === "circle"), +("radius" in shape), (shape as { radius?: f32 }).radius ?? -1); // = 1, 0, -1
  if (shape.kind === "box") shape.sides[0] = 10;
  put(area(shape)); // = 30
  const reading: Reading = yes ? { kind: "whole", value: 16777217 + s + 3 } : { kind: "real", value: x };
  put(reading.kind === "whole" ? (reading.value as f64) : 0); // = 16777217
  for (const outcome of [halved(x), halved(s)]) put(outcome.ok ? outcome.value : -outcome.code); // = 0.75, -7
  const shapes: Shape[] = [{ kind: "dot" }, { kind: "dot" }];
  shapes[n - 4] = { kind: "circle", radius: 2 };
  put(area(shapes[0]), area(shapes[1]), area(shapes[n - 4])); // = 0, 12, 12
});
