// Reads a caller's arguments for a kernel or a routine into facts, and packs them. It is the same for every device.

import type { Layout } from "../../modules/gpu/buffers.js";
import type { Device } from "./device.js";
import { type Element, elementOf } from "./elements.js";
import { natural, optionsOf, shown, toldApart, TsubaError } from "./errors.js";
import { product, setInteger } from "./hostdata.js";
import type { Argument, Parameter, SignatureEntry } from "./manifest.js";
import { spelled } from "./registry.js";
import { type Reader, type Scalar, scalarReader, scalarWriter, type Writer } from "./scalars.js";
import { byteLength, denseStrides, extent, isDense, reaches, type Span, spanOf } from "./span.js";

export interface ScalarNode {
  readonly kind: "scalar";
  /** Among the variant's `arguments`. */
  readonly position: number;
  readonly offset: number;
  readonly type: Scalar;
  readonly write: Writer;
  readonly read: Reader;
}

export interface PointerNode {
  readonly kind: "pointer";
  readonly position: number;
  readonly label: string;
  readonly argument: Argument;
  readonly element: Element;
  /** A view's other arguments. */
  readonly view?: { readonly shape: ScalarNode[]; readonly strides: ScalarNode[]; readonly isPadded: boolean };
}

/** A record, or a tuple if it has no names. */
export interface GroupNode {
  readonly kind: "group";
  readonly label: string;
  readonly names: string[] | undefined;
  readonly parts: Node[];
}

export type Node = ScalarNode | PointerNode | GroupNode;

/** The facts of one launch, by the position of their argument. */
export class Reading {
  readonly packed: Uint8Array;
  readonly bytes: DataView;
  readonly argument: number[] = [];
  readonly length: number[] = [];
  readonly spans: (Span | undefined)[] = [];
  /** The highest rank that a padded view came with. */
  paddedRank = 0;

  constructor(count: number, size: number) {
    this.packed = new Uint8Array(size);
    this.bytes = new DataView(this.packed.buffer);
    for (let position = 0; position < count; position++) this.argument[position] = this.length[position] = 0;
  }

  take(node: Node, value: unknown, device: Device): void {
    if (node.kind === "group")
      return members(node, value).forEach((item, at) => this.take(node.parts[at], item, device));
    if (node.kind === "scalar") return this.takeScalar(node, value);
    const span = readArray(node, value, device);
    if (!span) return;
    if (node.view) readView(node, flattened(span), this);
    else checkDense(node, flattened(span));
    this.takeSpan(node, span);
  }

  takeScalar(node: ScalarNode, value: unknown): void {
    node.write(this.bytes, node.offset, value);
    this.argument[node.position] = Number(node.read(this.bytes, node.offset));
  }

  takeSpan({ position, argument, element }: PointerNode, span: Span): void {
    this.spans[position] = span;
    setInteger(this.bytes, argument.offset, (this.argument[position] = span.address));
    this.length[position] = byteLength(span) / element.size;
    if (argument.length_offset) setInteger(this.bytes, argument.length_offset, this.length[position]);
  }
}

export class Signature<Entry extends SignatureEntry> {
  readonly parameters: Node[];
  /** By position. */
  readonly scalars: ScalarNode[] = [];
  /** The pointers and the views, in order. */
  readonly arrays: PointerNode[] = [];

  /** `padded` has the positions of the views that may come with fewer dimensions. */
  constructor(
    readonly whose: string,
    readonly variant: Entry,
    private readonly size: number,
    private readonly padded: readonly number[] = [],
  ) {
    const positions = variant.arguments.keys();
    this.parameters = variant.parameters.map((parameter) => this.node(parameter, parameter.name, positions));
  }

  private node({ kind, parts: given = [] }: Parameter, path: string, positions: Iterator<number>): Node {
    const label = `Parameter \`${path}\` of ${this.whose}`;
    if (kind === "scalar" || kind === "pointer") {
      const position: number = positions.next().value;
      const argument = this.variant.arguments[position];
      const element = elementOf(argument.type);
      if (kind === "pointer") return (this.arrays[this.arrays.length] = { kind, position, label, argument, element });
      const [type, { offset }] = [element.scalar as Scalar, argument];
      const [write, read] = [scalarWriter(type, label), scalarReader(type)];
      return (this.scalars[position] = { kind, position, offset, type, write, read });
    }
    const parts = given.map((part, at) =>
      this.node(part, kind === "tuple" ? `${path}[${at}]` : `${path}.${part.name}`, positions),
    );
    if (kind !== "view")
      return { kind: "group", label, parts, names: kind === "tuple" ? undefined : given.map((part) => part.name) };
    const [shape, strides] = parts.slice(1).map((group) => (group as GroupNode).parts as ScalarNode[]);
    const data = parts[0] as PointerNode;
    const view = { shape, strides, isPadded: this.padded.includes(data.position) };
    return (this.arrays[this.arrays.length - 1] = { ...data, label, view });
  }

  nameOf(node: Node): string {
    return this.variant.parameters[this.parameters.indexOf(node)].name;
  }

  protected blank(): Reading {
    return new Reading(this.variant.arguments.length, this.size);
  }

  /** `nodes` are the parameters that the caller must give. */
  read(given: readonly unknown[], device: Device, nodes = this.parameters): Reading {
    if (given.length !== nodes.length) {
      const names = nodes.map((node) => this.nameOf(node));
      const missing = given.length < names.length ? ` \`${names[given.length]}\` is missing.` : "";
      const whose = this.whose[0].toUpperCase() + this.whose.slice(1);
      const message = `${whose} takes (${names.join(", ")}), and got ${given.length} arguments.${missing}`;
      throw new TsubaError("launch-config", message);
    }
    const read = this.blank();
    nodes.forEach((node, at) => read.take(node, given[at], device));
    return read;
  }
}

/** The elements of a pointer or a view. The name of a field is `outer.inner`. */
export function layoutIn({ arguments: given }: SignatureEntry, parameter: unknown, whose: string): Layout {
  const names = [parameter, `${parameter}.data`];
  const found = given.find(({ kind, path }) => kind === "pointer" && names.includes(path.join(".")));
  if (found) return found.type;
  throw new TsubaError("unknown-name", `No pointer or view of ${whose} is called \`${parameter}\`.`);
}

function members({ label, names, parts }: GroupNode, value: unknown): unknown[] {
  const isList = Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
  if (!names) {
    if (isList && (value as unknown[]).length === parts.length) return Array.from(value as unknown[]);
    throw new TsubaError("type-mismatch", `${label} is a tuple of ${parts.length} items, and got ${shown(value)}.`);
  }
  let got = shown(value);
  if (typeof value === "object" && value !== null && !isList) {
    const missing = names.find((name) => !(name in value));
    const extra = Object.keys(value).find((key) => !names.includes(key));
    if (missing === undefined && extra === undefined)
      return names.map((name) => (value as Record<string, unknown>)[name]);
    got = missing === undefined ? `one that also has \`${extra}\`` : `one without \`${missing}\``;
  }
  throw new TsubaError("type-mismatch", `${label} takes an object of ${names.join(", ")}, and got ${got}.`);
}

/** A `{ data, shape, strides, offset }` that lies inside its buffer. */
function strided(value: unknown, label: string): Span | undefined {
  const whole = spanOf((value as { data?: unknown } | undefined)?.data, label);
  if (!whole) return undefined;
  const given = optionsOf(value, label, ["data", "shape", "strides", "offset"]);
  const shape = Array.isArray(given.shape) ? given.shape.map((size) => natural(size, `${label}'s shape`)) : undefined;
  const strides = given.strides ?? denseStrides(shape ?? []);
  if (!shape || !Array.isArray(strides) || strides.length !== shape.length || !strides.every(Number.isSafeInteger)) {
    throw new TsubaError(
      "type-mismatch",
      `${label} needs a \`shape\`, and one integer in \`strides\` for each of its sizes.`,
    );
  }
  const address = whole.address + natural(given.offset ?? 0, `${label}'s offset`) * whole.element.size;
  const span = { ...whole, address, shape, strides: [...strides] };
  const [[low, high], [start, end]] = [extent(span), extent(whole)];
  if (low === high || (low >= start && high <= end)) return span;
  throw new TsubaError("out-of-bounds", `${label} reaches outside its buffer, of ${product(whole.shape)} elements.`);
}

/** Undefined for a value that is no array on a device. */
export function arrayIn(value: unknown, label: string, isView: boolean): Span | undefined {
  return spanOf(value, label) ?? (isView ? strided(value, label) : undefined);
}

/** Undefined for null. */
function readArray(node: PointerNode, value: unknown, device: Device): Span | undefined {
  const { label, argument, element } = node;
  if (value === null && argument.nullable) return undefined;
  const span = arrayIn(value, label, Boolean(node.view));
  if (!span && ArrayBuffer.isView(value)) {
    throw new TsubaError(
      "device-mismatch",
      `${label} is on the host, and the launch is on ${device}. Move it with \`toGpu\`.`,
    );
  }
  if (!span) {
    const isNative = ["GPUBuffer", "GPUTexture"].includes((value as object)?.constructor?.name);
    const hint = value === null ? ", and its type has no `| null`" : isNative ? ". Pass it through `wrap` first" : "";
    throw new TsubaError("type-mismatch", `${label} takes a buffer, and got ${shown(value)}${hint}.`);
  }
  if (device.kind === "webgpu" && span.memory !== "device") {
    const message = `${label} is in the host's memory, which WebGPU's kernels cannot reach.`;
    throw new TsubaError("device-mismatch", `${message} Move it with \`.toGpu()\`.`);
  }
  if (!reaches(device, span)) {
    const way = span.foreign ? "`.to(device)`, or the like" : `\`.toGpu(${spelled(device)})\``;
    const [own, needed] = toldApart(span.device, device);
    const message = `${label} is on ${own}, and the launch is on ${needed}.`;
    throw new TsubaError("device-mismatch", `${message} Move it with ${way}.`);
  }
  if (span.element.base !== element.base) {
    throw new TsubaError(
      "type-mismatch",
      `${label} takes elements of ${element.describe()}, and got ${span.element.describe()}.`,
    );
  }
  if (span.readonly && argument.written) {
    throw new TsubaError("read-only", `${label} is written by the kernel, and got a read-only array.`);
  }
  return span;
}

/** The same memory, with the lengths of its elements' fixed arrays as further dimensions. */
function flattened(span: Span): Span {
  const { base, inner, size } = span.element;
  if (!inner.length) return span;
  const strides = [...span.strides.map((stride) => (stride * size) / base.size), ...denseStrides(inner)];
  return { ...span, element: base, shape: [...span.shape, ...inner], strides };
}

function readView(node: PointerNode, span: Span, read: Reading): void {
  const { label, element, view: nodes } = node;
  const { inner, size, base } = element;
  const rank = nodes?.shape.length ?? 0;
  const given = span.shape.length - inner.length;
  if (nodes?.isPadded && given >= 0 && given <= rank) {
    read.paddedRank = Math.max(read.paddedRank, given);
    const before = (value: number, rest: readonly number[]) => [...Array<number>(rank - given).fill(value), ...rest];
    if (given < rank) span = { ...span, shape: before(1, span.shape), strides: before(0, span.strides) };
  }
  if (span.shape.length !== rank + inner.length || String(span.shape.slice(rank)) !== String(inner)) {
    const elements = inner.length ? ` of arrays of shape [${inner}]` : "";
    const wanted = `a view of rank ${nodes?.isPadded ? "up to " : ""}${rank}${elements}`;
    const message = `${label} is ${wanted}, and got an array of shape [${span.shape}].`;
    throw new TsubaError("type-mismatch", `${message} \`reshape\` gives a buffer another.`);
  }
  if (inner.length && !isDense({ ...span, shape: inner, strides: span.strides.slice(rank) })) {
    throw new TsubaError("not-contiguous", `${label} has elements that are arrays, which must be contiguous.`);
  }
  nodes?.shape.forEach((length, axis) => {
    const bytes = span.strides[axis] * base.size;
    if (bytes % size && span.shape[axis] > 1 && byteLength(span)) {
      throw new TsubaError(
        "misaligned",
        `${label} has a stride of ${bytes} bytes, and its elements have ${size}. Pass a contiguous copy.`,
      );
    }
    read.takeScalar(length, span.shape[axis]);
    read.takeScalar(nodes.strides[axis], Math.floor(bytes / size));
  });
}

function checkDense({ label, element: { inner, size } }: PointerNode, span: Span): void {
  if (!isDense(span)) {
    const message = `${label} needs contiguous data, and got shape [${span.shape}] with strides [${span.strides}].`;
    throw new TsubaError("not-contiguous", `${message} Pass a contiguous copy, or make the parameter a view.`);
  }
  if (!inner.length || String(span.shape.slice(-inner.length)) === String(inner)) return;
  if (span.shape.length !== 1 || byteLength(span) % size) {
    throw new TsubaError("type-mismatch", `${label} has elements of shape [${inner}], and got shape [${span.shape}].`);
  }
}
