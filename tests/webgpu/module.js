// The browser module as a page uses it. test_module.py runs each export.

import * as app from "./packages/app/generated/app.webgpu.js";
import * as other from "./packages/other/generated/other.webgpu.js";

const gpu = await app.requestGpu();
const { scale, move, pick, lookup, nested } = app.load(gpu);

function same(got, want) {
  const text = (value) => JSON.stringify(value, (_, each) => (ArrayBuffer.isView(each) ? [...each] : each));
  if (text(got) !== text(want)) throw new Error(`got ${text(got)}, and not ${text(want)}`);
}

async function refused(code, work, words = "") {
  const error = await (async () => work())().then(() => "no error", (caught) => caught);
  if (error.code !== code || !error.message.includes(words)) throw new Error(`got ${error.stack ?? error}, and not ${code}`);
}

const counting = (length) => gpu.toGpu(Float32Array.from({ length }, (_, index) => index));

export async function theSpecGivesTheGrid() {
  const [x, y] = [counting(70), gpu.alloc(70, "f32").fill(-1)];
  scale.launch({}, x, y, 2, 66);
  same((await y.toHost()).slice(63), [126, 128, 130, -1, -1, -1, -1]);
  await refused("expects", () => scale.launch({}, x, y, 2, 65), "n = 65");
  scale.launch({ grid: 0 }, x, y, 9, 66);
  same((await y.toHost())[1], 2);
}

export async function slicesOfOneBuffer() {
  const x = counting(6);
  scale.launch({}, x, x, 2, 6);
  scale.launch({}, x.subarray(1, 3), x.subarray(3), 10, 2);
  same(await x.toHost(), [0, 2, 4, 20, 40, 10]);
  x.subarray(0, 3).copyFrom(x.subarray(2, 5));
  same(await x.reshape([2, 3]).toHost(), [[4, 20, 40], [20, 40, 10]]);
  await refused("out-of-bounds", () => x.subarray(2, 7));
  await refused("type-mismatch", () => x.subarray(1).free());
}

export async function narrowElements() {
  const bytes = gpu.toGpu(Uint8Array.of(9, 1, 2, 3, 4, 5, 6, 7).subarray(1));
  same(await bytes.subarray(3, 6).toHost(), [4, 5, 6]);
  await refused("misaligned", () => bytes.subarray(0, 3).fill(0));
  same(await bytes.subarray(4).fill(8).toHost(), [8, 8, 8]);
  same(await gpu.toGpu([0.5, 65504, 1 / 3], "f16").toHost(), [0.5, 65504, 0.333251953125]);
  same(await gpu.toGpu([true, false]).toHost(), [true, false]);
  same(await gpu.alloc(0, "i32").toHost(), []);
}

export async function recordsViewsAndNull() {
  const bodies = gpu.toGpu([{ id: 1, at: [0, 1] }, { id: 2, at: [2, 3] }], move.typeOf("bodies"));
  move.launch({ grid: 2 }, bodies, { by: [10, 20], renumber: true });
  same(await bodies.toHost(), [{ id: 101, at: [10, 21] }, { id: 102, at: [12, 23] }]);
  const [data, out] = [counting(6), gpu.alloc(1, "f32")];
  pick.launch({ grid: 1, block: [2, 2] }, out, data.reshape([2, 3]), null);
  same(await out.toHost(), [5 + 2000]);
  pick.launch({ grid: 1, block: 3 }, out, { data, shape: [2, 3], strides: [-1, 2], offset: 1 }, data.subarray(3));
  same(await out.toHost(), [4 + 300 + 3000]);
  same(nested.all[0].name, "scale");
}

export async function aGridLongerThanOneDispatch() {
  const x = gpu.alloc(2 * 66000, "f32").fill(1);
  scale.launch({}, x, x, 3, x.length);
  same([...new Set(await x.toHost())], [3]);
}

export async function wrongArguments() {
  const x = counting(4);
  await refused("launch-config", () => scale.launch({}, x, x, 2), "`n` is missing");
  await refused("launch-config", () => scale.launch({ grids: 1 }, x, x, 2, 4), "`grids`");
  await refused("type-mismatch", () => scale.launch({}, gpu.alloc(4, "i32"), x, 2, 4), "`x`");
  await refused("device-mismatch", () => scale.launch({}, new Float32Array(4), x, 2, 4), "toGpu");
  await refused("out-of-range", () => scale.launch({}, x, x, 2, -4), "`n`");
  await refused("aliasing", () => pick.launch({ grid: 1, block: 1 }, x, x.reshape([2, 2]), x), "const_ptr");
  await refused("host-access", () => x[0]);
  await refused("host-access", () => (x[0] = 1));
  await refused("type-mismatch", () => gpu.toGpu([1, 2]), '"f32"');
  await refused("type-mismatch", () => app.load(app.requestGpu()), "await");
  await refused("out-of-memory", () => gpu.alloc(2 ** 33, "u8"), "maxBufferSize");
  await gpu.synchronize();
}

export async function aShortBufferIsRefused() {
  const [x, y] = [counting(4), counting(4)];
  await refused("out-of-bounds", () => scale.launch({}, x, y.subarray(1), 2, 4), "`y` has 3 elements");
  same(await y.toHost(), [0, 1, 2, 3]);
}

export async function everyWaitUnderWayGetsTheFault() {
  const [x, good, bad] = [counting(4), gpu.toGpu(Uint32Array.of(0, 1)), gpu.toGpu(Uint32Array.of(0, 2))];
  const before = x.toHost();
  lookup.launch({ grid: 1 }, bad, x.subarray(0, 2));
  const waits = [x.toHost(), x.toHost(), gpu.synchronize()];
  await Promise.all(waits.map((wait) => refused("out-of-bounds", () => wait, "index 2 of `out`, whose length is 2")));
  same(await before, [0, 1, 2, 3]);
  lookup.launch({ grid: 1 }, good, x);
  same(await x.toHost(), [2, 2, 2, 3]);
}

export async function aFaultNamesItsOwnKernel() {
  const [x, good] = [counting(4), gpu.toGpu(Uint32Array.of(0, 1))];
  lookup.launch({ grid: 1 }, good, x);
  const fine = gpu.synchronize();
  app.load(gpu).lookup.launch({ grid: 1 }, good, x);
  lookup.launch({ grid: 1 }, good, x.subarray(0, 1));
  await refused("out-of-bounds", () => gpu.synchronize(), "in kernel `lookup`");
  await fine;
}

export async function ownership() {
  const x = counting(4);
  const [slice, copy] = [x.subarray(2), x.toHost()];
  x.free();
  same(await copy, [0, 1, 2, 3]);
  await refused("use-after-free", () => scale.launch({}, slice, slice, 2, 2), "`x`");
  await refused("use-after-free", () => x.toHost());
  await refused("double-free", () => x.free());
  const y = counting(1);
  for (const _ of [1, 2]) y[Symbol.dispose]();
  same(y.freed, true);
}

export async function regions() {
  let early, late, outside, inner;
  const result = gpu.region(async (own) => {
    early = counting(2);
    await early.toHost();
    late = own.alloc(2, "f32");
    own.region(() => void (inner = counting(1)));
    same([inner.freed, late.freed], [true, false]);
    scale.launch({}, early, late, 5, 2);
    return late.toHost();
  });
  outside = counting(1);
  same(await result, [0, 5]);
  same([early.freed, late.freed, outside.freed], [true, true, false]);
  await refused("region-escape", () => late.toHost());
  await refused("region-escape", () => gpu.region(() => ({ all: [counting(1)] })));
  await refused("out-of-bounds", () => gpu.region(() => (inner = counting(1)).subarray(2)));
  same(inner.freed, true);
}

export async function packagesShareADevice() {
  const x = counting(2);
  other.load(gpu).twice.launch({ grid: 1 }, x);
  same(await x.toHost(), [2, 1]);
  const [second, third] = [await app.requestGpu(), await other.requestGpu()];
  await refused("device-mismatch", () => scale.launch({}, third.alloc(2, "f32"), x, 1, 2));
  await refused("device-mismatch", () => scale.launch({}, second.alloc(2, "f32"), x, 1, 2));
  await refused("device-mismatch", () => x.copyFrom(second.alloc(2, "f32")));
}

export async function limitsAndLoss() {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const own = await app.requestGpu({ device });
  const [out, data] = [own.alloc(1, "f32"), own.alloc([2, 3], "f32")];
  const launch = (block) => app.load(own).pick.launch({ grid: 1, block }, out, data, null);
  await refused("capability", () => launch([32, 32]), "maxComputeInvocationsPerWorkgroup");
  data.native.destroy();
  launch(1);
  await refused("driver", () => out.toHost(), "`pick`");
  device.destroy();
  await device.lost;
  await refused("device-fault", () => launch(1), "lost");
}

// Another module's `gpu` opens these.
const routines = other.load(gpu);

export async function routinesTakeScratchAndGiveResults() {
  const lengths = [800, 7, 8000, 72, 0];
  const sums = lengths.map((length) => routines.total(gpu.alloc(length, "f32").fill(2)));
  same(await Promise.all(sums.map((sum) => sum.toHost())), lengths.map((length) => [2 * length]));
  same(await routines.total(gpu.alloc(80, "i32").fill(-1)).toHost(), [-80]);
  same(await routines.scale(counting(4).reshape([2, 2]), 3).toHost(), [[0, 3], [6, 9]]);
  const [turned, sum] = routines.turnAndTotal(counting(6).reshape([2, 3]));
  same([await turned.toHost(), await sum.toHost()], [[[0, 3], [1, 4], [2, 5]], [15]]);
  let inner;
  gpu.region(() => void (inner = routines.total.f32(sum)));
  same(inner.freed, true);
}

export async function routinesHandOnPartsOfArrays() {
  const [x, out] = [counting(9).reshape([3, 3]), gpu.alloc([3, 3], "f32").fill(0)];
  routines.scaleCorner.launch({}, x, out);
  same(await out.toHost(), [[0, 8, 10], [0, 14, 16], [0, 0, 0]]);
}

export async function aRefusedRoutineLaunchesNothing() {
  const [x, turned] = [counting(6).reshape([2, 3]), gpu.alloc([3, 2], "f32").fill(0)];
  await refused("expects", () => routines.turnAndTotal.launch({}, x, turned, counting(2)));
  await refused("type-mismatch", () => routines.total(gpu.alloc(3, "u32")), "takes one of these");
  await refused("launch-config", () => routines.scale.launch({ grid: 1 }, x, x, 2), "no option `grid`");
  same(await turned.toHost(), [[0, 0], [0, 0], [0, 0]]);
}

function countingSubmits(work) {
  const { queue } = gpu.native, submit = queue.submit;
  let count = 0;
  queue.submit = (commands) => (count++, submit.call(queue, commands));
  try {
    work();
  } finally {
    delete queue.submit;
  }
  return count;
}

export async function aBatchKeepsItsOrderInOneSubmit() {
  const x = counting(600);
  const work = () => {
    for (let at = 0; at < 600; at += 2) scale.launch({}, x.subarray(at), x.subarray(at), at % 7, 2);
    gpu.region(() => {
      const ones = gpu.alloc(800, "f32").fill(1);
      x.subarray(0, 1).copyFrom(routines.total(ones));
      x.subarray(1, 2).copyFrom(routines.total(ones.fill(2)));
    });
    x.subarray(2, 4).copyFrom([5, 6]);
    scale.launch({}, x, x, 2, 4);
  };
  same(countingSubmits(() => gpu.batch(work)), 1);
  same(await x.toHost(), Array.from({ length: 600 }, (_, at) => [1600, 3200, 10, 12][at] ?? at * ((at & ~1) % 7)));
  let download;
  gpu.batch(() => void (download = x.toHost()));
  await refused("host-access", () => download);
  await refused("type-mismatch", () => gpu.batch(async () => {}));
}

export async function ownBuffersAndEncoders() {
  const device = gpu.native, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const own = device.createBuffer({ size: 24, usage }), source = counting(6), encoder = device.createCommandEncoder();
  const x = gpu.region(() => gpu.wrap(own, "f32")), sum = gpu.alloc(1, "f32"), many = gpu.alloc(800, "f32").fill(1);
  encoder.copyBufferToBuffer(source.native, 0, own, 0, 24);
  const work = () => (scale.launch({}, x, x, 3, 6), routines.total.launch({}, many, sum));
  same(countingSubmits(() => gpu.batch(work, { encoder })), 0);
  scale.launch({}, source, source, 10, 6);
  same([await x.toHost(), await routines.total(counting(80)).toHost()], [[0, 0, 0, 0, 0, 0], [3160]]);
  device.queue.submit([encoder.finish()]);
  same([await gpu.wrap(own, "f32", [2, 2]).toHost(), await sum.toHost()], [[[0, 30], [60, 90]], [800]]);

  const late = device.createCommandEncoder(), stray = gpu.toGpu(Uint32Array.of(0, 99));
  gpu.batch(() => lookup.launch({ grid: 1 }, stray, x), { encoder: late });
  await gpu.synchronize();
  device.queue.submit([late.finish()]);
  await refused("out-of-bounds", () => gpu.synchronize(), "lookup");
  await refused("type-mismatch", () => x.free());
  await refused("out-of-bounds", () => gpu.wrap(own, "f32", 7));
  await refused("type-mismatch", () => gpu.wrap(device.createBuffer({ size: 16, usage: GPUBufferUsage.VERTEX }), "f32"));
}

export async function aBufferMayBeFreedBeforeItsEncoderIsSubmitted() {
  const device = gpu.native, encoder = device.createCommandEncoder(), out = gpu.alloc(6, "f32");
  const [launched, copied, later] = [counting(2), counting(2), counting(2)];
  const work = () => {
    scale.launch({}, launched, out, 5, 2);
    out.subarray(2, 4).copyFrom(copied);
    routines.total.launch({}, later, out.subarray(5));
  };
  gpu.batch(work, { encoder });
  launched.free();
  copied[Symbol.dispose]();
  gpu.batch(() => later.free());
  device.queue.submit([encoder.finish()]);
  same(await out.toHost(), [0, 5, 0, 1, 0, 1]);
  await refused("use-after-free", () => launched.toHost());
  await refused("type-mismatch", () => gpu.batch(work, encoder), "{ encoder }");
  await refused("type-mismatch", () => scale.launch({}, out.native, out, 1, 2), "`wrap`");
  await refused("type-mismatch", () => gpu.wrap(out.native), "another buffer's `type`");
}
