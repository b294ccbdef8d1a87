interface Point { x: f32; y: f32 }
const TABLE = [1, 2, 3];
const WRITTEN = [1, 2, 3];

function clear(p: global_ptr<f32>): void {
  p[0] = 0;
}

kernel({ name: "spaces" }, (out: global_ptr<f32>, from: const_ptr<f32>, ints: global_ptr<i32>, n: u32): void => {
  const tile = sharedArray<f32>(8), own = [out[0], out[1]];
  clear(own); // error: address-space
  clear(addr(tile, 1)); // error: address-space
  const cast = tile as unknown as global_ptr<f32>; // error: address-space
  let moving = out;
  moving = tile; // error: address-space
  clear(ints); // error: type-mismatch
  clear(from); // error: read-only
  addr(from, 1)[0] = 1; // error: read-only
  reinterpret<u32>(from)[0] = 1; // error: read-only
  (n > 0 ? from : out)[0] = 1; // error: read-only
  atomicAdd(addr(from, 0), 1); // error: read-only
  storeVec(from, 0, [1, 2]); // error: read-only
  WRITTEN[n] = 1; // error: read-only
  out[0] = WRITTEN[0];
  tile = sharedArray<f32>(8); // error: read-only
  atomicAnd(addr(out, 0), 1); // error: type-mismatch
});

kernel({ name: "bounds" }, (out: global_ptr<f32>, n: u32): void => {
  const tile = sharedArray<f32>(8), grid = [[out[0], 0], [0, 0]];
  out[0] = TABLE[3]; // error: out-of-bounds
  tile[-1] = 0; // error: out-of-bounds
  out[0] = grid[n][2]; // error: out-of-bounds
  const middle = addr(tile, 4);
  middle[4] = 0; // error: out-of-bounds
  for (let i = 0; i <= 8; i++) tile[i] = 0; // error: out-of-bounds
  for (let i = 0; i <= 8; i++) if (i < n) tile[i] = 0;
  for (const i of unroll(9)) tile[i] = 0; // error: out-of-bounds
  out[0] = loadVec(tile, 8, 4)[0]; // error: out-of-bounds
  out[0] = loadVec(out, 2, 4)[0]; // error: misaligned
  out[0] = loadVec(out, 0, 8)[0]; // error: type-mismatch
  out[0] = loadVec(out, 0, n)[0]; // error: not-constant
  out[0] = localArray<f32>(1 << 20)[0]; // error: limit
});

function nudge(p: Point): void {
  p.x += 1; // error: aliasing
}

kernel({ name: "copies" }, (points: global_ptr<Point>, n: u32, out: global_ptr<f32>): void => {
  nudge(points[0]);
  let loaded: Point = { x: 0, y: 0 };
  if (n > 0) loaded = points[1];
  loaded.y = 1; // error: aliasing

  const a = { x: out[0] }, b = { x: out[1] };
  const chosen = n > 0 ? a : b;
  chosen.x = 1; // error: aliasing
  out[0] = a.x;

  const reused: Point = { x: 0, y: 0 }, list = localArray<Point>(4);
  for (let i = 0; i < n; i++) {
    reused.x = out[i]; // error: aliasing
    list[i] = reused;
  }
  out[1] = list[0].x;

  let kept = [out[0], out[1]];
  const other = [out[2], out[3]];
  if (n > 0) kept = other;
  other[0] = 5; // error: aliasing
  out[2] = kept[0];
});

kernel({ name: "seen through a pointer" }, (n: u32, out: global_ptr<f32>): void => {
  const original = localArray<f32>(2), pointer = addr(original, 0);
  let copy = localArray<f32>(2);
  if (n > 0) copy = original;
  copy[0] = 1; // error: aliasing
  out[0] = pointer[0];
});

kernel({ name: "parameters" }, (
  a: number, // error: type-mismatch
  b, // error: type-mismatch
  c: local_ptr<f32>, // error: address-space
  d: global_ptr<number>, // error: type-mismatch
  e: string, // error: type-mismatch
  f: float, // error: unknown-name
): void => {});
