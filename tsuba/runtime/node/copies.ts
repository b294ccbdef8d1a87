// Moves bytes between dense spans, and between those and the host. Types and lengths have been checked.

import type { Device } from "./device.js";
import { elementOf } from "./elements.js";
import { TsubaError } from "./errors.js";
import { addressOf, libc } from "./native.js";
import { byteLength, enqueue, extent, overlap, part, type Span } from "./span.js";
import type { Memory } from "./pool.js";
import type { Stream } from "./streams.js";

/** What the host copies between two turns of the event loop. */
const CHUNK = 4 << 20;

/** One flag for each byte of the span, which says that it holds a value. Only checked runs keep them. */
export function definedIn(span: Span): Uint8Array | undefined {
  const [low, high] = extent(span);
  return span.block?.defined?.subarray(low - span.block.address, high - span.block.address);
}

/** Memory that the runtime holds for a while, and gives back with `drop`. */
export function scratch(device: Device, bytes: number, memory: Memory): Span {
  const block = device.pool.take(bytes, memory);
  return { device, memory, address: block.address, element: elementOf("u8"), shape: [bytes], strides: [1], block };
}

export function drop({ device, block }: Span): void {
  if (block) device.pool.give(block);
}

/** Holds the arrays whose addresses C is using, so that they are not collected meanwhile. */
const inUse: unknown[] = [];

/** Runs `work` on the address of some of a host array's bytes. */
export function atHost(view: ArrayBufferView, offset: number, bytes: number, work: (address: number) => void): void {
  if (view.byteLength < offset + bytes) {
    throw new TsubaError("use-after-free", "The host array of a copy has been transferred, shrunk or freed.");
  }
  inUse.push(view);
  try {
    work(addressOf(view) + offset);
  } finally {
    inUse.pop();
  }
}

/** Runs a copy after all the work on the span, and waits for it. */
function copyNow(span: Span, to: number, from: number): void {
  const { device } = span;
  const stream = device.defaultStream;
  if (span.memory === "pinned") {
    span.block?.settle();
    libc.memmove(to, from, byteLength(span));
    return;
  }
  enqueue(stream, [span], () => device.copy(to, from, byteLength(span), stream.queue));
  stream.block();
}

export function upload(to: Span, from: ArrayBufferView): void {
  if (byteLength(to)) atHost(from, 0, byteLength(to), (address) => copyNow(to, to.address, address));
  definedIn(to)?.fill(1);
}

export function download(to: ArrayBufferView, from: Span): void {
  if (byteLength(from)) atHost(to, 0, byteLength(from), (address) => copyNow(from, address, from.address));
}

export function requireApart(to: Span, from: Span): void {
  if (to.address === from.address || !overlap(extent(to), extent(from))) return;
  throw new TsubaError("aliasing", "`to` and `from` overlap. Copy through a separate buffer.");
}

/** Queues a copy between two spans on devices of the stream's kind. */
export function queueCopy(to: Span, from: Span, stream: Stream): void {
  if (!byteLength(to) || to.address === from.address) return;
  enqueue(stream, [to, from], () => stream.device.copy(to.address, from.address, byteLength(to), stream.queue));
  const [flags, source] = [definedIn(to), definedIn(from)];
  if (source && to.block && !flags && source.includes(0)) to.block.defined = new Uint8Array(to.block.capacity).fill(1);
  if (source) definedIn(to)?.set(source);
  else flags?.fill(1);
}

/** The device whose stream a copy between the two runs on by default. */
export function copierOf(to: Span, from: Span): Device {
  if (to.device.kind !== from.device.kind) return to.device.kind === "cpu" ? from.device : to.device;
  return to.memory === "device" || from.memory !== "device" ? to.device : from.device;
}

/** Copies in order with all the work on both spans. It waits for the copy only if the host can address either. */
export function copy(to: Span, from: Span): void {
  const stream = copierOf(to, from).defaultStream;
  if (to.device.kind === from.device.kind) {
    queueCopy(to, from, stream);
    if (to.memory !== "device" || from.memory !== "device") stream.block();
  } else if (byteLength(to)) {
    const [onGpu, onCpu] = to.device === stream.device ? [to, from] : [from, to];
    onCpu.device.defaultStream.block();
    copyNow(onGpu, to.address, from.address);
    definedIn(to)?.fill(1);
  }
}

/** Reads `from` at once into pinned memory, and queues a copy from there. The driver would block on other memory. */
export function queueUpload(to: Span, from: ArrayBufferView, stream: Stream, offset = 0): void {
  const bytes = byteLength(to);
  if (!bytes) return;
  const staging = scratch(stream.device, bytes, "pinned");
  try {
    atHost(from, offset, bytes, (address) => libc.memmove(staging.address, address, bytes));
    queueCopy(to, staging, stream);
  } finally {
    drop(staging);
  }
}

function* chunks(span: Span): Generator<[Span, number]> {
  const bytes = byteLength(span);
  for (let offset = 0; offset < bytes; offset += CHUNK)
    yield [part(span, offset, Math.min(CHUNK, bytes - offset)), offset];
}

const { setImmediate: soon } = globalThis;
const nextTurn = () => new Promise((resolve) => soon(resolve));

/** Uploads in chunks, into memory that nothing else can use yet. `check` throws if it has been freed meanwhile. */
export async function uploadLater(to: Span, from: ArrayBufferView, stream: Stream, check: () => void): Promise<void> {
  for (const [chunk, offset] of chunks(to)) {
    if (offset) await nextTurn();
    check();
    const before = stream.queued;
    queueUpload(chunk, from, stream, offset);
    await stream.reach(before);
  }
  await stream.synchronize();
}

/** Takes the bytes as they are at this point of the stream. Large ones are set aside on the device, and come in chunks. */
export async function downloadLater(to: ArrayBufferView, from: Span, stream: Stream): Promise<void> {
  const { device } = stream;
  const bytes = byteLength(from);
  const staging = scratch(device, Math.min(bytes, CHUNK), "pinned");
  let aside: Span | undefined;
  try {
    if (bytes > CHUNK) queueCopy((aside = scratch(device, bytes, "device")), from, stream);
    for (const [chunk, offset] of chunks(aside ?? from)) {
      if (offset) await nextTurn();
      queueCopy(part(staging, 0, byteLength(chunk)), chunk, stream);
      await stream.reach(stream.queued);
      atHost(to, offset, byteLength(chunk), (address) => libc.memmove(address, staging.address, byteLength(chunk)));
    }
  } finally {
    drop(staging);
    if (aside) drop(aside);
  }
}

/** Fills on the default stream. A pattern that the device cannot store directly is copied once, and then doubled. */
export function fill(to: Span, pattern: Uint8Array): void {
  const [stream, bytes] = [to.device.defaultStream, byteLength(to)];
  let direct = !bytes;
  if (bytes)
    enqueue(stream, [to], () => (direct = to.device.fill(to.address, pattern, bytes / pattern.length, stream.queue)));
  if (!direct) queueUpload(part(to, 0, pattern.length), pattern, stream);
  for (let done = pattern.length; !direct && done < bytes; done *= 2) {
    const size = Math.min(done, bytes - done);
    queueCopy(part(to, done, size), part(to, 0, size), stream);
  }
  definedIn(to)?.fill(1);
}
