const copy = kernel({ name: "copy", block: 1, grid: () => 1 }, (x: const_view<f32, 1>, out: view<f32, 1>) => {});
const bare = kernel({ name: "bare", block: 1 }, (out: global_ptr<f32>) => {});
type In = const_view<f32, 1>;
type Out = view<f32, 1>;

routine({ name: "a load" }, (x: In, out: Out) => { if (x.get(0) > 0) copy.launch({}, x, out); }); // error: unsupported
routine({ name: "a store" }, (out: Out) => out.set(0, 1)); // error: unsupported
routine({ name: "a thread" }, (out: Out) => bare.launch({ grid: threadIdxX() }, out.data)); // error: unsupported
routine({ name: "a loop" }, (x: In, out: Out) => { for (let i = 0; i < x.shape[0]; i++) copy.launch({}, x, out); }); // error: unsupported
routine({ name: "too few" }, (x: In) => copy.launch({}, x)); // error: launch-config
routine({ name: "no grid" }, (out: Out) => bare.launch({}, out.data)); // error: launch-config
routine({ name: "a view for a pointer" }, (out: Out) => bare.launch({ grid: 1 }, out)); // error: type-mismatch
routine({ name: "another rank" }, (x: const_view<f32, 2>, out: Out) => copy.launch({}, x, out)); // error: type-mismatch
routine({ name: "another type" }, (x: const_view<i32, 1>, out: Out) => copy.launch({}, x, out)); // error: type-mismatch
routine({ name: "read-only" }, (x: In) => copy.launch({}, x, x)); // error: read-only
routine({ name: "no such axis" }, (x: In, out: Out) => copy.launch({}, swapAxes(x, 0, 1), out)); // error: out-of-bounds
routine({ name: "a block", block: 32 }, (out: Out) => {}); // error: kernel-spec
routine({ name: "no such view", padded: ["y"] }, (out: Out) => {}); // error: kernel-spec
routine({ name: "a wrong rank", results: () => ({ out: [1, 1] }) }, (out: Out) => {}); // error: kernel-spec
routine({ name: "circular", results: (out) => ({ out: out.shape }) }, (out: Out) => {}); // error: kernel-spec
routine({ name: "copy" }, (out: Out) => {}); // error: kernel-spec
routine({ name: "by no sizes" }, (out: Out) => tuned("a", [1], { by: [] }, () => {})); // error: tuning
routine({ name: "other sizes" }, (n: u32) => { tuned("b", [1], { by: [n] }, () => {}); tuned("b", [1]); }); // error: tuning
routine({ name: "no function" }, (n: u32) => tuned("c", [1], { by: [n] }, 3)); // error: type-mismatch
kernel({ name: "sizes in a kernel" }, (n: u32): void => tuned("d", [1], { by: [n] }, () => {})); // error: tuning
overloads([copy]); // error: type-mismatch
kernel({ name: "scratch in a kernel" }, (): void => { scratch<f32>([4]); }); // error: unsupported
kernel({ name: "a launch in a kernel" }, (x: In, out: Out) => copy.launch({}, x, out)); // error: unsupported
routine({ name: "a value" }, (x: In) => scratch<f32>(x.shape)); // error: type-mismatch
routine({ name: "a lone size", results: (x) => ({ out: x.shape[0] }) }, (x: In, out: Out) => {}); // error: kernel-spec
routine({ name: "chosen" }, (x: In, out: Out) => [copy, bare][x.shape[0] % 2].launch({}, x, out)); // error: unsupported
