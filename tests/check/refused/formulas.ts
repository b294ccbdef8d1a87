import { multiprocessorCount as multiprocessors } from "@tsuba/gpu/lang.js";

const body = (x: const_ptr<u32>, n: u32, by: f16, rows: view<f32, 2>): void => {};
const hostOnly = Date.now();

kernel({ name: "a constant", grid: 4 }, body); // error: kernel-spec
kernel({ name: "a load", grid: (x) => x[0] }, body); // error: unsupported
kernel({ name: "a view's element", expects: (x, n, by, rows) => rows.get(0, 0) > 0 }, body); // error: unsupported
kernel({ name: "a thread", grid: () => threadIdxX() }, body); // error: unsupported
kernel({ name: "a half", expects: (x, n, by) => by > 0 }, body); // error: unsupported
kernel({ name: "a float", grid: (x, n) => n * 0.5 }, body); // error: type-mismatch
kernel({ name: "a narrowing", grid: (x, n) => n as u8 }, body); // error: unsupported
kernel({ name: "four sizes", grid: (x, n) => [n, n, n, n] }, body); // error: kernel-spec
kernel({ name: "no result", expects: (x, n) => { n > 0; } }, body); // error: kernel-spec
kernel({ name: "too many", grid: (a, b, c, d, e) => 1 }, body); // error: type-mismatch
kernel({ name: "the host", grid: () => hostOnly }, body); // error: not-constant
kernel({ name: "a loop", grid: (x, n) => { let p = 1; while (p < n) p *= 2; return p; } }, body); // error: unsupported
kernel({ name: "a write", grid: (x, n, by, rows) => { rows.set(0, 0, 1); return 1; } }, body); // error: unsupported
kernel({ name: "long", grid: (x, n) => unroll(40).reduce((a) => a * a + a, n) }, body); // error: limit
kernel({ name: "in the body" }, (out: global_ptr<u32>) => { out[0] = multiprocessors(); }); // error: unsupported
kernel({ name: "constant" , grid: () => [2, 3], expects: () => true }, body);
kernel({ name: "never", expects: () => false }, body);
