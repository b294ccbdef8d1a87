// The table of cases through the browser's runtime, on a stand-in for WebGPU that only notes each dispatch.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { loadByName, requestGpu } from "./app.webgpu.mjs";

const { cases } = JSON.parse(readFileSync(new URL("cases.json", import.meta.url), "utf8"));

let dispatched;
const methods = (given) => new Proxy(given, { get: (own, key) => own[key] ?? (() => ({})) });
const pass = methods({ dispatchWorkgroups: (...grid) => (dispatched = grid) });
const device = methods({
  features: new Set(),
  limits: new Proxy({}, { get: () => 2 ** 31 }),
  lost: new Promise(() => {}),
  queue: methods({}),
  createBuffer: () => methods({}),
  popErrorScope: async () => null,
  createCommandEncoder: () => methods({ beginComputePass: () => pass }),
});
const gpu = await requestGpu({ device });
const [kernels, arena] = [loadByName(gpu), gpu.alloc(256, "f32")];

/** A browser has no other library's arrays, and this test has one device and no buffers of records. */
function isExpressible(given, isView) {
  if (typeof given?.buffer === "object" || given?.device) return false;
  if (!given?.window) return true;
  return (
    !given.readonly &&
    [given.offset, ...(given.strides ?? [])].every((bytes) => bytes % 4 === 0) &&
    (isView || !given.strides)
  );
}

function valueOf(given, earlier, isView) {
  if (typeof given !== "object" || given === null) return given;
  if (Array.isArray(given)) return given.map((item) => valueOf(item, earlier));
  if (given.record)
    return Object.fromEntries(Object.entries(given.record).map(([name, item]) => [name, valueOf(item)]));
  if (given.integer) return BigInt(given.integer);
  if (given.float) return Number(given.float.replace("inf", "Infinity"));
  if ("same" in given) return earlier[given.same];
  const { shape, offset, strides } = given;
  if (given.host) return new Float32Array(shape[0]);
  if (given.window && !isView) return arena.subarray(offset / 4, offset / 4 + shape[0]);
  if (given.window) return { data: arena, shape, offset: offset / 4, strides: strides?.map((bytes) => bytes / 4) };
  const buffer = gpu.alloc(shape, given.buffer);
  if (given.freed) buffer.free();
  return buffer;
}

for (const { name, kernel, arguments: given, launch, blocks, error, names, except = [] } of cases) {
  const isView = /^(transpose|mapped|fill)/.test(kernel);
  test(name, { skip: except.includes("browser") || !given.every((value) => isExpressible(value, isView)) }, () => {
    const values = [];
    for (const value of given) values.push(valueOf(value, values, isView));
    const run = () => kernels[kernel].launch({ grid: 1, ...launch }, ...values);
    dispatched = undefined;
    if (error) assert.throws(run, (thrown) => thrown.code === error && thrown.message.includes(names));
    else run();
    const grid = [blocks ?? launch?.grid ?? 1, 1, 1].flat().slice(0, 3);
    assert.deepEqual(dispatched, error || grid.includes(0) ? undefined : grid);
  });
}
