import type { f32, global_ptr, i32, u32 } from "@tsuba/gpu/types.js";
import { addr, unroll } from "@tsuba/gpu/lang.js";
import { probe } from "./probe.js";

probe("order of evaluation", (put, { ints, n }) => {
  let k: i32 = 1;
  const bump = (): i32 => (k += 10);
  put(k + bump() + k, (k = 2) + k++ * k); // = 23, 8
  const clear = (): i32 => (ints[0] = 0);
  put(ints[0] + clear() + ints[0]); // = 10
  ints[1] += (ints[1] = 1);
  let p = ints;
  p[2] = ((p = addr(ints, 4)), 7);
  put(ints[1], ints[2], p[0], n > 9 && bump() > 0 ? 1 : k); // = 21, 7, 50, 3
});

function find(values: global_ptr<i32>, count: u32, wanted: i32): i32 {
  for (let i = 0; i < count; i++) {
    switch (values[i]) {
      case 10:
        continue;
      case wanted:
        return i as i32;
    }
  }
  return -1;
}

function weight(x: f32) {
  if (x < 0) return 0.1;
  if (x > 9) return 1 / 3;
  return x > 1 ? 0.7 : 2;
}

probe("returns", (put, { ints, n, x, d }) => {
  put(find(ints, n, 30), find(ints, n, 10), weight(x), weight(x * 9) + d * 0); // = 2, -1, 0.7, 0.3333333333333333
});

probe("jumps in unrolled loops", (put, { n }) => {
  let sum = 0;
  outer: for (const i of unroll(9)) {
    if (i === 1) continue;
    for (const j of unroll(3, 0, -1)) {
      if (i === n) break outer;
      if (j + n === 6) continue outer;
      sum += i * j;
    }
  }
  done: {
    if (sum > 0) break done;
    sum = 0;
  }
  put(sum); // = 45
});

probe("loops whose tests have effects", (put, { ints, n }) => {
  let i = 0, rounds = 0;
  while (ints[i++] < 40) {
    if (i === 2) continue;
    rounds++;
  }
  const next = (): boolean => ++i < n + 3;
  do {
    if (i % 2) continue;
    rounds += 10;
  } while (next());
  for (let a = 0, b = 9; a < b; [a, b] = [a + 1, b - 2]) {
    const twice = a * 2;
    if (twice === 2) continue;
    rounds += 100;
  }
  put(i, rounds); // = 8, 222
});

enum Mode { Off, Low = 4, High, Both = Low | High }

probe("switch", (put, { n, x }) => {
  let seen = 0;
  switch (n as Mode) {
    default:
      seen += 1;
    case Mode.Off:
      seen += 10;
      break;
    case Mode.High:
      seen += 100;
    case Mode.Low:
      seen += 1000;
  }
  switch (true) {
    case x < 1: seen += 2; break;
    case x < 2: seen += 3;
    default: seen += 4;
  }
  const name: string = "b";
  switch (name) {
    case "a": seen = 0; break;
    case "b": if (n > 9) break; seen *= 2;
  }
  put(seen, Mode.Both); // = 2214, 5
});

function power(x: f32, times: number): f32 {
  return times === 0 ? 1 : x * power(x, times - 1);
}

function counter() {
  let count = 0;
  return () => ++count;
}

function repeat(times: u32, body: (i: u32) => void): void {
  for (let i = 0; i < times; i++) body(i);
}

probe("functions", (put, { x, n }) => {
  const next = counter(), scale = (by = 2, ...rest: number[]) => by * rest.length;
  let calls = 0;
  repeat(n, (i) => repeat(i, () => void calls++));
  repeat(n, () => void next());
  put(power(x, 3), next(), calls, scale(undefined, 1, 2, 3), hoisted()); // = 3.375, 6, 10, 6, 5
  function hoisted(): u32 {
    return n;
  }
  const tally = { total: 0, add(value: f32): void { this.total += value; } };
  tally.add(x);
  tally.add(2);
  put(tally.total); // = 3.5
});

probe("logical assignment and optional values", (put, { n, floats }) => {
  let a = n, b = n * 0;
  a &&= 7;
  b ||= 8;
  const options: { gain?: f32; inner?: { bias: f32 } } = {};
  const maybe: global_ptr<f32> | null = n > 9 ? floats : null;
  put(a, b, options.gain ?? 2, options.inner?.bias ?? 3, maybe?.[0] ?? 4, (maybe ?? floats)[1]); // = 7, 8, 2, 3, 4, 2
});
