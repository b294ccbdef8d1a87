import { readFileSync } from "node:fs";

let counter = 0;
export const tick = () => counter++;
const settings = { tile: 16, path: process.env.DATA };
const grown = [1];
grown.push(2);
const started = Date.now();
const derived = started + 1;
const early = late + 1; // error: unknown-name
const late = 1;

kernel({ name: "module values" }, (out: global_ptr<f32>, n: u32): void => {
  out[0] = settings.tile;
  out[0] = counter; // error: not-constant
  out[0] = grown[0]; // error: not-constant
  out[0] = derived; // error: not-constant
  out[0] = settings.path.length; // error: not-constant
  out[0] = early;
  out[0] = settings.tiles * 2; // error: unknown-name
  let size = 4;
  sharedArray<f32>(size); // error: not-constant
  sharedArray<f32>(blockDimX()); // error: not-constant
  for (const i of unroll(n)) out[i] = 0; // error: not-constant
  if (settings.tile > 99) out[0] = neverChecked;
});

const even = (n: u32): boolean => n === 0 || odd(n - 1);
const odd = (n: u32): boolean => n !== 0 && even(n - 1); // error: recursion
function partial(x: f32): f32 {
  if (x > 0) return 1;
} // error: type-mismatch

kernel({ name: "the dialect" }, (out: global_ptr<f32>, n: u32): void => {
  out[0] = Date.now(); // error: unsupported
  readFileSync("x"); // error: unsupported
  try {} finally {} // error: unsupported
  const label = `row ${n}`; // error: unsupported
  const chosen = n > 0 ? Math.sin : Math.cos; // error: unsupported
  [1].push(n); // error: unsupported
  (async () => {})(); // error: unsupported
  if (even(n)) out[0] = partial(out[1]);
  out[0] = before; // error: unknown-name
  const before = 1;
  out[0] = Math.sqr(2); // error: unknown-name
  out[0] = out.size; // error: unknown-name
  partial(1, 2); // error: type-mismatch
  assert(settings.tile % 32 === 0, "whole warps"); // error: assertion
  if (n > 0) assert(false, "never");
  if (n > 0) staticAssert(settings.tile === 16);
  if (n > 0) staticAssert(settings.tile > 16, "wide enough"); // error: assertion
  staticAssert(n > 0); // error: not-constant
  return out[0]; // error: type-mismatch
});

kernel({ name: "unset" }, (out: global_ptr<f32>, n: u32): void => {
  let value: f32;
  if (n > 0) value = 1;
  out[0] = value; // error: uninitialized
});

const nothing = (): void => {};
kernel({ name: "a", blocks: [1, 1, 1] }, nothing); // error: kernel-spec
kernel({ block: [1, 1, 1] }, nothing); // error: kernel-spec
kernel({ name: "b", block: [1, 1, 65] }, nothing); // error: launch-config
kernel({ name: "c", block: [0, 1, 1] }, nothing); // error: launch-config
kernel({ name: "d", block: [1.5] }, nothing); // error: launch-config
kernel({ name: "e", minBlocks: 2 }, nothing); // error: launch-config
kernel({ name: "e2", block: 32, maxWarps: 4 }, nothing); // error: launch-config
kernel({ name: "f", cluster: [2, 1, 1] }, nothing); // error: capability
kernel({ name: "g", requires: { sm: "90a" } }, nothing); // error: capability
kernel({ name: "h", specialize: { unused: { deep: Math.random() } } }, nothing); // error: not-constant
kernel({ name: "unset" }, nothing); // error: kernel-spec

function make(block: number) {
  if (block % 32) throw new Error("whole warps only"); // error: unsupported
  return kernel({ name: `made_${block}`, block }, nothing);
}
make(Number(process.argv[2])); // error: not-constant
make(33);

function adjustable() {
  let gain = 1;
  const scale = kernel({ name: "adjustable" }, (out: global_ptr<f32>): void => {
    out[0] = gain; // error: not-constant
  });
  return { scale, set: (value: number) => (gain = value) };
}
export const knob = adjustable();
