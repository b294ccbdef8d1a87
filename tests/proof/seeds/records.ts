interface Body { at: [f32, f32]; mass: f64; kind: u8; alive: bool }
type Span = { lo: i32; hi: i32 };
const TABLE = [{ lo: 1, hi: 2 }, { lo: -3, hi: 4 }];
const widen = ({ lo, hi }: Span, by = 1): Span => ({ lo: lo - by, hi: hi + by });
function swap(pair: [f32, f32]): void { [pair[0], pair[1]] = [pair[1], pair[0]]; }
export const step = kernel({ name: "step" } as const, (bodies: global_ptr<Body>, span: Span, i: u32): void => {
  let s = i > 3 ? widen(span) : { ...TABLE[i], hi: 9 };
  const at: [f32, f32] = [bodies[i].at[0], 1.5];
  while (s.lo < s.hi) { swap(at); s = widen(s, -1); }
  bodies[i] = { at, mass: sizeOf<Body>(), kind: 1, alive: !bodies[0].alive };
  bodies[i + 1].at[i & 1] += bitcast<f32>(s.hi);
});
