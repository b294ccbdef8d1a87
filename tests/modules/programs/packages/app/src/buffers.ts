import assert from "node:assert/strict";
import type { bf16, bool, f16, f32, f64, i16, i64, u8, u32 } from "@tsuba/gpu/types.js";
import { deviceFree, deviceMalloc, memcpyDtoD, memcpyDtoH, memcpyHtoD } from "@tsuba/gpu/lang.js";
import { type BufferOf, gather, type Gpu, hostMalloc, toGpu, unifiedMalloc } from "@tsuba/gpu/host.js";
import { expectEqual, test } from "@tsuba/test/index.js";
import { type Body, bump, copyView, step } from "./kernels.js";
import { floats, hasTwoDevices, hidden, refused, rejected } from "./support.js";

test("each scalar comes back in its own kind of array", () => {
  assert.deepEqual(toGpu<i16>([-3, 4]).toHost(), new Int16Array([-3, 4]));
  assert.deepEqual(toGpu<i64>([-3, 2 ** 53]).toHost(), new BigInt64Array([-3n, 2n ** 53n]));
  assert.deepEqual(toGpu(Buffer.from("hi")).toHost(), new Uint8Array([104, 105]));
  assert.deepEqual(toGpu([true, false]).toHost(), [true, false]);
  assert.deepEqual(toGpu(floats()).toHost(), floats());
});

test("narrow floats are rounded to nearest even, and travel as bits too", () => {
  assert.deepEqual(
    toGpu<f16>(floats(0.1, 2049, 1e5, -(2 ** -24), NaN, -0)).toHost(),
    floats(0.0999755859375, 2048, Infinity, -(2 ** -24), NaN, -0),
  );
  assert.deepEqual(toGpu<bf16>(floats(257, 259, 3.4e38)).toHost(), floats(256, 260, Infinity));
  assert.deepEqual(
    toGpu(floats(448, 470, 17, 2 ** -9), undefined, { type: "f8e4m3" }).toHost(),
    floats(448, NaN, 16, 2 ** -9),
  );
  const every = Uint16Array.from({ length: 0x7c01 }, (_, bits) => bits);
  const again = new Uint16Array(every.length);
  memcpyDtoH(again, toGpu<f16>(toGpu<f16>(every).toHost()));
  assert.deepEqual(again, every);
});

test("copies honour an offset, and check type and length", () => {
  const [x, host] = [deviceMalloc<f32>(2), floats(1, 2, 3, 4)];
  memcpyHtoD(x, host.subarray(2));
  memcpyDtoH(host.subarray(1, 3), x);
  expectEqual(host, [1, 3, 4, 4]);
  refused("type-mismatch", "equal lengths", () => memcpyHtoD(x, host));
  refused("type-mismatch", "equal lengths", () => memcpyDtoH(host, x));
  refused("type-mismatch", "Float64Array", () => memcpyHtoD(x, hidden(new Float64Array(1))));
  refused("type-mismatch", "Int32Array", () => memcpyDtoH(hidden(new Int32Array(2)), x));
  refused("type-mismatch", "equal types", () => memcpyDtoD(x, hidden(deviceMalloc<u32>(2))));
  refused("device-mismatch", "target comes first", () => memcpyHtoD(hidden(host), hidden(x)));
  refused("out-of-range", "data[1]", () => toGpu<u8>([1, 256]));
  const y = toGpu(host);
  refused("aliasing", "overlap", () => memcpyDtoD(y.subarray(0, 3), y.subarray(1)));
});

test("lengths and types are checked when a buffer is made", () => {
  refused("type-mismatch", "length", () => deviceMalloc<f32>(1.5));
  refused("out-of-range", "length", () => deviceMalloc<f32>(-1));
  refused("out-of-memory", "bytes", () => deviceMalloc<f32>(2 ** 50));
  refused("type-mismatch", "{ type:", () => hidden(deviceMalloc)(4));
  refused("type-mismatch", '"float"', () => hidden(deviceMalloc)(4, { type: "float" }));
  const like = <T>(other: BufferOf<T>) => deviceMalloc<T>(other.length, { type: other.type });
  assert.equal(like(toGpu(new Float64Array(3))).byteLength, 24);
});

test("fill and subarray", () => {
  const x = deviceMalloc<f32>(6).fill(0).fill(1.5, 1, -1);
  bump.launch({ grid: 1 }, x.subarray(2, 5).subarray(1), 2);
  expectEqual(x, [0, 1.5, 1.5, 2.5, 2.5, 0]);
  expectEqual(deviceMalloc<f64>(1001).fill(Math.PI), Array(1001).fill(Math.PI));
  expectEqual(deviceMalloc<bool>(3).fill(true).fill(false, 1, 2), [true, false, true]);
  expectEqual(deviceMalloc<i16>(3).fill(-2), [-2, -2, -2]);
  refused("out-of-range", "end", () => x.subarray(0, 7));
  refused("type-mismatch", "subarray", () => deviceFree(hidden(x.subarray(1))));
});

test("records are packed from objects and back", () => {
  const body = (mass: number): Body => ({
    tag: 7,
    at: [1, 2, 3],
    state: { alive: false, charge: 0.5 },
    id: -(2 ** 40),
    mass,
  });
  const bodies = toGpu<Body>([body(1), body(2)]);
  step.launch({ grid: 1, block: 2 }, bodies, { time: 4 });
  const moved = (mass: number) => ({
    ...body(mass),
    at: [1, 2, 5],
    state: { alive: mass > 1, charge: 0.5 },
    id: 7 - 2 ** 40,
  });
  assert.deepEqual(bodies.toHost(), [moved(1), moved(2)]);
  assert.deepEqual(deviceMalloc<Body>(3).fill(body(3)).toHost(), [body(3), body(3), body(3)]);
  refused("type-mismatch", "data[1].state.charge", () =>
    toGpu<Body>([body(1), hidden({ ...body(1), state: { alive: true } })]),
  );
});

test("views take a shape, or strides", async () => {
  const from = toGpu<f32>([
    [1, 2, 3],
    [4, 5, 6],
  ]);
  const to = deviceMalloc<f32>(6).reshape(3, 2);
  copyView.launch({ grid: 1 }, to, { data: from, shape: [3, 2], strides: [1, 3] });
  const rows: Float32Array[] = await gather(to);
  assert.deepEqual(rows, [floats(1, 4), floats(2, 5), floats(3, 6)]);
  refused("out-of-bounds", "from", () => copyView.launch({ grid: 1 }, to, { data: from, shape: [3, 2], offset: 1 }));
  refused("type-mismatch", "data[1]", () => toGpu<f32>([[1, 2], [3]]));
});

test("the host cannot index a device's memory", () => {
  const x = hidden(toGpu(floats(1)));
  for (const touch of [
    () => x[0],
    () => (x[0] = 1),
    () => [...x],
    () => Array.from(x),
    () => x.array,
    () => JSON.stringify(x),
  ]) {
    refused("host-access", "", touch);
  }
});

test("pinned and unified memory are the host's too", () => {
  for (const shared of [hostMalloc<f32>(3), hostMalloc<f32>(3, 0), unifiedMalloc<f32>(3)]) {
    shared.fill(3).set([1, 2]);
    shared[0] = 10;
    bump.launch({ grid: 1 }, shared, 2);
    assert.deepEqual([shared[0], ...shared.subarray(1)], [11, 3, 3]);
    const { array } = shared;
    array[2] = 9;
    expectEqual(shared.toGpu(), [11, 3, 9]);
    refused("out-of-bounds", "3", () => shared[3]);
    deviceFree(hidden(shared));
    assert.equal(array.length, 0);
  }
  refused("no-device", "NUMA", () => hostMalloc<f32>(1, 4000));
});

test("buffers move between devices only when told", { skip: !hasTwoDevices }, () => {
  const first: Gpu<0, f32> = toGpu(floats(1));
  const second: Gpu<1, f32> = first.toGpu(1);
  bump.launch({ grid: 1 }, second, 1);
  expectEqual([first, second], [[1], [2]]);
  memcpyDtoD(first, second);
  expectEqual(first, [2]);
  refused("device-mismatch", ".toGpu(0)", () =>
    copyView.launch({ grid: 1 }, first.reshape(1, 1), hidden(second.reshape(1, 1))),
  );
});

test("gather keeps the nesting, and passes host values through", async () => {
  class Pair {
    constructor(
      readonly flags: Gpu<0, bool>,
      readonly when: Date,
    ) {}
  }
  const [x, when, plain] = [toGpu(floats(1, 2)), new Date(0), { a: [1] }];
  const got = await gather({
    tuple: [x, 42, "s"],
    map: new Map([["k", x]]),
    pair: new Pair(toGpu([true]), when),
    plain,
    nothing: null,
  });
  const first: Float32Array = got.map.get("k")!;
  assert.deepEqual([got.tuple, got.pair.flags, got.nothing], [[floats(1, 2), 42, "s"], [true], null]);
  assert.ok(first === got.tuple[0] && got.pair instanceof Pair && got.pair.when === when && got.plain === plain);
  const tag = Symbol();
  assert.deepEqual(await gather({ [tag]: x, x }), { [tag]: floats(1, 2), x: floats(1, 2) });
  const loop: unknown[] = [x];
  loop.push({ back: loop });
  await rejected("cycle", "value[1].back", gather(loop));
});
