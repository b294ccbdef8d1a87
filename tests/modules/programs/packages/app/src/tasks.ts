import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { f32 } from "@tsuba/gpu/types.js";
import {
  configureCpu,
  createStream,
  deviceFree,
  deviceMalloc,
  deviceMemory,
  devices,
  hostMalloc,
  memcpyDtoDAsync,
  memcpyDtoHAsync,
  memcpyHtoDAsync,
  selectDevice,
  taskGraph,
  toGpu,
  toGpuAsync,
} from "@tsuba/gpu/host.js";
import { expectEqual, random, test } from "@tsuba/test/index.js";
import { add, bump, slow } from "./kernels.js";
import { floats, hasTwoDevices, hidden, isCpu, refused, rejected } from "./support.js";

const isChecked = process.argv[1].endsWith(".test.ts");
const ROUNDS = isChecked ? 10 : 2e7;

test("work on a stream leaves the event loop free, and a blocking copy waits for it", { skip: isChecked }, async () => {
  const [x, stream] = [deviceMalloc<f32>(1), createStream()];
  slow.launch({ grid: 1 }, x, 1, 1);
  const start = stream.record();
  slow.launch({ grid: 1, stream }, x, ROUNDS, 5);
  const [end, copied] = [stream.record(), x.toHostAsync()];
  assert.deepEqual([stream.done, end.done], [false, false]);
  let ticks = 0;
  const timer = setInterval(() => ticks++, 1);
  expectEqual(await copied, [5]);
  clearInterval(timer);
  assert.ok(ticks > 0 && stream.done && (await end.secondsSince(start)) > 0.001);
  slow.launch({ grid: 1, stream }, x, ROUNDS, 6);
  expectEqual(x.toHost(), [6]);
});

test("an event orders two streams", async () => {
  const [x, first, second] = [deviceMalloc<f32>(1), createStream(), createStream()];
  slow.launch({ grid: 1, stream: first }, x, ROUNDS, 5);
  second.wait(first.record());
  bump.launch({ grid: 1, stream: second }, x, 1);
  expectEqual(await x.toHostAsync({ stream: second }), [6]);
  refused("type-mismatch", "event", () => second.wait(hidden(first)));
  refused("type-mismatch", "stream", () => bump.launch({ grid: 1, stream: hidden(7) }, x, 1));
});

test("async copies take their turn in the stream, at any size", async () => {
  const stream = createStream();
  for (const n of [0, 5, 2_500_001]) {
    const values = random(n).floats(n);
    const x = await toGpuAsync(values, undefined, { stream });
    const [y, pinned, plain] = [deviceMalloc<f32>(n), hostMalloc<f32>(n), new Float32Array(n)];
    const source = values.slice();
    const copies = [
      memcpyHtoDAsync(y, source, { stream }),
      memcpyDtoHAsync(plain, y, { stream }),
      memcpyDtoHAsync(pinned, x, { stream }),
    ];
    source.fill(0);
    const before = x.toHostAsync({ stream });
    bump.launch({ grid: 1, stream }, x, Math.min(n, 1));
    copies.push(memcpyDtoDAsync(y, x, { stream }));
    deviceFree(hidden(x));
    await Promise.all(copies);
    for (const copy of [plain, pinned.array, await before])
      assert.ok(Buffer.from(copy.buffer).equals(Buffer.from(values.buffer)));
    if (n) assert.equal(y.subarray(0, 1).toHost()[0], Math.fround(values[0] + 1));
  }
});

test("reading pinned memory waits for the copy into it", () => {
  const [x, pinned, stream] = [deviceMalloc<f32>(1), hostMalloc<f32>(1), createStream()];
  slow.launch({ grid: 1, stream }, x, ROUNDS, 8);
  void memcpyDtoHAsync(pinned, x, { stream });
  assert.equal(pinned[0], 8);
});

test("a task graph orders its tasks by their buffers, and runs again", async () => {
  const [input, output] = [floats(0, 0), floats(0, 0)];
  const [a, b, sum] = [deviceMalloc<f32>(2), deviceMalloc<f32>(2), deviceMalloc<f32>(2)];
  using graph = taskGraph();
  graph.copy(a, input);
  const copied = graph.copy(b, a);
  graph.add(slow, { grid: 1, after: [copied] }, b, ROUNDS / 10, 100);
  graph.add(bump, { grid: 1 }, a, 2);
  graph.add(add, { grid: 1 }, a, b, sum, 2);
  graph.copy(output, sum);
  for (const value of [1, 2]) {
    input.fill(value);
    await graph.run(value === 1 ? {} : { stream: createStream() });
    expectEqual(output, [value + 101, 2 * value + 1]);
  }
  refused("type-mismatch", "after", () => taskGraph().copy(a, b, { after: [copied] }));
  refused("out-of-range", "`n`", () => graph.add(bump, { grid: 1 }, a, -1));
  deviceFree(hidden(b));
  await rejected("use-after-free", "graph", graph.run());
});

test("a task graph knows a pinned buffer by its array", async () => {
  const [pinned, x] = [hostMalloc<f32>(2).fill(1), deviceMalloc<f32>(1)];
  using graph = taskGraph();
  graph.add(bump, { grid: 1 }, pinned, 2);
  graph.copy(x, pinned.array.subarray(1));
  await graph.run();
  expectEqual(x, [2]);
});

test("a task graph spans devices", { skip: !hasTwoDevices }, async () => {
  const [here, there] = [toGpu(floats(1), 0), deviceMalloc<f32>(1, 1)];
  const graph = taskGraph();
  graph.copy(there, here);
  graph.add(bump, { grid: 1 }, there, 1);
  graph.copy(here, there);
  await Promise.all([graph.run(), graph.run()]);
  expectEqual(here, [3]);
  refused("device-mismatch", "stream", () => bump.launch({ grid: 1, stream: createStream(1) }, here, 1));
});

test("a launch does not mix the default device with the CPU that is named", () => {
  const [onGpu, onCpu, pinned] = [toGpu(floats(1)), toGpu(floats(2), "cpu"), hostMalloc<f32>(1)];
  const [out, outOnCpu] = [deviceMalloc<f32>(1, onGpu.device), deviceMalloc<f32>(1, onCpu.device)];
  refused("device-mismatch", ".toGpu(0)", () => add.launch({ grid: 1 }, onGpu, onCpu, out, 1));
  refused("device-mismatch", '.toGpu("cpu")', () => add.launch({ grid: 1 }, onCpu, onGpu, outOnCpu, 1));
  refused("device-mismatch", '.toGpu("cpu")', () => add.launch({ grid: 1 }, onCpu, pinned, outOnCpu, 1));
  refused("device-mismatch", "cuda:0", () => bump.launch({ grid: 1, stream: createStream("cpu") }, onGpu, 1));
  const foreign = (buffer: unknown) => hidden({ [deviceMemory]: () => hidden(buffer)[deviceMemory]() });
  add.launch({ grid: 1 }, foreign(onGpu), onCpu.toGpu(0), out, 1);
  add.launch({ grid: 1 }, foreign(onCpu), onGpu.toGpu("cpu"), outOnCpu, 1);
  expectEqual([out, outOnCpu], [[3], [3]]);
});

test("a GPU and the CPU work in one program", async () => {
  const onGpu = toGpu(floats(1));
  const onCpu = await onGpu.toGpuAsync("cpu");
  const graph = taskGraph();
  graph.add(bump, { grid: 1 }, onCpu, 1);
  graph.copy(onGpu, onCpu);
  graph.add(bump, { grid: 1 }, onGpu, 1);
  graph.copy(onCpu, onGpu);
  await graph.run();
  expectEqual([onCpu, onCpu.toGpu(), onGpu.toGpu("cpu")], [[3], [3], [3]]);
  if (isCpu) return;
  assert.ok(onGpu.device.capability![0] >= 7 && onGpu.device.freeMemory > 0 && onGpu.device.powerLimit! > 0);
});

test("devices are listed, and chosen among the kinds allowed", () => {
  const all = devices();
  assert.ok(all.every((device) => device.name && device.memory >= device.freeMemory && device.freeMemory > 0));
  assert.equal(
    all.some((device) => device.kind === "cuda"),
    !isCpu,
  );
  for (const policy of ["speed", "memory", "power"] as const)
    assert.ok(all.includes(selectDevice({ kinds: ["cuda", "cpu"], policy })));
  assert.equal(selectDevice({ kinds: ["cpu"] }), toGpu(floats(1)).device);
  assert.equal(selectDevice(), toGpu(floats(1), "cpu").device);
  assert.equal(selectDevice({ kinds: ["gpu", "cpu"] }).kind, isCpu ? "cpu" : "cuda");
  for (const kind of ["tpu", "fpga", "dsp"] as const)
    refused("no-device", kind, () => selectDevice({ kinds: [kind, "cpu"] }));
  if (isCpu) refused("no-device", "cuda", () => selectDevice({ kinds: ["cuda"] }));
  refused("type-mismatch", "policy", () => selectDevice({ policy: hidden("cheap") }));
});

test("the CPU's threads and cores can be set", () => {
  const x = toGpu(new Float32Array(1000), "cpu");
  const core = Number(/Cpus_allowed_list:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))![1]);
  for (const settings of [{ threads: 3 }, { cores: [core] }, { threads: 2, cores: [core] }, {}]) {
    configureCpu(settings);
    bump.launch({ grid: 16 }, x, 1000);
  }
  expectEqual(x, Array(1000).fill(4));
  refused("out-of-range", "threads", () => configureCpu({ threads: 0 }));
  refused("out-of-range", "cores", () => configureCpu({ cores: [8000] }));
});

test("one launch takes a list of buffers", () => {
  const lengths = [3, 0, 70];
  const buffers = lengths.map((length) => toGpu(new Float32Array(length)));
  bump.launchEach({ grid: 2 }, buffers, lengths);
  bump.launchEach({ grid: 2 }, [buffers[0], buffers[2]], 3);
  assert.deepEqual(buffers.map((buffer) => [...buffer.toHost()]), [[2, 2, 2], [], [2, 2, 2, ...Array(67).fill(1)]]);
  assert.throws(() => bump.launchEach({ grid: 2 }, buffers, lengths.map((length) => length - 1)), /In item 1: /);
});
