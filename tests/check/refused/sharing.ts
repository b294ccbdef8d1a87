interface Point { x: f32; y: f32 }
const ORIGIN = { x: 0, y: 0 };

kernel({ name: "write-backs" }, (ps: global_ptr<Point>, out: global_ptr<f32>, i: u32, j: u32): void => {
  const elsewhere = ps[i];
  elsewhere.x += 1; // error: aliasing
  ps[j] = elsewhere;
});

kernel({ name: "read too early" }, (ps: global_ptr<Point>, out: global_ptr<f32>, i: u32): void => {
  const p = ps[i];
  p.x += 1; // error: aliasing
  out[0] = ps[i].x;
  ps[i] = p;
});

kernel({ name: "two copies of what may be one" }, (ps: global_ptr<Point>, i: u32, j: u32): void => {
  const p = ps[i], q = ps[j];
  p.x += 1; // error: aliasing
  ps[i] = p;
  ps[j] = q;
});

kernel({ name: "a write that the copy would undo" }, (ps: global_ptr<Point>, i: u32): void => {
  const p = ps[i];
  p.x = 7;
  ps[i].y = 5; // error: aliasing
  ps[i] = p;
});

kernel({ name: "changed again" }, (ps: global_ptr<Point>, i: u32): void => {
  const p = ps[i];
  p.x += 1;
  ps[i] = p;
  p.y += 1; // error: aliasing
});

kernel({ name: "a moved index" }, (ps: global_ptr<Point>, i: u32): void => {
  const p = ps[i];
  p.x += 1; // error: aliasing
  i++;
  ps[i] = p;
});

kernel({ name: "a way out" }, (ps: global_ptr<Point>, i: u32): void => {
  const p = ps[i];
  p.x += 1; // error: aliasing
  if (p.y < 0) return;
  ps[i] = p;
});

kernel({ name: "a barrier between", block: 2 }, (): void => {
  const ps = sharedArray<Point>(2), p = ps[threadIdxX()];
  p.x += 1; // error: aliasing
  syncthreads();
  ps[threadIdxX()] = p;
});

kernel({ name: "the next round" }, (ps: global_ptr<Point>, n: u32): void => {
  let last: Point = { x: 0, y: 0 };
  for (let i = 0; i < n; i++) {
    ps[i] = last;
    last = ps[i];
    last.x += 1; // error: aliasing
  }
});

kernel({ name: "half a swap" }, (out: global_ptr<f32>, i: u32, j: u32, k: u32): void => {
  const ps = localArray<Point>(4), kept = ps[i];
  ps[i] = ps[j];
  ps[k] = kept;
  ps[i].x = 1; // error: aliasing
  out[0] = ps[j].x;
});

kernel({ name: "one element taken twice" }, (out: global_ptr<f32>, i: u32, j: u32): void => {
  const ps = localArray<Point>(4), one = ps[i], other = ps[j];
  ps[0] = one;
  ps[1] = other;
  ps[0].x = 1; // error: aliasing
  out[0] = ps[1].x;
});

function make(start: Point) {
  return kernel({ name: "a factory's object" }, (out: global_ptr<f32>, n: u32): void => {
    let p = start;
    if (n > 0) p = { x: 1, y: 1 };
    p.x += 1; // error: read-only
    out[0] = start.x;
  });
}
make({ x: 0, y: 0 });

kernel({ name: "one type" }, (out: global_ptr<f64>, k: i32, big: i64): void => {
  out[0] = [16777217 * k, 0.5][k]; // error: type-mismatch
  const widths: [i32, i64] = [k, big];
  widths[k] = 1; // error: type-mismatch
  const holes = new Array(2);
  out[0] = holes[k]; // error: type-mismatch
});

kernel({ name: "reversing a copy" }, (out: global_ptr<i32>, k: i32): void => {
  const left = [{ x: 1 }, { x: 2 }], right = [{ x: 3 }, { x: 4 }];
  (k > 0 ? left : right).reverse(); // error: aliasing
  out[0] = left[0].x;
});

kernel({ name: "fields in two orders" }, (out: global_ptr<u32>, k: u32): void => {
  const chosen = k ? { a: 1, b: 2 } : { b: 3, a: 4 }, picked = [{ c: k, d: k }, { d: k, c: k }][k];
  out[0] = Object.values(chosen)[0]; // error: unsupported
  out[1] = Object.entries({ ...picked, more: 1 })[0][1]; // error: unsupported
  let assigned = { e: k, f: k };
  for (let i: u32 = 0; i < k; i++) {
    for (const key in assigned) out[i] += 1; // error: unsupported
    assigned = { f: i, e: k };
  }
  out[2] = (k ? { g: 1, h: 2 } : { h: 3, g: 4 }).g + Object.values(k ? { i: 1, j: 2 } : { i: 3, j: 4 })[0];
});

kernel({ name: "an error in one of a helper's returns" }, (out: global_ptr<u32>, k: u32): void => {
  let pair = [k, k];
  const either = (): u32 => {
    if (k > 1) return pair[0];
    if (k > 2) return missing; // error: unknown-name
    return 1;
  };
  out[0] = either();
  pair = [out[1], out[2]];
  pair[k] = 1;
  out[1] = pair[0];
});

kernel({ name: "fields that change" }, (out: global_ptr<f32>, n: u32): void => {
  let t = { rows: 2, total: 0 };
  for (let i = 0; i < n; i++) t = { rows: t.total > 3 ? 4 : t.rows, total: t.total + 1 };
  localArray<f32>(t.rows); // error: not-constant
  const make = (total: f32) => ({ read: () => total });
  let held = make(out[0]);
  for (let i = 0; i < n; i++) held = make(held.read() + 1); // error: unsupported
  const times = (factor: number) => ({ of: (x: f32) => x * factor });
  out[0] = (n ? times(2) : times(3)).of(out[1]); // error: unsupported
  const counter = () => { const state = { calls: 0 }; return { next: () => state.calls++ }; };
  let counting = counter();
  for (let i = 0; i < n; i++) { out[i] = counting.next(); counting = counter(); } // error: unsupported
});
