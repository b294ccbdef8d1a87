// A GPU: its memory, its copies, and the variant of a kernel that it runs.

import { totalmem } from "node:os";
import { Device, type Program, type Queue, type Replay, type Tasks } from "../device.js";
import { TsubaError } from "../errors.js";
import type { Build, SignatureEntry, Variant } from "../manifest.js";
import { bind, koffi } from "../native.js";
import { onNode } from "../numa.js";
import type { Memory } from "../pool.js";
import { check, cu, handle, integer, out, OUT_OF_MEMORY, start, text } from "./driver.js";
import { gpuFaults } from "./faults.js";
import { compileGraph } from "./graph.js";
import { GpuProgram } from "./program.js";
import { GpuQueue } from "./streams.js";

const ATTRIBUTES = { kilohertz: 13, multiprocessors: 16, major: 75, minor: 76, sharedBytes: 97 };
const PORTABLE = 1;
const ATTACH_GLOBAL = 1;

const nvml = bind(() => koffi().load("libnvidia-ml.so.1"), {
  nvmlInit_v2: "i:",
  nvmlDeviceGetHandleByPciBusId_v2: "i:sp",
  nvmlDeviceGetEnforcedPowerLimit: "i:pp",
});

let found: Gpu[] | string | undefined;

/** The GPUs, or why there is none. */
export function discoverGpus(): Gpu[] | string {
  const count = () => integer(cu.cuDeviceGetCount(out.address), "a list of GPUs");
  found ??= start() ?? Array.from({ length: count() }, (_, id) => new Gpu(id));
  return found.length ? found : "the NVIDIA driver sees no GPU.";
}

export class Gpu extends Device {
  readonly kind = "cuda";
  readonly faults = gpuFaults;
  readonly name: string;
  readonly memory: number;
  readonly capability: readonly [number, number];
  /** How an error message names a wait for this GPU. */
  readonly waiting = `a wait for cuda:${this.id}`;
  readonly spareEvents: number[] = [];
  private readonly handle: number;
  /** The primary context, which libtorch shares. It takes memory, so it waits for the first real use. */
  context = 0;

  constructor(id: number) {
    super(id, (gpu: Gpu) => new GpuQueue(gpu, 0));
    this.handle = integer(cu.cuDeviceGet(out.address, id), "a GPU");
    const name = new Uint8Array(256);
    check(cu.cuDeviceGetName(name, name.length, this.handle), "a GPU's name");
    this.name = text(name);
    this.memory = handle(cu.cuDeviceTotalMem_v2(out.address, this.handle), "a GPU's size");
    this.capability = Object.freeze([this.attribute("major"), this.attribute("minor")]);
  }

  attribute(name: keyof typeof ATTRIBUTES): number {
    return integer(cu.cuDeviceGetAttribute(out.address, ATTRIBUTES[name], this.handle), "a GPU's attribute");
  }

  override get multiprocessors(): number {
    return this.attribute("multiprocessors");
  }

  /** Makes its context this thread's. Another library may have changed that since the last call. */
  enter(): void {
    this.context ||= handle(cu.cuDevicePrimaryCtxRetain(out.address, this.handle), `a context on ${this}`);
    cu.cuCtxGetCurrent(out.address);
    if (out.getAddress(0) !== this.context) check(cu.cuCtxSetCurrent(this.context), `the context of ${this}`);
  }

  get freeMemory(): number {
    this.enter();
    return handle(cu.cuMemGetInfo_v2(out.address, out.address + 8), "a GPU's free memory") + this.pool.idleBytes;
  }

  get speed(): number {
    const [major, minor] = this.capability;
    const lanes = major < 8 || (major === 8 && minor === 0) ? 64 : 128;
    return 2 * lanes * this.attribute("multiprocessors") * this.attribute("kilohertz") * 1000;
  }

  get powerLimit(): number | undefined {
    const bus = new Uint8Array(64);
    try {
      const failed =
        nvml.nvmlInit_v2() ||
        cu.cuDeviceGetPCIBusId(bus, bus.length, this.handle) ||
        nvml.nvmlDeviceGetHandleByPciBusId_v2(text(bus), out.address) ||
        nvml.nvmlDeviceGetEnforcedPowerLimit(out.getAddress(0), out.address);
      return failed ? undefined : out.getUint32(0, true) / 1000;
    } catch {
      return undefined; // Some containers have the driver without its management library.
    }
  }

  reserve(bytes: number, memory: Memory, node: number | undefined): number {
    // The driver would accept such a size, and the process would die when it first touched the memory.
    if (memory !== "device" && bytes > totalmem() + (memory === "unified" ? this.memory : 0)) return 0;
    this.enter();
    const status =
      memory === "device"
        ? cu.cuMemAlloc_v2(out.address, bytes)
        : memory === "unified"
          ? cu.cuMemAllocManaged(out.address, bytes, ATTACH_GLOBAL)
          : onNode(node, () => cu.cuMemHostAlloc(out.address, bytes, PORTABLE));
    return status === OUT_OF_MEMORY ? 0 : handle(status, `${memory} memory on ${this}`);
  }

  release(address: number, _: number, memory: Memory): void {
    this.enter();
    check(memory === "pinned" ? cu.cuMemFreeHost(address) : cu.cuMemFree_v2(address), "a free");
  }

  openQueue(stream?: number): Queue {
    this.enter();
    return new GpuQueue(this, stream ?? handle(cu.cuStreamCreate(out.address, 0), "a stream"));
  }

  copy(to: number, from: number, bytes: number, queue: Queue): void {
    this.enter();
    check(cu.cuMemcpyAsync(to, from, bytes, queue.handle), "a copy");
  }

  fill(to: number, pattern: Uint8Array, count: number, queue: Queue): boolean {
    const repeats = (size: number) =>
      pattern.length % size === 0 && pattern.every((byte, at) => byte === pattern[at % size]);
    const size = [4, 2, 1].find((width) => to % width === 0 && repeats(width));
    if (!size) return false;
    const value = pattern.subarray(0, size).reduceRight((high, byte) => high * 256 + byte, 0);
    const set = size === 4 ? cu.cuMemsetD32Async : size === 2 ? cu.cuMemsetD16Async : cu.cuMemsetD8Async;
    this.enter();
    check(set(to, value, (count * pattern.length) / size, queue.handle), "a fill");
    return true;
  }

  choose<Built extends SignatureEntry>(kernel: string, variants: readonly Built[]): Built {
    const card = 10 * this.capability[0] + this.capability[1];
    const best = variants.findLast((variant) => variant.cards?.includes(card));
    if (best) return best;
    const targets = variants.map((variant) => variant.target);
    const message = `Kernel \`${kernel}\` was built for ${targets.join(", ")}, and ${this} (${this.name}) is sm_${card}.`;
    throw new TsubaError("capability", `${message} Add ${card} to \`sm\` in tsuba.workspace.json, and build again.`);
  }

  load(kernel: string, variant: Variant, build: Build): Program {
    return new GpuProgram(this, kernel, variant, build);
  }

  override compile(tasks: Tasks): Replay | undefined {
    return compileGraph(this, tasks);
  }
}
