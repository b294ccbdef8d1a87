// Repeats a routine's call without checking it again, if it differs from an earlier one only in where its arrays are.

import { DeviceBuffer } from "./buffer.js";
import type { Device, Direct, Launch } from "./device.js";
import { bytesOf, setInteger } from "./hostdata.js";
import type { Block } from "./pool.js";
import type { Loaded } from "./specialize.js";
import type { Course, RoutinePlan } from "./steps.js";
import type { Stream } from "./streams.js";

const MOST_REMEMBERED = 1024;
/** No check asks more of an address than that it is a multiple of this. */
const ALIGNMENT = 256;

/** What is known of earlier calls whose arguments were all scalars, null, and buffers in a device's memory. */
export class Memo<Known> {
  private readonly entries = new Map<number, { key: unknown[]; known: Known }>();
  private readonly key: unknown[] = [];
  private size = 0;
  private hash = 0;

  find(args: readonly unknown[]): Known | undefined {
    const entry = this.describe(args) ? this.entries.get(this.hash) : undefined;
    if (entry?.key.length !== this.size) return undefined;
    for (let at = 0; at < this.size; at++) if (!Object.is(entry.key[at], this.key[at])) return undefined;
    return entry.known;
  }

  remember(args: readonly unknown[], make: () => Known | undefined): void {
    const known = this.describe(args) && make();
    if (!known) return;
    if (this.entries.size === MOST_REMEMBERED) this.entries.clear();
    this.entries.set(this.hash, { key: this.key.slice(0, this.size), known });
  }

  /** Writes all that a check or a plan can read into `key`. False for a call that it cannot describe. */
  private describe(args: readonly unknown[]): boolean {
    let hasBuffer = false;
    this.size = this.hash = 0;
    for (let at = 0; at < args.length; at++) {
      const value = args[at];
      if (typeof value !== "object" || value === null) {
        this.add(value);
        continue;
      }
      if (!(value instanceof DeviceBuffer) || value.memory !== "device" || value.freed || !value.length) return false;
      hasBuffer = true;
      this.add(value.element);
      for (const size of value.shape) this.add(size);
      this.add(value.device);
      this.add(value.address % ALIGNMENT);
      for (let before = 0; before < at; before++) {
        const other = args[before];
        if (!(other instanceof DeviceBuffer)) continue;
        const distance = value.address - other.address;
        this.add(distance < other.byteLength && -distance < value.byteLength ? distance : undefined);
      }
    }
    return hasBuffer;
  }

  private add(value: unknown): void {
    this.key[this.size++] = value;
    const bits = typeof value === "number" ? value ^ (value * 65521) : value ? 1 : 2;
    this.hash = (Math.imul(this.hash, 31) + bits) & 0x3fffffff;
  }
}

interface Step {
  readonly direct: Direct;
  readonly parameters: Uint8Array;
  readonly launch: Omit<Launch, "pointers">;
  /** `array` is a position among the caller's arguments, which the scratch follows. */
  readonly pointers: readonly { readonly at: number; readonly array: number; readonly offset: number }[];
}

export class Recipe {
  private constructor(
    readonly device: Device,
    private readonly steps: readonly Step[],
    private readonly scratch: readonly number[],
    /** The positions of the arguments that may be written. */
    private readonly written: readonly number[],
  ) {}

  /** Undefined unless the device can take every launch directly. */
  static of(device: Device, plan: RoutinePlan, course: Course, loaded: Loaded[], launches: { launch: Launch }[]) {
    if (!loaded.every(({ program }) => program.direct)) return undefined;
    const firstScratch = plan.variant.arguments.length;
    const positionOf = (array: number) =>
      array < firstScratch
        ? plan.parameters.findIndex((node) => node.kind === "pointer" && node.position === array)
        : plan.parameters.length + array - firstScratch;
    const steps = loaded.map(({ program, plan: { arrays, variant } }, number): Step => {
      const [direct, { pointers: _, ...launch }] = [program.direct as Direct, launches[number].launch];
      const packed = launch.packed.slice();
      if (direct.record) setInteger(new DataView(packed.buffer), variant.fault_offset as number, direct.record);
      const pointers = arrays.flatMap(({ position, argument }) => {
        const { array, offset } = course.calls[number].arguments[position] as { array: number; offset: number };
        return array < 0 ? [] : { at: argument.offset, array: positionOf(array), offset };
      });
      return { direct, parameters: bytesOf(direct.parameters), launch: { ...launch, packed }, pointers };
    });
    return new Recipe(
      device,
      steps.filter(({ launch }) => !launch.grid.includes(0)),
      course.scratch.map(({ element, shape }) => shape[0] * element.size),
      plan.parameters.flatMap((node, at) => (node.kind === "pointer" && node.argument.written ? at : [])),
    );
  }

  /** False, with nothing done, if another library can read what it writes. Its faults must then trap. */
  follow(args: readonly unknown[], stream: Stream): boolean {
    const buffers = args as readonly (DeviceBuffer | null)[];
    for (const at of this.written) if (buffers[at]?.allocation.block?.isLent) return false;
    const [{ pool }, scratch] = [this.device, [] as Block[]];
    try {
      for (const bytes of this.scratch) scratch.push(pool.take(bytes, "device", undefined, stream));
      for (const { direct, parameters, launch, pointers } of this.steps) {
        parameters.set(launch.packed);
        for (const { at, array, offset } of pointers) {
          const { address } = array < args.length ? (buffers[array] as DeviceBuffer) : scratch[array - args.length];
          setInteger(direct.parameters, at, address + offset);
        }
        const { grid, block, isGeneral } = launch;
        direct.submit(grid[0], grid[1], grid[2], block[0], block[1], block[2], stream.queue.handle, isGeneral);
      }
    } finally {
      const ticket = stream.submit();
      for (const value of args) if (value instanceof DeviceBuffer) value.allocation.block?.use(stream, ticket);
      for (const block of scratch) {
        block.use(stream, ticket);
        pool.give(block);
      }
    }
    return true;
  }
}
