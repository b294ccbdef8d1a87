// Keeps freed memory for the next buffer of its size, once the work that used it has finished.

import type { Device } from "./device.js";
import { grouped, TsubaError } from "./errors.js";
import type { Stream } from "./streams.js";

export type Memory = "device" | "pinned" | "unified";

const SMALLEST = 512;
/** Idle memory is kept up to a sixteenth of the device's. */
const IDLE_SHARE = 16;

export class Block {
  /** Its latest use, which a specialised launcher updates in place while the stream stays the same. */
  stream: Stream | undefined = undefined;
  ticket = 0;
  private earlier: Map<Stream, number> | undefined = undefined;
  /** On a checked CPU device, which bytes hold a value. Without it, all do. */
  defined: Uint8Array | undefined = undefined;
  /** Whether another library has been given its address. */
  isLent = false;

  constructor(
    readonly device: Device,
    readonly address: number,
    readonly capacity: number,
    readonly memory: Memory,
    readonly shelf: Shelf | undefined,
  ) {}

  use(stream: Stream, ticket: number): void {
    if (this.stream && this.stream !== stream && !this.stream.knows(this.ticket)) {
      (this.earlier ??= new Map()).set(this.stream, this.ticket);
    }
    this.stream = stream;
    this.ticket = ticket;
  }

  /** The uses that are not known to have finished. */
  pending(): [Stream, number][] {
    const uses = [...(this.earlier ?? [])].filter(([stream, ticket]) => !stream.knows(ticket));
    this.earlier = uses.length ? new Map(uses) : undefined;
    return this.stream && !this.stream.knows(this.ticket) ? [...uses, [this.stream, this.ticket]] : uses;
  }

  /** Makes it fit for the host to read. */
  settle(): void {
    if (!this.stream) return;
    this.outwait();
    this.device.faults.raise();
  }

  /** Blocks until no queued work uses it. */
  outwait(): void {
    for (const [stream, ticket] of this.pending()) stream.outwait(ticket);
    this.stream = undefined;
  }

  /** The uses that could race with the block's next owner. Those on the default stream cannot: all work follows it. */
  hazards(): [Stream, number][] {
    const ordered = this.memory === "device" ? this.device.defaultStream : undefined;
    return !this.earlier && this.stream === ordered ? [] : this.pending().filter(([stream]) => stream !== ordered);
  }
}

/** The idle blocks of one size and kind. */
export interface Shelf {
  readonly ready: Block[];
  /** Oldest first. */
  readonly waiting: Block[];
}

/** Rounds a size up to a step of an eighth of a power of two, which wastes at most an eighth. */
function capacityFor(bytes: number): number {
  const step = Math.max(SMALLEST, 2 ** (Math.floor(Math.log2(bytes)) - 3));
  return Math.ceil(bytes / step) * step;
}

export class Pool {
  private readonly shelves = new Map<number | string, Shelf>();
  /** The bytes of device memory that it could give back. */
  idleBytes = 0;
  private idleHostBytes = 0;

  constructor(private readonly device: Device) {}

  /** If only the stream `user` will use the block, it may be one that earlier work on that stream still uses. */
  take(bytes: number, memory: Memory, node?: number, user?: Stream): Block {
    if (!bytes) return new Block(this.device, 0, 0, memory, undefined);
    const capacity = capacityFor(bytes);
    const key = memory === "device" ? capacity : `${memory} ${node} ${capacity}`;
    let shelf = this.shelves.get(key);
    if (!shelf) this.shelves.set(key, (shelf = { ready: [], waiting: [] }));
    const isReady = (block?: Block) => block?.hazards().every(([stream, ticket]) => stream.passed(ticket));
    const own = user ? shelf.waiting.findLastIndex((block) => block.hazards().every(([other]) => other === user)) : -1;
    let block = own < 0 ? shelf.ready.pop() : shelf.waiting.splice(own, 1)[0];
    block ??= isReady(shelf.waiting[0]) ? shelf.waiting.shift() : undefined;
    if (!block) return this.reserve(bytes, capacity, memory, node, shelf);
    this.count(block, -1);
    return block;
  }

  /** Never blocks. */
  give(block: Block): void {
    if (!block.shelf) return;
    block.defined = undefined;
    block.isLent = false;
    const hazards = block.hazards();
    (hazards.length ? block.shelf.waiting : block.shelf.ready).push(block);
    this.count(block, 1);
    try {
      for (const [stream, ticket] of hazards) stream.mark(ticket);
    } catch {
      // The device has failed, and the next use of it says so. A free must not hide the error that is in flight.
    }
  }

  private count(block: Block, sign: number): void {
    if (block.memory === "device") this.idleBytes += sign * block.capacity;
    else this.idleHostBytes += sign * block.capacity;
  }

  private reserve(bytes: number, capacity: number, memory: Memory, node: number | undefined, shelf: Shelf): Block {
    const { device } = this;
    if (this.idleBytes + this.idleHostBytes > device.memory / IDLE_SHARE) this.trim(false);
    const attempt = (size: number) => (size < 2 ** 53 ? device.reserve(size, memory, node) : 0);
    let address = attempt(capacity);
    if (!address) {
      this.trim(true);
      address = attempt(capacity);
    }
    if (address) return new Block(device, address, capacity, memory, shelf);
    // A block that is smaller than its rounded size gets a shelf of its own, which only `trim` empties.
    if ((address = attempt(bytes))) return new Block(device, address, bytes, memory, this.odd);
    const message = `There is not enough memory for ${grouped(bytes)} bytes of ${memory} memory on ${device}.`;
    throw new TsubaError("out-of-memory", `${message} Free some buffers.`);
  }

  private readonly odd: Shelf = { ready: [], waiting: [] };

  /** Gives idle memory back to the device. What queued work still uses is waited for, or else kept. */
  trim(wait: boolean): void {
    for (const { ready, waiting } of [...this.shelves.values(), this.odd]) {
      for (const block of [...ready.splice(0), ...waiting.splice(0)]) {
        if (!wait && !block.pending().every(([stream, ticket]) => stream.passed(ticket))) {
          waiting.push(block);
          continue;
        }
        block.outwait();
        this.count(block, -1);
        this.device.release(block.address, block.capacity, block.memory);
      }
    }
  }
}
