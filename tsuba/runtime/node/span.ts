// One description for every kind of array on a device, and the queueing of work that uses some.

import type { DeviceMemory } from "../../modules/gpu/buffers.js";
import type { Allocation } from "./allocation.js";
import type { Device, Launch } from "./device.js";
import { type Element, elementOf } from "./elements.js";
import { natural, TsubaError } from "./errors.js";
import { product } from "./hostdata.js";
import type { Block, Memory } from "./pool.js";
import { foreignDevice } from "./registry.js";
import type { Stream } from "./streams.js";

export const deviceMemory = Symbol.for("tsuba.deviceMemory");
/** The method by which this runtime's own buffers describe themselves. */
export const ownSpan = Symbol("span");

export interface Span {
  readonly device: Device;
  readonly memory: Memory;
  readonly address: number;
  readonly element: Element;
  readonly shape: readonly number[];
  /** In elements. */
  readonly strides: readonly number[];
  readonly readonly?: boolean;
  /** Set only for memory that this runtime allocated. */
  readonly block?: Block;
  readonly allocation?: Allocation;
  /** Another library's array on `cpu`, a name that a stand-in shares with the CPU. Launches on either take it. */
  readonly isOnEither?: boolean;
  /** Another library's array, and the stream on which that library uses it. */
  readonly foreign?: { readonly owner: object; readonly stream: number; readonly onWrite?: () => void };
}

export function denseStrides(shape: readonly number[]): number[] {
  return shape.map((_, axis) => product(shape.slice(axis + 1)));
}

export function isDense({ shape, strides }: Span): boolean {
  const dense = denseStrides(shape);
  return shape.includes(0) || shape.every((size, axis) => size === 1 || strides[axis] === dense[axis]);
}

export function byteLength(span: Span): number {
  return product(span.shape) * span.element.size;
}

/** Its lowest byte's address, and the one after its highest. */
export function extent({ address, shape, strides, element }: Span): [number, number] {
  if (shape.includes(0)) return [address, address];
  const ends: [number, number] = [address, address + element.size];
  shape.forEach((size, axis) => (ends[Number(strides[axis] > 0)] += (size - 1) * strides[axis] * element.size));
  return ends;
}

export function overlap([start, end]: readonly number[], [otherStart, otherEnd]: readonly number[]): boolean {
  return Math.max(start, otherStart) < Math.min(end, otherEnd);
}

/** Some of a dense span's bytes. */
export function part(span: Span, offset: number, bytes: number): Span {
  return { ...span, address: span.address + offset, element: elementOf("u8"), shape: [bytes], strides: [1] };
}

/** Undefined for a value that is no array on a device. `label` names it in an error. */
export function spanOf(value: unknown, label: string): Span | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const methods = value as { [ownSpan]?: (label: string) => Span; [deviceMemory]?: DeviceMemory[keyof DeviceMemory] };
  if (methods[ownSpan]) return methods[ownSpan](label);
  if (typeof methods[deviceMemory] !== "function") return undefined;
  const told = methods[deviceMemory]();
  const shape = Array.from(told.shape, (size) => natural(size, `${label}'s shape`));
  const strides = told.strides ? Array.from(told.strides, Number) : denseStrides(shape);
  if (strides.length !== shape.length || !strides.every(Number.isFinite)) {
    throw new TsubaError("type-mismatch", `${label} has shape [${shape}], and strides [${strides}].`);
  }
  const { standsIn } = told as { standsIn?: boolean }; // Tsuba's tensors say this.
  const device = foreignDevice(told.device, standsIn);
  return {
    device,
    isOnEither: device.standsIn && standsIn === undefined,
    memory: "device",
    address: natural(told.address, `${label}'s address`),
    element: elementOf(told.type),
    shape,
    strides,
    readonly: Boolean(told.readonly),
    foreign: { owner: value, stream: natural(told.stream ?? 0, `${label}'s stream`), onWrite: told.onWrite },
  };
}

export function spansWrittenBy(launch: Launch): Span[] {
  return launch.pointers.flatMap(({ span, argument }) => (span && argument.written ? span : []));
}

/** Whether another library can read it, and so without learning of a kernel's fault. */
export function isShared(span: Span): boolean {
  return Boolean(span.foreign ?? span.block?.isLent);
}

/** Whether work on a device can address it. Pinned and unified memory serve every device of their kind. */
export function reaches(device: Device, span: Span): boolean {
  if (span.isOnEither) return span.device.id === device.id;
  if (span.memory === "device") return span.device === device;
  return span.device.kind === device.kind && span.device.standsIn === device.standsIn;
}

/** Queues work on a stream, in order with other devices' and other libraries' use of the same memory. */
export function enqueue(stream: Stream, spans: readonly Span[], work: () => void): void {
  const { device } = stream;
  device.faults.raise();
  const peers = new Set<Stream>();
  const handles = new Set<number>();
  for (const span of spans) {
    if (span.memory !== "device") {
      for (const [other] of span.block?.pending() ?? []) if (other.device !== device) stream.follow(other.queue);
    } else if (span.device !== device) peers.add(span.device.defaultStream);
    if (span.foreign?.stream && span.device === device) handles.add(span.foreign.stream);
  }
  const queues = [...handles].map((handle) => device.openQueue(handle));
  for (const peer of peers) stream.follow(peer.queue);
  for (const queue of queues) stream.follow(queue);
  try {
    work();
  } finally {
    const ticket = stream.submit();
    for (const span of spans) span.block?.use(stream, ticket);
  }
  for (const peer of peers) peer.follow(stream.queue);
  for (const queue of queues) {
    const signal = stream.queue.record(false);
    queue.wait(signal);
    signal.release();
  }
  if (!spans.some((span) => span.foreign)) return;
  // A library's code for the CPU has no stream to wait on.
  if (device.kind === "cpu") stream.block();
  else stream.hold(spans);
}
