// What the runtime asks of the driver, real or fake.

import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { fake, isFake, lastLaunch } from "./fake.mjs";
import * as app from "./generated/app.js";

const { createStream, deviceFree, deviceMalloc, deviceMemory, hostMalloc, memcpyDtoHAsync, taskGraph, toGpu } = app;
const kernels = app.loadByName();
const f32 = { type: "f32" };
const [onlyFake, onlyReal] = [{ skip: !isFake }, { skip: isFake }];
const addressOf = (buffer) => buffer[deviceMemory]().address;

test("exports keep their shape", () => {
  const { axpy, family } = app.load();
  assert.deepEqual(
    [axpy.name, axpy.block, family.copies.map((each) => each?.name), family.keys.one.name],
    ["axpy", [64, 1, 1], ["copy", undefined, "wide"], "optional"],
  );
});

test("a launch follows its buffers to another GPU, and back", onlyFake, () => {
  for (const id of [0, 1, 0, 1, 1, 0]) {
    const [x, y] = [toGpu(new Float32Array([1, 2]), id), toGpu(new Float32Array([10, 20]), id)];
    kernels.axpy.launch({ grid: 1 }, 2, x, y, 2);
    assert.deepEqual([lastLaunch().device, ...y.toGpu(1 - id).toHost()], [id, 12, 24]);
  }
});

test("a launch survives another library's change of context", () => {
  const [x, y] = [toGpu(new Float32Array([1])), toGpu(new Float32Array([0]))];
  for (let round = 0; round < 3; round++) {
    fake("int cuCtxSetCurrent(uintptr_t context)")(0);
    kernels.axpy.launch({ grid: 1 }, 1, x, y, 1);
  }
  assert.deepEqual([...y.toHost()], [3]);
});

test("memory is not used again while a stream may use it, and a free does not wait", onlyFake, () => {
  const [stream, setBusy] = [createStream(), fake("void fakeSetBusy(int busy)")];
  for (const path of ["general", "specialised"]) {
    const x = deviceMalloc(12345, f32);
    const address = addressOf(x);
    setBusy(1);
    kernels.wide.launch({ grid: 1, stream }, x);
    deviceFree(x);
    const other = deviceMalloc(12345, f32);
    setBusy(0);
    assert.notEqual(addressOf(other), address, path);
    assert.equal(addressOf(deviceMalloc(12345, f32)), address, path);
  }
});

test("a slow kernel's freed buffer is not handed to another stream", onlyReal, async () => {
  const [slow, quick] = [createStream(), createStream()];
  for (let round = 0; round < 3; round++) {
    const x = deviceMalloc(777, f32);
    kernels.late.launch({ grid: 1, stream: slow }, x, 1);
    deviceFree(x);
    assert.equal(slow.done, false);
    const y = await app.toGpuAsync(new Float32Array(777), 0, { stream: quick });
    await slow.synchronize();
    assert.equal(y.toHost()[0], 0);
  }
});

test("waiting leaves the event loop free", onlyReal, async () => {
  const [x, pinned, stream] = [deviceMalloc(1, f32), hostMalloc(1, f32), createStream()];
  const waits = [
    () => x.toHostAsync({ stream }),
    () => app.gather(x),
    () => memcpyDtoHAsync(pinned, x).then(() => pinned),
  ];
  for (const [value, wait] of waits.entries()) {
    let ticks = 0;
    const timer = setInterval(() => ticks++, 1);
    kernels.late.launch({ grid: 1, stream }, x, value);
    assert.equal((await wait())[0], value);
    clearInterval(timer);
    assert.ok(ticks > 3, `${ticks} ticks`);
  }
});

test("a graph on one GPU is one replay, with every dependency", async () => {
  const [input, output] = [new Float32Array(4), new Float32Array(4)];
  const [x, y] = [deviceMalloc(4, f32), deviceMalloc(4, f32)];
  const graph = taskGraph();
  graph.copy(x, input);
  graph.copy(y, x);
  graph.add(kernels.axpy, { grid: 1 }, 2, x, y, 4);
  graph.add(kernels.nothing, { grid: 1, after: [graph.add(kernels.nothing, { grid: 0 })] });
  graph.add(kernels.axpy, { grid: 1 }, 1, y.subarray(0, 2), x.subarray(2), 2);
  graph.copy(output, x);
  const replays = () => (isFake ? fake("int fakeReplays()")() : 0);
  for (const scale of [1, 10]) {
    const before = replays();
    input.set([1, 2, 3, 4].map((value) => value * scale));
    await graph.run();
    assert.deepEqual(
      [...output],
      [1, 2, 6, 10].map((value) => value * scale),
    );
    assert.equal(replays(), before + Number(isFake));
  }
});

test("a graph runs across GPUs", onlyFake, async () => {
  const [x, there, sum] = [toGpu(new Float32Array([3]), 0), deviceMalloc(1, 1, f32), toGpu(new Float32Array([1]), 1)];
  const graph = taskGraph();
  graph.copy(there, x);
  graph.add(kernels.axpy, { grid: 1 }, 2, there, sum, 1);
  graph.copy(x, sum);
  await graph.run();
  assert.deepEqual([...x.toHost()], [7]);
});

test("clusters, large shared memory and mixed scalars reach a real kernel", onlyReal, async () => {
  const [out, wide] = [deviceMalloc(1, f32), deviceMalloc(4, { type: "f64" })];
  for (const [kernel, value] of [
    [kernels.roomy, 63],
    ...(out.device.capability[0] >= 9 ? [[kernels.clustered, 2]] : []),
  ]) {
    kernel.launch({ grid: 2 }, out.fill(0));
    assert.equal(out.toHost()[0], value);
    const graph = taskGraph();
    graph.add(kernel, { grid: 2 }, out.fill(0));
    await graph.run();
    assert.equal(out.toHost()[0], value);
  }
  for (let round = 0; round < 2; round++) {
    kernels.echo.launch({ grid: 1 }, -5, wide.fill(0), 1.5, -(2 ** 40), true);
    assert.deepEqual([...wide.toHost()], [-5, 1.5, -(2 ** 40), 1]);
  }
});

test("running out of memory is survived, and idle memory makes room", () => {
  const { device } = toGpu(new Float32Array(1));
  const [held, bytes] = [[], Math.floor(device.memory / 5.5)];
  assert.throws(
    () => {
      for (;;) held.push(deviceMalloc(bytes, { type: "u8" }));
    },
    { code: "out-of-memory" },
  );
  assert.ok(held.length > 0);
  const count = held.splice(0).map(deviceFree).length;
  deviceFree(deviceMalloc(count * bytes, { type: "u8" }));
  assert.deepEqual([...toGpu(new Float32Array([4])).toHost()], [4]);
});

test("a crash on the GPU is an error with a code", onlyFake, () => {
  const x = toGpu(new Float32Array(1));
  fake("void fakeFailNextWait(int status)")(700);
  assert.throws(() => x.toHost(), { code: "device-fault" });
});

test("a second package shares the runtime, and a damaged one is refused", async () => {
  cpSync("generated", "second", { recursive: true });
  const second = await import("./second/app.js");
  assert.equal(second.toGpu, toGpu);
  assert.throws(() => second.load({ device: "cpu" }), { code: "not-built" });
  assert.throws(() => second.load({ device: "tpu" }), { code: "no-device" });
  const manifest = readFileSync("second/manifest.json", "utf8");
  for (const damaged of [
    manifest.slice(0, 99),
    "null",
    manifest.replace('"offset": 0', '"offset": "0); process.exit(9"'),
    manifest.replace('"format": 2', '"format": 99'),
  ]) {
    writeFileSync("second/manifest.json", damaged);
    assert.throws(() => second.load(), { code: "manifest" });
  }
  writeFileSync("second/manifest.json", manifest);
  for (const target of ["sm_80", "sm_90"])
    writeFileSync(`second/${target}.cubin`, readFileSync(`second/${target}.cubin`).subarray(0, 999));
  assert.throws(() => second.load().launch.launch({ grid: 1 }), { code: "manifest" });
});

test("a kernel gives the type of its records", () => {
  const body = { tag: 1, at: [2, 3, 4], mass: 0.5 };
  const bodies = toGpu([body], { type: kernels.bodies.typeOf("bodies") });
  kernels.bodies.launch({ grid: 0 }, bodies);
  assert.deepEqual([bodies.byteLength, bodies.toHost()], [24, [body]]);
  assert.throws(() => kernels.bodies.typeOf("body"), { code: "unknown-name" });
});
