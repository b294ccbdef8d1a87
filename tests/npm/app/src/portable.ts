// One host program for every device. It throws where one differs.
import type { f32, global_ptr, u8 } from "@tsuba/gpu/types.js";
import { kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import {
  adopt, createStream, deviceMalloc, devices, gather, memcpyDtoDAsync, memcpyDtoHAsync, memcpyHtoDAsync, region,
  selectDevice, taskGraph, toGpu, toGpuAsync,
} from "@tsuba/gpu/host.js";
import { twice } from "./amplify.ts";

interface Body { id: u8; at: [f32, f32] }

const move = kernel({ name: "move", block: 2, grid: () => 1 }, (bodies: global_ptr<Body>, by: { x: f32 }) => {
  bodies[threadIdxX()].at[0] += by.x;
});

function same(got: unknown, want: unknown): void {
  const text = (value: unknown) => JSON.stringify(value, (_, part) => (part instanceof Float32Array ? [...part] : part));
  if (text(got) !== text(want)) throw new Error(`got ${text(got)}, and not ${text(want)}`);
}

function codeOf(work: () => unknown): unknown {
  try {
    return void work();
  } catch (error) {
    return (error as { code: string }).code;
  }
}

async function buffersAndRecords() {
  const x = deviceMalloc<f32>(6).fill(1).fill(2, -2).fill(3, 1, 3);
  same(await x.subarray(1, -1).toGpu().toHostAsync(), [3, 3, 1, 2]);
  same(await gather(toGpu(x.reshape(2, 3) as any)), [[1, 3, 3], [1, 2, 2]]);
  same([x.type, x.memory, String(x), x.device === devices()[0]], ["f32", "device", `f32[6] on ${selectDevice()}`, true]);
  same([codeOf(() => x.subarray(7)), codeOf(() => JSON.stringify(x))], ["out-of-range", "host-access"]);
  const bodies = toGpu<Body>([{ id: 1, at: [0, 1] }, { id: 2, at: [2, 3] }]);
  const more = deviceMalloc<Body>(2, bodies.device, { type: bodies.type });
  await memcpyDtoDAsync(more, bodies);
  move.launch({}, more, { x: 10 });
  same(await more.toHostAsync(), [{ id: 1, at: [10, 1] }, { id: 2, at: [12, 3] }]);
}

async function regions() {
  const log: string[] = [];
  let leaked: any;
  const first = await region(async () => {
    adopt({ [Symbol.dispose]: () => void log.push("ended") });
    const x = toGpu(Float32Array.of(4));
    leaked = [x as unknown];
    const copy = await x.toHostAsync();
    log.push("downloaded");
    return copy[0];
  });
  same([first, log, codeOf(() => leaked[0].fill(0))], [4, ["downloaded", "ended"], "region-escape"]);
}

/** Each region owns what its own code makes after an `await`, and nothing of what runs meanwhile. */
async function regionsThatTakeTurns() {
  const made: { freed: boolean }[] = [];
  const make = async (ticks: number) => {
    for (let tick = 0; tick < ticks; tick++) await tick;
    return made.push(deviceMalloc<f32>(await 1) as { freed: boolean }) - 1;
  };
  let release = () => {};
  const held = new Promise<void>((resolve) => (release = resolve));
  const slow = region(async () => {
    try {
      await Promise.reject(new Error("caught"));
    } catch {
      await make(2);
    }
    await held;
  });
  const [quick, outside] = await Promise.all([region(() => make(3)), make(3), new Promise((done) => setTimeout(done))]);
  same(made.map(({ freed }) => freed), made.map((_, at) => at === quick));
  release();
  await slow;
  same([made.length, made.map(({ freed }) => freed)], [3, made.map((_, at) => at !== outside)]);
}

async function streamsAndGraphs() {
  const [stream, out] = [createStream(), new Float32Array(4)];
  const start = stream.record();
  const x = await toGpuAsync(new Float32Array(4), undefined, { stream });
  await memcpyHtoDAsync(x, Float32Array.of(1, 2, 3, 4), { stream });
  stream.wait(start);
  twice.launch({ stream }, x);
  await memcpyDtoHAsync(out, x, { stream });
  await stream.synchronize();
  same([out, stream.done, (await stream.record().secondsSince(start)) >= 0], [[9, 18, 27, 36], true, true]);

  using graph = taskGraph();
  const [by, bodies] = [{ x: 1 }, deviceMalloc<Body>(2).fill({ id: 0, at: [0, 0] })];
  const moved = graph.add(move, {}, bodies, by);
  graph.copy(x, out);
  graph.add(twice, { after: [moved] }, x);
  graph.copy(out, x);
  by.x = 100;
  same(codeOf(() => graph.add(move, {}, x as never, by)), "type-mismatch");
  for (const _ of [1, 2]) await graph.run();
  same([out[0], (await bodies.toHostAsync())[1].at], [9 ** 3, [2, 0]]);
}

export async function portable(): Promise<void> {
  for (const part of [buffersAndRecords, regions, regionsThatTakeTurns, streamsAndGraphs]) await part();
}
