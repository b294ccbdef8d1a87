type Mode = "fast" | "exact" | "off";
type Shape = { kind: "circle"; radius: f32 } | { kind: "square"; side: f32 };
const modeOf = (n: u32): Mode => (n > 1 ? "fast" : n ? "exact" : "off");
const shapeOf = (n: u32): Shape => (n ? { kind: "circle", radius: 1 } : { kind: "square", side: 2 });
const find = (n: u32): { t: f32 } | undefined => (n ? { t: 1 } : undefined);

function cost(mode: Mode): f32 {
  switch (mode) {
    case "fast": return 1;
    case "exact": return 2;
  }
} // error: type-mismatch

kernel({ name: "what narrowing shows" }, (out: global_ptr<f32>, n: u32): void => {
  const hit = find(n), shape = shapeOf(n), mode = modeOf(n), size = n ? 1 : "auto";
  if (!hit) out[0] = hit.t; // error: unknown-name
  if (shape.kind === "circle") out[0] = shape.side; // error: unknown-name
  if (shape.kind !== "circle") { const rest: never = shape; } // error: type-mismatch
  if (mode === "fast") out[0] = cost(mode); else out[0] = cost(mode);
  out[0] = size + 1; // error: type-mismatch
  out[0] = mode; // error: type-mismatch
  const label = `${mode}!`; // error: unsupported
  let held: Mode = "off";
  if (held === "fsat") return; // error: type-mismatch
  if (n) held = "fats"; // error: type-mismatch
  const mixed = n ? 1 : true; // error: type-mismatch
  const ragged = n ? [1] : [1, 2]; // error: type-mismatch
  localArray<f32 | undefined>(2); // error: type-mismatch
});

kernel({ name: "a copy" }, (out: global_ptr<f32>, n: u32): void => {
  const hit = { t: out[0] };
  let best: { t: f32 } | undefined;
  if (n) best = hit;
  hit.t = 5; // error: aliasing
  out[0] = best?.t ?? 0;
});

interface Link { next: Link | null }

kernel({ name: "a list" }, (out: global_ptr<f32>, n: u32): void => {
  let head: Link | null = null;
  for (let i = 0; i < n; i++) head = { next: head }; // error: unsupported
});

kernel({ name: "a string" }, (mode: Mode): void => {}); // error: type-mismatch
kernel({ name: "a view" }, (bias: const_view<f32, 1> | undefined): void => {}); // error: type-mismatch

kernel({ name: "messages" }, (out: global_ptr<f32>, n: u32): void => {
  assert(n > 0, `${n} ${n} ${n} ${n} ${n} ${n}`); // error: limit
  console.assert(n > 0, "%d", n); // error: unsupported
  console.assert(n > 0, { n }); // error: unsupported
  console.assert(false, "never"); // error: assertion
});
