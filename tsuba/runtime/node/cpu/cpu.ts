// The CPU device. Each id is a logical device of its own, over the same cores and memory.

import { readFileSync } from "node:fs";
import { availableParallelism, cpus, freemem, totalmem } from "node:os";
import { Device, type Program, type Queue } from "../device.js";
import { natural, optionsOf, shown, TsubaError } from "../errors.js";
import type { Build, SignatureEntry, Variant } from "../manifest.js";
import { libc } from "../native.js";
import { onNode } from "../numa.js";
import type { Memory } from "../pool.js";
import { CpuProgram, settings } from "./program.js";
import { append, cpuFaults, CpuQueue } from "./queue.js";

const ALIGNMENT = 256;
const PAGE = 4096;
/** What a queued copy moves between two turns of the event loop. */
const CHUNK = 4 << 20;
const MAX_THREADS = 1024;
const MAX_CORES = 8192;
const POWER_LIMIT = "/sys/class/powercap/intel-rapl:0/constraint_0_power_limit_uw";
/** Two fused multiply-adds of eight lanes in each cycle, at 3 GHz. */
const SPEED_OF_A_CORE = 96e9;

/** The last logical device that a program can name by its id. */
export const MAX_ID = 1023;

const made = new Map<string, Cpu>();
/** The bytes in use. The system overcommits memory, so an allocation's success proves nothing. */
let reserved = 0;

export function cpuDevice(id: number, standsIn: boolean): Device {
  const key = `${id} ${standsIn}`;
  if (!made.has(key)) made.set(key, new Cpu(id, standsIn));
  return made.get(key) as Cpu;
}

class Cpu extends Device {
  readonly kind = "cpu";
  readonly faults = cpuFaults;
  readonly memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  readonly capability = undefined;

  constructor(
    id: number,
    override readonly standsIn: boolean,
  ) {
    super(id, () => new CpuQueue(0));
  }

  get name(): string {
    return cpus()[0]?.model.trim() || "CPU";
  }

  get freeMemory(): number {
    return Math.min(freemem(), this.memory - reserved) + this.pool.idleBytes;
  }

  get speed(): number {
    return (settings.threads || settings.cores?.length || availableParallelism()) * SPEED_OF_A_CORE;
  }

  get powerLimit(): number | undefined {
    try {
      return Number(readFileSync(POWER_LIMIT, "utf8")) / 1e6 || undefined;
    } catch {
      return undefined;
    }
  }

  override toString(): string {
    return this.id ? super.toString() : this.kind;
  }

  reserve(bytes: number, _: Memory, node: number | undefined): number {
    if (reserved + bytes > this.memory) for (const other of made.values()) if (other !== this) other.pool.trim(true);
    if (reserved + bytes > this.memory) return 0;
    const alignment = node === undefined ? ALIGNMENT : PAGE;
    const address = onNode(node, () => {
      const found = libc.aligned_alloc(alignment, Math.ceil(bytes / alignment) * alignment);
      return found && node !== undefined ? libc.memset(found, 0, bytes) : found;
    });
    if (address) reserved += bytes;
    return address;
  }

  release(address: number, bytes: number): void {
    libc.free(address);
    reserved -= bytes;
  }

  openQueue(): Queue {
    return new CpuQueue(1);
  }

  copy(to: number, from: number, bytes: number): void {
    let done = 0;
    append((wait) => {
      const size = Math.min(bytes - done, wait ? Infinity : CHUNK);
      libc.memmove(to + done, from + done, size);
      return (done += size) === bytes;
    });
  }

  fill(to: number, pattern: Uint8Array, count: number): boolean {
    const isOneByte = pattern.every((byte) => byte === pattern[0]);
    if (isOneByte) append(() => Boolean(libc.memset(to, pattern[0], count * pattern.length)));
    return isOneByte;
  }

  choose<Built extends SignatureEntry>(_: string, variants: readonly Built[]): Built {
    return variants[0];
  }

  load(kernel: string, variant: Variant, build: Build): Program {
    return new CpuProgram(kernel, variant, build);
  }
}

export function configureCpu(given: unknown): void {
  const { threads, cores } = optionsOf(given, "`configureCpu`", ["threads", "cores"]);
  const count = threads === undefined ? 0 : natural(threads, "`threads`");
  if (threads !== undefined && (count < 1 || count > MAX_THREADS)) {
    throw new TsubaError("out-of-range", `\`threads\` is from 1 to ${MAX_THREADS}, and got ${count}.`);
  }
  Object.assign(settings, { cores: cores === undefined ? undefined : allowedCores(cores), threads: count });
}

function allowedCores(cores: unknown): number[] {
  if (!Array.isArray(cores) || !cores.length) {
    throw new TsubaError("type-mismatch", `\`cores\` takes an array of numbers, and got ${shown(cores)}.`);
  }
  const mask = new Uint8Array(MAX_CORES / 8);
  libc.sched_getaffinity(0, mask.length, mask);
  const allowed = Array.from({ length: MAX_CORES }, (_, core) => core).filter(
    (core) => (mask[core >> 3] >> (core & 7)) & 1,
  );
  return cores.map((core) => {
    if (allowed.includes(natural(core, "Each of `cores`"))) return Number(core);
    throw new TsubaError("out-of-range", `\`cores\` has ${core}, and this process may use ${allowed.join(", ")}.`);
  });
}
