// Times one round of the named work for each line of input, so that its peer can take turns with it.

import { createInterface } from "node:readline";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, hostMalloc, memcpyDtoH, memcpyHtoD, taskGraph, toGpu } from "@tsuba/gpu/host.js";
import { expectEqual, random } from "@tsuba/test/index.js";
import { add } from "./kernels.js";

const SIZE = 4096;
const GRID = SIZE / 256;

async function seconds(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

function launches(count: number) {
  const [left, right] = [random(1).floats(SIZE), random(2).floats(SIZE)];
  const [a, b, out] = [toGpu(left), toGpu(right), deviceMalloc<f32>(SIZE)];
  return async () => {
    await out.fill(NaN).device.synchronize();
    const time = await seconds(() => {
      for (let launch = 0; launch < count; launch++) add.launch({ grid: [GRID, 1, 1] }, a, b, out, SIZE);
    });
    expectEqual(
      out,
      left.map((value, i) => value + right[i]),
    );
    return [time / count];
  };
}

function copies(bytes: number) {
  const length = bytes / 4;
  const [source, target, x] = [hostMalloc<u32>(length), hostMalloc<u32>(length), deviceMalloc<u32>(length)];
  const words = source.array;
  for (let i = 0; i < length; i++) words[i] = Math.imul(i, 0x9e3779b1);
  let round = 0;
  return async () => {
    words[0] = words[length - 1] = ++round;
    const time = await seconds(() => {
      memcpyHtoD(x, source);
      memcpyDtoH(target, x);
    });
    if (!Buffer.from(words.buffer).equals(Buffer.from(target.array.buffer))) throw new Error("the copy differs");
    return [time];
  };
}

/** Each launch reads what the one before it wrote. Both ways are timed until the last has finished. */
function chain(count: number) {
  const steps = Float32Array.from(random(3).integers(SIZE, 1, 100));
  const [step, sums, graph] = [toGpu(steps), [deviceMalloc<f32>(SIZE), deviceMalloc<f32>(SIZE)], taskGraph()];
  for (let at = 0; at < count; at++) graph.add(add, { grid: GRID }, sums[at % 2], step, sums[1 - (at % 2)], SIZE);
  const oneByOne = () => {
    for (let at = 0; at < count; at++) add.launch({ grid: GRID }, sums[at % 2], step, sums[1 - (at % 2)], SIZE);
    return step.device.synchronize();
  };
  const RUNS = 20;
  return async () => {
    const times = [];
    for (const work of [() => graph.run(), oneByOne]) {
      await sums[0].fill(0).device.synchronize();
      times.push(
        (await seconds(async () => {
          for (let run = 0; run < RUNS; run++) await work();
        })) / RUNS,
      );
      expectEqual(
        sums[count % 2],
        steps.map((value) => value * count * RUNS),
      );
    }
    return times;
  };
}

const round = { launches, copies, chain }[process.argv[2]]!(Number(process.argv[3]));
for await (const _ of createInterface({ input: process.stdin })) console.log((await round()).join(" "));
