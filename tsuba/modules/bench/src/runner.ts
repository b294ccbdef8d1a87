// The program behind `tsuba bench` and `tsuba tune`. It writes one line of JSON for each thing that it learns.

import { readFileSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect, isDeepStrictEqual } from "node:util";
import { deserialize, serialize } from "node:v8";
import { gather, region } from "@tsuba/gpu/host.js";
import { expectClose, expectEqual } from "@tsuba/test/index.js";
import type { Workload } from "./index.js";
import { benchmarks, openTimer } from "./measure.js";

/** What `tsuba/launcher/benchmarks.py` writes. */
const asked: {
  files: Record<string, string>;
  filter: string | null;
  pipe: number;
  /** In tuning: the kernels at stake, and the folder of the results that count as right, or are to. */
  trial: { kernels: string[]; folder: string; isReference: boolean } | null;
} = JSON.parse(process.argv[2]);

const KEYS = ["run", "bytes", "flops", "ceiling", "result", "tolerance"];
const tell = (message: object) => writeSync(asked.pipe, `${JSON.stringify(message)}\n`);
/** The runtime adds to `launches`, while there is such a list. */
const watcher: { launches?: { kernel: string; device: string }[] | undefined } = {};
Object.assign(globalThis, { [Symbol.for("tsuba.watcher")]: watcher });

async function watch<T>(action: () => T) {
  const launches: NonNullable<typeof watcher.launches> = (watcher.launches = []);
  try {
    return { value: await action(), launches };
  } finally {
    watcher.launches = undefined;
  }
}

function validate(work: Workload): void {
  if (typeof work?.run !== "function") throw new Error("a benchmark's function must return an object with `run`");
  const unknown = Object.keys(work).find((key) => !KEYS.includes(key));
  if (unknown) throw new Error(`a workload has no \`${unknown}\`, only ${KEYS.join(", ")}`);
  for (const key of ["bytes", "flops"] as const) {
    const amount = work[key] ?? 0;
    if (!Number.isFinite(amount) || amount < 0) throw new Error(`\`${key}\` is a count, and got ${inspect(amount)}`);
  }
  if (!["f32", "tensor16"].includes(work.ceiling ?? "f32")) throw new Error('`ceiling` is "f32" or "tensor16"');
}

async function compare(work: Workload, file: string, isReference: boolean): Promise<void> {
  const result: unknown = await gather(work.result);
  // What holds no buffer comes back as it is, and would be the same for every candidate.
  if (Object.is(result, work.result)) throw new Error("`result` holds no buffer by which to tell a wrong candidate");
  if (isReference) return writeFileSync(file, serialize(result));
  const expected = deserialize(readFileSync(file));
  if (isDeepStrictEqual(result, expected)) return;
  try {
    if (work.tolerance) expectClose(result, expected, work.tolerance);
    else expectEqual(result, expected);
  } catch (error) {
    throw new Error(`it gives another result: ${(error as Error).message}`);
  }
}

async function main(): Promise<void> {
  const { device, sample, ceilings } = openTimer();
  const known: Record<string, number | null> = {};
  const ceiling = async (kind: keyof typeof ceilings) => (known[kind] ??= await ceilings[kind]());

  async function measure(prepare: () => Workload | Promise<Workload>, id: string): Promise<object | undefined> {
    const { value: work, launches: prepared } = await watch(prepare);
    validate(work);
    const run = () => work.run();
    const first = await watch(run);
    // A task graph names its kernels when it is put together.
    const launches = first.launches.length ? first.launches : prepared;
    const astray = launches.find((each) => each.device !== String(device));
    if (astray) throw new Error(`it launches \`${astray.kernel}\` on ${astray.device}, and ${device} is being timed`);
    await device.synchronize();
    if (asked.trial) {
      const { kernels, folder, isReference } = asked.trial;
      if (!launches.some(({ kernel }) => kernels.includes(kernel))) return undefined;
      await compare(work, join(folder, id), isReference);
    }
    const times = await sample(run);
    const seconds = times[times.length >> 1];
    const rate = async (amount: number | undefined, kind: keyof typeof ceilings) =>
      amount && !asked.trial ? { perSecond: amount / seconds, ceiling: await ceiling(kind) } : null;
    return {
      seconds,
      fastest: times[0],
      slowest: times.at(-1),
      samples: times.length,
      bytes: await rate(work.bytes, "bytes"),
      flops: await rate(work.flops, work.ceiling ?? "f32"),
    };
  }

  for (const [number, [path, file]] of Object.entries(asked.files).entries()) {
    await import(pathToFileURL(path).href);
    for (const [index, { name, prepare }] of benchmarks.splice(0).entries()) {
      if (!name.toLowerCase().includes(asked.filter?.toLowerCase() ?? "")) continue;
      tell({ started: name });
      try {
        const figures = await region(() => measure(prepare, `${number}-${index}`));
        if (figures) tell({ name, file, ...figures });
      } catch (error) {
        if (!asked.trial) console.error(error);
        tell({ name, file, error: error instanceof Error ? error.message : inspect(error) });
      }
    }
  }
  tell({ ended: true });
}

await main();
// A timer that a benchmark left running must not keep the command waiting.
process.exit(0);
