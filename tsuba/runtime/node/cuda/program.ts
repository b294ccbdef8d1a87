// A kernel's CUBINs loaded on a GPU, and the call that launches one.

import { BUFFER_BYTES, describeBuffers } from "../checks.js";
import type { Direct, Launch, Program, Queue } from "../device.js";
import { grouped, TsubaError } from "../errors.js";
import { FAULT_BYTES, faultIn } from "../faults.js";
import { bytesOf, product, setInteger } from "../hostdata.js";
import { batchesOf } from "../lists.js";
import { addedOffsets, argumentSize, type Build, type Checks, type Form, type Variant } from "../manifest.js";
import { Struct } from "../native.js";
import { isShared } from "../span.js";
import { check, cu, handle, integer, out, requireLoadable } from "./driver.js";
import { gpuFaults } from "./faults.js";
import type { Gpu } from "./gpu.js";
import { Encodings, MAP_BYTES } from "./tensormaps.js";

const FUNCTION = { maxThreads: 0, sharedBytes: 1, maxDynamicShared: 8, largeClusters: 14 };
export const CLUSTER_DIMENSION = 4;
const EARLY_START = 6;
const ATTRIBUTE_BYTES = 72;
const PORTABLE_CLUSTER = 8;
const BUFFER_POINTER = 1;
const BUFFER_SIZE = 2;
/** The parts of a launch's memory: a CUlaunchConfig, two CUlaunchAttributes, the `extra` list and what that points to. */
const AT = { config: 0, attribute: 56, extra: 200, size: 240, parameters: 256 };

export class GpuProgram implements Program, Direct {
  readonly maxThreads: number;
  readonly direct: Direct | undefined;
  readonly parameters: DataView;
  /** The address of the list that passes `parameters`, and of the cluster's three sizes. Either may be 0. */
  readonly extra: number;
  readonly cluster: number;
  private readonly fast: number;
  /** The general form's function, or 0 until a launch needs it. */
  private general = 0;
  /** The function that takes a table of launches, or 0 until one needs it. */
  private tabled = 0;
  private readonly memory: Struct;
  private readonly maps: Encodings[];
  /** The address of a checked kernel's `tsubaChecks`. */
  private readonly checks: number = 0;
  /** The address of the record that both forms' guards fill, if they have any. */
  readonly record: number = 0;

  constructor(
    private readonly gpu: Gpu,
    private readonly kernel: string,
    readonly variant: Variant,
    private readonly build: Build,
  ) {
    const { module, entry, doing } = this.load(variant);
    this.fast = entry;
    if (variant.fault_offset !== undefined) this.record = gpuFaults.open(gpu, kernel, variant.checks as Checks);
    if (variant.checked) {
      this.checks = handle(cu.cuModuleGetGlobal_v2(out.address, out.address + 8, module, "tsubaChecks"), doing);
      const pointers = variant.arguments.filter((argument) => argument.kind === "pointer");
      if (out.getAddress(8) !== FAULT_BYTES + BUFFER_BYTES * pointers.length) throw mismatch(variant);
    }
    this.maxThreads = attribute(entry, FUNCTION.maxThreads);
    const first = variant.arguments.length + addedOffsets(variant).length;
    // The driver aligns a map by its place in the constant bank, so only it knows the offset.
    this.maps = (variant.tensor_maps ?? []).map((wanted, at) => {
      if (cu.cuFuncGetParamInfo(entry, first + at, out.address, out.address + 8)) throw mismatch(variant);
      return new Encodings(kernel, variant, wanted, out.getAddress(0));
    });
    const size = Math.max(this.parameterBytes(), ...this.maps.map(({ offset }) => offset + MAP_BYTES));
    const memory = (this.memory = new Struct(AT.parameters + Math.max(size, variant.argument_bytes)));
    this.parameters = new DataView(memory.buffer, AT.parameters);
    memory.setUint32(AT.config + 24, variant.dynamic_shared_bytes, true);
    this.cluster = variant.cluster ? memory.address + AT.attribute + 8 : 0;
    const attributes = variant.cluster ? [[CLUSTER_DIMENSION, 0, ...variant.cluster]] : [];
    if (variant.early) attributes.push([EARLY_START, 0, 1]);
    memory.setAddress(AT.config + 40, memory.address + AT.attribute);
    memory.setUint32(AT.config + 48, attributes.length, true);
    attributes.forEach((words, index) =>
      words.forEach((word, at) => memory.setUint32(AT.attribute + ATTRIBUTE_BYTES * index + 4 * at, word, true)),
    );
    const extra = [BUFFER_POINTER, memory.address + AT.parameters, BUFFER_SIZE, memory.address + AT.size];
    extra.forEach((value, at) => memory.setAddress(AT.extra + 8 * at, value));
    memory.setAddress(AT.size, size);
    this.extra = size ? memory.address + AT.extra : 0;
    this.direct = variant.checked ? undefined : this;
  }

  private load(form: Form): { module: number; entry: number; doing: string } {
    const [doing, binary] = [`kernel \`${this.kernel}\` from ${form.binary}`, this.build.file(form.binary)];
    this.gpu.enter();
    requireLoadable(binary, doing);
    const module = handle(cu.cuModuleLoadData(out.address, new Uint8Array(binary)), doing);
    const entry = handle(cu.cuModuleGetFunction(out.address, module, form.symbol), doing);
    this.reserve(entry);
    return { module, entry, doing };
  }

  functionOf(isGeneral: boolean): number {
    return isGeneral ? (this.general ||= this.load(this.variant.general as Form).entry) : this.fast;
  }

  /** Asks for what a kernel gets only on request: over 48 KiB of shared memory, and large clusters. */
  private reserve(entry: number): void {
    const {
      gpu,
      variant: { dynamic_shared_bytes: dynamic, cluster },
    } = this;
    if (dynamic) {
      const [needed, limit] = [dynamic + attribute(entry, FUNCTION.sharedBytes), gpu.attribute("sharedBytes")];
      if (needed > limit) {
        const message = `Kernel \`${this.kernel}\` needs ${grouped(needed)} bytes of shared memory, and ${gpu} (${gpu.name}) has`;
        const advice = `Add ${gpu.capability.join("")} to \`sm\`, and size its arrays by \`targetSm()\`.`;
        throw new TsubaError("capability", `${message} ${grouped(limit)}. ${advice}`);
      }
      check(cu.cuFuncSetAttribute(entry, FUNCTION.maxDynamicShared, dynamic), "a kernel's shared memory");
    }
    if (product(cluster ?? []) > PORTABLE_CLUSTER) {
      check(cu.cuFuncSetAttribute(entry, FUNCTION.largeClusters, 1), "a kernel's cluster");
    }
  }

  /** The size that the driver expects, which may differ from the manifest's by the padding at the end. */
  private parameterBytes(): number {
    const { variant } = this;
    const needed = variant.arguments.reduce((most, leaf) => Math.max(most, leaf.offset + argumentSize(leaf)), 0);
    let end = 0;
    for (let index = 0; end < needed || end + 8 <= variant.argument_bytes; index++) {
      if (cu.cuFuncGetParamInfo(this.fast, index, out.address, out.address + 8)) throw mismatch(variant);
      end = out.getAddress(0) + out.getAddress(8);
    }
    return end;
  }

  /** Writes a launch's `parameters`, but for the tensor maps. */
  fill({ packed, pointers }: Launch): void {
    bytesOf(this.parameters).set(packed);
    const traps = pointers.some(({ argument, span }) => argument.written && span && isShared(span));
    if (this.record) setInteger(this.parameters, this.variant.fault_offset as number, this.record + Number(traps));
  }

  /** Adds the tensor maps to the arguments in `parameters`. */
  complete(): void {
    for (const map of this.maps) map.complete(this.parameters);
  }

  submit(gx: number, gy: number, gz: number, bx: number, by: number, bz: number, stream: number, isGeneral: boolean) {
    gpuFaults.raise();
    const { memory } = this;
    memory.setUint32(0, gx, true);
    memory.setUint32(4, gy, true);
    memory.setUint32(8, gz, true);
    memory.setUint32(12, bx, true);
    memory.setUint32(16, by, true);
    memory.setUint32(20, bz, true);
    memory.setAddress(32, stream);
    this.gpu.enter();
    this.complete();
    const status = cu.cuLaunchKernelEx(memory.address, this.functionOf(isGeneral), 0, this.extra);
    if (status) check(status, `the launch of kernel \`${this.kernel}\``);
  }

  launchTogether(launches: readonly Launch[], queue: Queue): readonly Launch[] {
    const { table, argument_bytes: bytes, dynamic_shared_bytes: shared } = this.variant;
    if (!table) return launches;
    const isAlone = ({ grid, isGeneral }: Launch) => isGeneral || grid[2] > 1;
    const entry = (this.tabled ||= this.load({ ...this.variant, symbol: table.symbol }).entry);
    // The list of the parameters' addresses has one entry, and the table follows it.
    const [config, held] = [new Struct(AT.attribute), new Struct(8 + table.rows * table.row_bytes)];
    held.setAddress(0, held.address + 8);
    for (const batch of batchesOf(launches.filter((launch) => !isAlone(launch)), table.rows)) {
      batch.launches.forEach((launch, row) => {
        const at = 8 + row * table.row_bytes;
        this.fill(launch);
        [0, 1].forEach((axis) => held.setUint32(at + 4 * axis, launch.grid[axis], true));
        bytesOf(held).set(bytesOf(this.parameters).subarray(0, bytes), at + 8);
      });
      [...batch.grid, ...batch.launches[0].block, shared].forEach((word, at) => config.setUint32(4 * at, word, true));
      config.setAddress(32, queue.handle);
      this.gpu.enter();
      check(cu.cuLaunchKernelEx(config.address, entry, held.address, 0), `the launch of kernel \`${this.kernel}\``);
    }
    return launches.filter(isAlone);
  }

  launch(launch: Launch, queue: Queue): void {
    this.fill(launch);
    const start = () => this.submit(...launch.grid, ...launch.block, queue.handle, launch.isGeneral);
    if (!this.checks) return start();
    const record = new Struct(FAULT_BYTES + BUFFER_BYTES * launch.pointers.length);
    describeBuffers(launch, record, FAULT_BYTES);
    this.gpu.copy(this.checks, record.address, record.byteLength, queue);
    start();
    this.gpu.copy(record.address, this.checks, FAULT_BYTES, queue);
    queue.drain();
    const fault = faultIn(this.kernel, record, this.variant.checks);
    if (fault) throw fault;
  }
}

function attribute(entry: number, name: number): number {
  return integer(cu.cuFuncGetAttribute(out.address, name, entry), "a kernel's attribute");
}

function mismatch({ binary }: Variant): TsubaError {
  return new TsubaError("manifest", `${binary} does not match its manifest. Run \`tsuba build\` again.`);
}
