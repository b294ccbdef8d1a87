// The WebGPU device, through Dawn. It has one queue, which all its streams share.

import { atHost } from "../copies.js";
import { Device, type Launch, type Program, type Queue, type Signal } from "../device.js";
import { TsubaError } from "../errors.js";
import { STAND_IN } from "../formulas.js";
import { type Build, formsOf, type SignatureEntry, type Variant } from "../manifest.js";
import { addressOf, libc } from "../native.js";
import type { Memory } from "../pool.js";
import { Link } from "./link.js";
import { BUFFER_SPAN, FIRST_BUFFER, type PostedLaunch } from "./protocol.js";

const ALIGNMENT = 256;
/** The bytes that go to or from the worker at once. */
const CHUNK = 16 << 20;
/** WebGPU does not tell. This is more than a processor has. */
const SPEED_OF_A_GPU = 1e14;

let opened: WebGpu | TsubaError | undefined;

export function webgpuDevice(): Device {
  try {
    opened ??= new WebGpu(new Link());
  } catch (error) {
    if (!(error instanceof TsubaError)) throw error;
    opened = error;
  }
  if (opened instanceof TsubaError) throw opened;
  return opened;
}

class Mark implements Signal {
  private readonly number: number;
  private readonly time: number;

  /** WebGPU has no clock for its queue, so a timed one waits for the work before it. */
  constructor(
    private readonly link: Link,
    timed: boolean,
  ) {
    this.number = link.mark();
    if (timed) this.block();
    this.time = performance.now();
  }

  done(): boolean {
    return this.link.hasReached(this.number);
  }

  block(): void {
    this.link.outwait(this.number);
  }

  secondsSince(start: Mark): number {
    return (this.time - start.time) / 1000;
  }

  release(): void {}
}

function queueOf(link: Link, handle: number): Queue {
  const drain = () => link.outwait(link.mark());
  return { handle, record: (timed) => new Mark(link, timed), drain, wait() {}, release() {} };
}

const isOnDevice = (address: number) => address >= FIRST_BUFFER * BUFFER_SPAN;

class WebGpu extends Device {
  readonly kind = "webgpu";
  readonly name: string;
  /** WebGPU tells only how large one buffer may be. */
  readonly memory: number;
  readonly capability = undefined;
  readonly powerLimit = undefined;
  readonly speed: number;
  private nextNumber = FIRST_BUFFER;
  private readonly spareNumbers: number[] = [];

  constructor(readonly faults: Link) {
    super(0, () => queueOf(faults, 0));
    const { name, largest, isSoftware } = faults.call("open");
    [this.name, this.memory, this.speed] = [name, largest, isSoftware ? 0 : SPEED_OF_A_GPU];
    // Dawn aborts the process if its thread is stopped while work is under way.
    process.on("exit", () => this.defaultStream.queue.drain());
  }

  get freeMemory(): number {
    return this.memory;
  }

  override toString(): string {
    return this.kind;
  }

  reserve(bytes: number, memory: Memory): number {
    if (memory === "pinned") return libc.aligned_alloc(ALIGNMENT, Math.ceil(bytes / ALIGNMENT) * ALIGNMENT);
    if (memory === "unified")
      throw new TsubaError("capability", "WebGPU has no unified memory. Use `deviceMalloc`, and copy.");
    if (bytes > this.memory) return 0;
    const number = this.spareNumbers.pop() ?? this.nextNumber++;
    this.faults.call("allocate", number, bytes);
    return number * BUFFER_SPAN;
  }

  release(address: number): void {
    if (!isOnDevice(address)) return void libc.free(address);
    this.faults.call("release", address / BUFFER_SPAN);
    this.spareNumbers.push(address / BUFFER_SPAN);
  }

  openQueue(): Queue {
    return queueOf(this.faults, 1);
  }

  /** It is done with the host's memory when it returns. */
  copy(to: number, from: number, bytes: number): void {
    if (!isOnDevice(to) && !isOnDevice(from)) return void libc.memmove(to, from, bytes);
    if (isOnDevice(to) && isOnDevice(from)) return this.faults.call("copy", to, from, bytes);
    for (let done = 0; done < bytes; done += CHUNK) {
      const size = Math.min(bytes - done, CHUNK);
      if (isOnDevice(from)) {
        atHost(this.faults.call("read", from + done, size), 0, size, (at) => libc.memmove(to + done, at, size));
        continue;
      }
      const chunk = new Uint8Array(size);
      libc.memmove(addressOf(chunk), from + done, size);
      this.faults.call("write", to + done, chunk);
    }
  }

  fill(to: number, pattern: Uint8Array, count: number): boolean {
    if (!isOnDevice(to)) return false;
    const chunk = Buffer.alloc(pattern.length * Math.min(count, 4 * Math.ceil(CHUNK / 4 / pattern.length)), pattern);
    for (let [done, all] = [0, count * pattern.length]; done < all; done += chunk.length)
      this.faults.call("write", to + done, chunk.subarray(0, all - done));
    return true;
  }

  choose<Built extends SignatureEntry>(_: string, variants: readonly Built[]): Built {
    return variants[0];
  }

  load(kernel: string, variant: Variant, build: Build): Program {
    const link = this.faults;
    const sources = formsOf(variant).map((form) => new TextDecoder().decode(build.file(form.binary)));
    const number = link.call("load", kernel, variant as never, sources);
    return {
      maxThreads: STAND_IN.maxThreads,
      check: (launch) => link.call("check", number, posted(launch)),
      launch: (launch) => link.call("launch", number, posted(launch)),
    };
  }
}

/** An empty array is bound as null is, since its address may lie outside any buffer. */
function posted({ pointers, ...launch }: Launch): PostedLaunch {
  return { ...launch, addresses: pointers.map(({ span }) => (span && !span.shape.includes(0) ? span.address : 0)) };
}
