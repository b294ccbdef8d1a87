// The program behind `tsuba bench` and `tsuba tune`. It writes one line of JSON for each thing that it learns.
// It ends at the first failure, which may have left the device unusable, and is started again for the rest.

import { readSync, writeFileSync, writeSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { inspect, isDeepStrictEqual } from "node:util";
import { deserialize, serialize } from "node:v8";
import { gather, region } from "@tsuba/gpu/host.js";
import { expectClose, expectEqual } from "@tsuba/test/index.js";
import type { Workload } from "./index.js";
import { benchmarks, openTimer } from "./measure.js";

/** What `tsuba/run/benchmarks.py` writes. */
const asked: {
  files: Record<string, string>;
  filter: string | null;
  pipe: number;
  /** The numbers of the file, and of its benchmark, to begin at. */
  from: [number, number];
  /** In tuning: the kernels that the choice changes, and the file that holds the right results. */
  trial: {
    choice: string;
    is_by_sizes: boolean;
    kernels: string[];
    results: number;
    /** The benchmarks whose results are in the file. With null, this run writes them. */
    known: string[] | null;
  } | null;
} = JSON.parse(process.argv[2]);

const KEYS = ["run", "bytes", "flops", "ceiling", "result", "tolerance"];
const tell = (message: object) => writeSync(asked.pipe, `${JSON.stringify(message)}\n`);
/** The runtime adds to `launches`, while there is such a list, and counts the waits for the compiler. */
const watcher: {
  launches?: { kernel: string; device: string; choices?: { name: string; sizes: number[] }[] }[] | undefined;
  compilations: number;
} = { compilations: 0 };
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

/** The file holds the results in the order of the benchmarks, each after its length. */
function save(file: number, result: unknown): void {
  const bytes = serialize(result);
  writeFileSync(file, Float64Array.of(bytes.length));
  writeFileSync(file, bytes);
}

function recall(file: number): unknown {
  const length = new Float64Array(1);
  readSync(file, length);
  const bytes = Buffer.alloc(length[0]);
  for (let done = 0; done < bytes.length; ) done += readSync(file, bytes.subarray(done, done + 2 ** 30));
  return deserialize(bytes);
}

async function compare(work: Workload, file: number, isReference: boolean): Promise<void> {
  const result: unknown = await gather(work.result);
  // `gather` returns a value with no buffer in it unchanged, and such a value is the same for every candidate.
  if (Object.is(result, work.result)) throw new Error("`result` holds no buffer by which to tell a wrong candidate");
  if (isReference) return save(file, result);
  const expected = recall(file);
  if (isDeepStrictEqual(result, expected)) return;
  try {
    if (work.tolerance) expectClose(result, expected, work.tolerance);
    else expectEqual(result, expected);
  } catch (error) {
    throw new Error(`it gives another result: ${(error as Error).message}`);
  }
}

async function main(): Promise<void> {
  const { device, sample, ceilings } = openTimer(() => watcher.compilations);
  const known: Record<string, number | null> = {};
  const ceiling = async (kind: keyof typeof ceilings) => (known[kind] ??= await ceilings[kind]());

  async function measure(id: string, prepare: () => Workload | Promise<Workload>): Promise<object | undefined> {
    const { value: work, launches: prepared } = await watch(prepare);
    validate(work);
    const run = () => work.run();
    const first = await watch(run);
    // A task graph names its kernels when it is put together, so a `run` that launches none may still run those.
    const launches = first.launches.length ? first.launches : prepared;
    if (asked.trial) {
      const { choice, is_by_sizes, kernels } = asked.trial;
      const reached = launches.flatMap(({ choices = [] }) => choices).filter(({ name }) => name === choice);
      const usesChoice = is_by_sizes ? reached.length > 0 : launches.some(({ kernel }) => kernels.includes(kernel));
      const isOnlySetUp = launches === prepared && work.result === undefined;
      if (isOnlySetUp || !usesChoice) {
        await device.synchronize();
        return undefined;
      }
      tell({ usesChoice, sizes: reached.map(({ sizes }) => sizes) });
    }
    const astray = launches.find((launch) => launch.device !== String(device));
    if (astray) throw new Error(`it launches \`${astray.kernel}\` on ${astray.device}, and ${device} is being timed`);
    await device.synchronize();
    if (asked.trial) {
      const { results, known } = asked.trial;
      if (!known || known.includes(id)) await compare(work, results, !known);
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

  const [firstFile, firstIndex] = asked.from;
  for (const [number, [path, file]] of [...Object.entries(asked.files).entries()].slice(firstFile)) {
    tell({ started: { name: file, file }, id: file, next: [number + 1, 0] });
    await import(pathToFileURL(path).href);
    for (const [index, { name, prepare }] of benchmarks.splice(0).entries()) {
      if (number === firstFile && index < firstIndex) continue;
      if (!name.toLowerCase().includes(asked.filter?.toLowerCase() ?? "")) continue;
      const id = `${file}#${index}`;
      tell({ started: { name, file }, id, next: [number, index + 1] });
      tell({ figures: (await region(() => measure(id, prepare))) ?? null });
    }
  }
}

function fail(error: unknown): never {
  console.error(error instanceof Error ? userStack(error) : error);
  tell({ error: error instanceof Error ? error.message : inspect(error) });
  process.exit(1);
}

/** Without the frames of Node and of this package. */
function userStack(error: Error): string {
  const here = fileURLToPath(new URL("../../", import.meta.url));
  const isOurs = (line: string) => line.startsWith("    at ") && (line.includes(here) || /[ (]node:/.test(line));
  return (error.stack ?? error.message).split("\n").filter((line) => !isOurs(line)).join("\n");
}

process.on("uncaughtException", fail);
process.on("beforeExit", () => fail(new Error("it awaits a promise that never settles")));
await main();
tell({ ended: true });
// A timer that a benchmark left running must not keep the command waiting.
process.exit(0);
