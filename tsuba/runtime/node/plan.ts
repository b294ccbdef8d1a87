// Checks a launch of a kernel, which a caller or a routine makes. It is the same for every device.

import type { Device, Launch } from "./device.js";
import { shown, TsubaError } from "./errors.js";
import { checkerOf, chooserOf } from "./launch-checks.js";
import type { Triple, Variant } from "./manifest.js";
import { type PointerNode, type Reading, Signature } from "./signature.js";
import { byteLength, extent, type Span } from "./span.js";
import type { Call } from "./steps.js";

interface Sizes {
  readonly grid?: unknown;
  readonly block?: unknown;
}

export class Plan extends Signature<Variant> {
  private readonly check: ReturnType<typeof checkerOf>;
  private readonly choose: ReturnType<typeof chooserOf> | undefined;

  constructor(
    readonly kernel: string,
    variant: Variant,
    readonly multiprocessors: number,
  ) {
    super(`kernel \`${kernel}\``, variant, variant.argument_bytes);
    this.check = checkerOf(variant);
    this.choose = variant.general && chooserOf(variant.general);
  }

  /** Checks a call. The grid of its launch may be empty. */
  prepare(config: Sizes, given: readonly unknown[], device: Device, maxThreads: number): Launch {
    return this.launchOf(this.read(given, device), config, maxThreads);
  }

  /** The same for a routine's launch. `routine` holds what that was given, and its scratch. */
  prepareCall(call: Call, routine: Reading, maxThreads: number): Launch {
    const read = this.blank();
    const mismatch = () =>
      new TsubaError("manifest", `A routine does not match ${this.whose}. Run \`tsuba build\` again.`);
    if (call.arguments.length !== this.variant.arguments.length) throw mismatch();
    this.scalars.forEach((node, position) => {
      const given = call.arguments[position];
      if (typeof given !== "number" && !("read" in given)) throw mismatch();
      const value = typeof given === "number" ? given : given.read(routine.bytes, given.offset);
      // A formula's conditions are numbers.
      read.takeScalar(node, node.type.kind === "bool" ? Boolean(value) : typeof value === "boolean" ? +value : value);
    });
    for (const node of this.arrays) {
      const place = call.arguments[node.position];
      if (typeof place === "number" || "read" in place) throw mismatch();
      const whole = routine.spans[place.array];
      if (whole) read.takeSpan(node, partOf(whole, place.offset, node, read));
      else read.take(node, null, undefined as never);
    }
    return this.launchOf(read, call, maxThreads);
  }

  private launchOf({ packed, argument, length, spans }: Reading, config: Sizes, maxThreads: number): Launch {
    const { variant, multiprocessors, whose } = this;
    const refuse = (message: string) => new TsubaError("launch-config", message);
    const [named, threads] = [config.grid ?? null, config.block ?? variant.block];
    if (named === null && !variant.grid) throw refuse(`A launch of ${whose} needs \`grid\`, its number of blocks.`);
    if (threads === null) throw refuse(`A launch of ${whose} needs \`block\`, as its spec has none.`);
    const grid: number[] = named === null ? [] : readSizes(named, `\`grid\` of ${whose}`);
    const block = readSizes(threads, `\`block\` of ${whose}`);
    const facts = { argument, length, grid, block, term: [], multiprocessors, max_threads: maxThreads };
    this.check(facts);
    const isGeneral = !facts.grid.includes(0) && Boolean(this.choose?.(facts));
    const pointers = this.arrays.map((node) => ({ argument: node.argument, span: spans[node.position] }));
    return { packed, pointers, grid: facts.grid as Triple, block, isGeneral };
  }
}

/** What a routine passes of one of its arrays. A pointer gets all the rest, and a view the sizes already read. */
function partOf(whole: Span, offset: number, { element, view, label }: PointerNode, { argument }: Reading): Span {
  const [address, [low, high]] = [whole.address + offset, extent(whole)];
  const rest = Math.floor(Math.max(high - address, 0) / element.size);
  const shape = view?.shape.map((size) => argument[size.position]) ?? [rest];
  const strides = view?.strides.map((stride) => argument[stride.position]) ?? [1];
  const part = { ...whole, address, element, shape, strides };
  const [start, end] = extent(part);
  if (!byteLength(part) || (start >= low && end <= high)) return part;
  throw new TsubaError("out-of-bounds", `${label} reaches outside the array that the routine has for it.`);
}

/** A grid or a block, as three integers. Their ranges are among the launch's checks. */
function readSizes(given: unknown, label: string): Triple {
  const parts: unknown[] = Array.isArray(given) ? given : [given];
  if (parts.length < 1 || parts.length > 3) {
    throw new TsubaError("launch-config", `${label} has one to three sizes, and got ${parts.length}.`);
  }
  return ["x", "y", "z"].map((name, axis) => {
    const size = axis < parts.length ? parts[axis] : 1;
    if (Number.isInteger(size)) return size;
    const hint = typeof size === "number" && size % 1 ? " On the host `/` does not round: use `ceilDiv`." : "";
    throw new TsubaError("launch-config", `${label} takes an integer in ${name}, and got ${shown(size)}.${hint}`);
  }) as Triple;
}
