// What is particular to the device `webgpu` on Node.

import assert from "node:assert/strict";
import type { const_ptr, f32, global_ptr, u32, u8 } from "@tsuba/gpu/types.js";
import { addr, atomicAdd, kernel, targetSm, threadIdxX } from "@tsuba/gpu/lang.js";
import {
  createStream, deviceMalloc, devices, hostMalloc, memcpyDtoD, memcpyDtoHAsync, memcpyHtoD, taskGraph, toGpu, unifiedMalloc,
} from "@tsuba/gpu/host.js";
import { expectEqual, test } from "@tsuba/test/index.js";
import "./routines-program.js";

const lookup = kernel({ name: "lookup", block: 2, grid: () => 1 }, (ids: const_ptr<u32>, out: global_ptr<f32>) => {
  atomicAdd(addr(out, ids[threadIdxX()]), 1);
});

interface Body { id: u8; at: [f32, f32] }
const move = kernel({ name: "move", block: 1, grid: () => 1 }, (bodies: global_ptr<Body>, by: const_ptr<f32> | null) => {
  bodies[0].at[1] += by ? by[0] : -1;
});

test("it is the default device", () => {
  assert.deepEqual([String(deviceMalloc<f32>(1).device), devices().map(String), targetSm()], ["webgpu", ["webgpu", "cpu"], 0]);
});

test("copies and fills at any byte leave their neighbours alone", () => {
  let seed = 1;
  const below = (limit: number) => (seed = (seed * 48271) % 2147483647) % limit;
  const [buffer, model] = [deviceMalloc<u8>(61).fill(9), new Uint8Array(61).fill(9)];
  for (let round = 0; round < 120; round++) {
    const step = round % 2 ? 1 : 4;
    const [to, from, size] = [below(20 / step) * step, 36 + below(8 / step) * step, below(16 / step) * step];
    const data = Uint8Array.from({ length: size }, () => below(256));
    if (round % 3 === 0) memcpyHtoD(buffer.subarray(from, from + size), data), model.set(data, from);
    if (round % 3 === 1) buffer.fill(round, to, to + size), model.fill(round, to, to + size);
    if (round % 3 === 2) {
      memcpyDtoD(buffer.subarray(to, to + size), buffer.subarray(from, from + size));
      model.copyWithin(to, from, from + size);
    }
    assert.deepEqual(buffer.subarray(round % 4).toHost(), model.subarray(round % 4));
  }
});

test("records, slices and null reach a kernel", () => {
  const bodies = deviceMalloc<Body>(3).fill({ id: 7, at: [1, 2] });
  move.launch({}, bodies.subarray(1), toGpu(Float32Array.of(5, 10)).subarray(1));
  move.launch({}, bodies.subarray(2), null);
  assert.deepEqual(bodies.toHost().map(({ id, at }) => id + at[1]), [9, 19, 8]);
});

test("a fault is raised once, by the next download or wait", async () => {
  const [stray, out] = [toGpu(Uint32Array.of(1, 9)), toGpu(new Float32Array(4))];
  const fault = { code: "out-of-bounds", file: "app/src/program.test.ts", line: 13 };
  lookup.launch({}, stray, out);
  assert.throws(() => out.toHost(), fault);
  lookup.launch({}, stray, out);
  await assert.rejects(out.device.synchronize(), fault);
  lookup.launch({}, toGpu(Uint32Array.of(0, 0)), out.fill(0));
  expectEqual(out, [2, 0, 0, 0]);
});

test("streams, events, graphs and the host's memory", async () => {
  const [stream, ids, out, pinned] = [createStream(), toGpu(Uint32Array.of(0, 1)), toGpu(new Float32Array(2)), hostMalloc<f32>(2)];
  const start = stream.record();
  lookup.launch({ stream }, ids, out);
  await memcpyDtoHAsync(pinned, out, { stream });
  assert.ok((await stream.record().secondsSince(start)) > 0);
  using graph = taskGraph();
  const result = new Float32Array(2);
  graph.add(lookup, {}, ids, out);
  graph.copy(result, out);
  await graph.run();
  expectEqual([pinned, result, out.toGpu("cpu").toGpu()], [[1, 1], [2, 2], [2, 2]]);
  assert.throws(() => lookup.launch({}, ids, pinned), { code: "device-mismatch" });
  assert.throws(() => unifiedMalloc<f32>(1), { code: "capability" });
  assert.throws(() => deviceMalloc<f32>(2 ** 30), { code: "out-of-memory" });
});
