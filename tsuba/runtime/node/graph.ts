// Task graphs: launches and copies that are checked once and run many times.

import { Allocation } from "./allocation.js";
import { copyLater } from "./buffer.js";
import { routineFor } from "./calling.js";
import { atHost, copierOf, drop, queueCopy, scratch } from "./copies.js";
import type { Device, Launch, Program, Replay, Work } from "./device.js";
import { optionsOf, shown, TsubaError } from "./errors.js";
import { inPlace, landing, product } from "./hostdata.js";
import { Kernel, noteWrites, queueLaunch, spansOf } from "./kernel.js";
import { endOfCopy, requireCopyable } from "./memory.js";
import { addressOf, libc } from "./native.js";
import { Routine } from "./routine.js";
import { byteLength, denseStrides, enqueue, extent, isShared, overlap, reaches, type Span, spanOf, spansWrittenBy } from "./span.js";
import { finalizers, openStream, type Stream, streamFor } from "./streams.js";

class Task {
  readonly #graph: TaskGraph;

  constructor(
    graph: TaskGraph,
    readonly position: number,
  ) {
    this.#graph = graph;
  }

  get graph(): TaskGraph {
    return this.#graph;
  }
}

interface Step {
  readonly device: Device;
  /** Undefined for a task with nothing to do. Tasks after it still wait for the tasks before it. */
  readonly work: Work | undefined;
  readonly after: readonly number[];
}

interface Access {
  readonly range: readonly number[];
  readonly position: number;
}

/** Pinned memory that stands in for a typed array: read from it before a run, or written to it afterwards. */
interface Mirror {
  readonly view: ArrayBufferView;
  readonly span: Span;
  /** A run takes its contents from the array, unless its first use overwrites them. */
  readonly isInput: boolean;
  isOutput: boolean;
}

interface Compiled {
  readonly replay: Replay | undefined;
  readonly spans: Span[];
  readonly allocations: Allocation[];
  readonly devices: Device[];
  /** How many of the spans other libraries could read. It decides which of the replay's kernels trap at a fault. */
  readonly shared: number;
}

export class TaskGraph {
  readonly #steps: Step[] = [];
  readonly #spans: Span[] = [];
  readonly #mirrors: Mirror[] = [];
  /** That of its routines. */
  readonly #scratch: Allocation[] = [];
  /** The reads and writes so far, by allocation. All other libraries' memory shares one entry. */
  readonly #history = new Map<unknown, { reads: Access[]; writes: Access[] }>();
  #compiled: Compiled | undefined;
  readonly #sides = new Map<Device, Stream>();
  #previous: Promise<unknown> | undefined;
  #disposed = false;

  constructor() {
    const mirrors = this.#mirrors;
    finalizers.register(this, { release: () => mirrors.splice(0).forEach(({ span }) => drop(span)) });
  }

  add(kernel: unknown, given: unknown, ...args: unknown[]): Task {
    const routine = routineFor(kernel, args);
    if (routine instanceof Routine) return this.#addRoutine(routine, given, args);
    if (!(kernel instanceof Kernel))
      throw new TsubaError("type-mismatch", `\`add\` takes a kernel or a routine, and got ${shown(kernel)}.`);
    const config = optionsOf(given, `A task of kernel \`${kernel.name}\``, ["grid", "block", "after"], "launch-config");
    const after = this.#named(config.after);
    const { loaded, launch } = kernel.prepare(config, args);
    return this.#addLaunch(loaded.device, loaded.program, launch, after);
  }

  /** Its task has no work, and comes after all of its launches. */
  #addRoutine(routine: Routine, given: unknown, args: unknown[]): Task {
    const config = optionsOf(given, `A task of routine \`${routine.name}\``, ["after"], "launch-config");
    const after = this.#named(config.after);
    const device = routine.planFor(args).device;
    const { launches, scratch } = routine.prepare(args, device);
    this.#scratch.push(...scratch);
    const tasks = launches.map(({ program, launch }) => this.#addLaunch(device, program, launch, after).position);
    return this.#append(device, undefined, [], [], [...after, ...tasks]);
  }

  #addLaunch(device: Device, program: Program, launch: Launch, after: number[]): Task {
    const work = launch.grid.includes(0) ? undefined : { program, launch };
    return this.#append(device, work, spansOf(launch), spansWrittenBy(launch), after);
  }

  copy(target: unknown, source: unknown, options?: unknown): Task {
    const after = this.#named(optionsOf(options, "`copy`", ["after"]).after);
    const [written, read] = [endOfCopy(target, "to"), endOfCopy(source, "from")];
    const known = written ?? read;
    if (!known) throw new TsubaError("type-mismatch", "`copy` needs a buffer on at least one side.");
    const [to, from] = [written ?? this.#mirror(target, known, "to"), read ?? this.#mirror(source, known, "from")];
    requireCopyable(to, from);
    const bytes = to.address === from.address ? 0 : byteLength(to);
    return this.#append(copierOf(to, from), bytes ? { to, from, bytes } : undefined, [to, from], [to], after);
  }

  #mirror(data: unknown, like: Span, name: "to" | "from"): Span {
    const view = inPlace(data, like.element);
    if (!view) {
      const message = `\`${name}\` takes a buffer, or a typed array that holds ${like.element.name} as it is, and got ${shown(data)}.`;
      throw new TsubaError("type-mismatch", message);
    }
    landing(like.element, product(like.shape), view, name);
    const layout = { element: like.element, shape: like.shape, strides: denseStrides(like.shape) };
    // The `array` of a pinned or unified buffer is that buffer, which other tasks may use.
    const allocation = Allocation.behind(view);
    if (allocation) {
      const block = allocation.live(`\`${name}\``);
      return { device: block.device, memory: block.memory, address: addressOf(view), ...layout, block, allocation };
    }
    const range = (array: ArrayBufferView) => [array.byteOffset, array.byteOffset + array.byteLength];
    let mirror = this.#mirrors.find(
      (known) => known.view.buffer === view.buffer && overlap(range(known.view), range(view)),
    );
    const isSame = String(range(mirror?.view ?? view)) === String(range(view));
    if (mirror && (!isSame || mirror.span.device.kind !== like.device.kind)) {
      const message = `\`${name}\` shares memory with another array of this graph. Use a buffer from \`hostMalloc\` for both.`;
      throw new TsubaError("aliasing", message);
    }
    if (!mirror) {
      const span = scratch(like.device, view.byteLength, "pinned");
      mirror = { view, span, isInput: name === "from", isOutput: false };
      this.#mirrors.push(mirror);
    }
    mirror.isOutput ||= name === "to";
    return { ...mirror.span, ...layout };
  }

  #named(after: unknown = []): number[] {
    this.#requireOpen();
    if (Array.isArray(after) && after.every((task) => task instanceof Task && task.graph === this)) {
      return after.map((task: Task) => task.position);
    }
    throw new TsubaError("type-mismatch", `\`after\` takes an array of this graph's tasks, and got ${shown(after)}.`);
  }

  #requireOpen(): void {
    if (this.#disposed) throw new TsubaError("use-after-free", "The task graph has been disposed of.");
  }

  #append(device: Device, work: Work | undefined, spans: Span[], written: Span[], named: number[]): Task {
    const position = this.#steps.length;
    const after = new Set(named);
    for (const span of work ? spans : []) {
      const [range, writes] = [extent(span), written.includes(span)];
      const history = this.#history.get(span.block) ?? { reads: [], writes: [] };
      this.#history.set(span.block, history);
      // Another library's array may lie in any buffer.
      const related = span.block ? [history, this.#history.get(undefined) ?? history] : [...this.#history.values()];
      for (const earlier of new Set(
        related.flatMap((past) => (writes ? [...past.reads, ...past.writes] : past.writes)),
      )) {
        if (earlier.position !== position && overlap(earlier.range, range)) after.add(earlier.position);
      }
      if (writes) {
        // A later task that waits for this write also waits for the accesses that it covers, so forget those.
        const sticksOut = (earlier: Access) => earlier.range[0] < range[0] || earlier.range[1] > range[1];
        [history.reads, history.writes] = [history.reads.filter(sticksOut), history.writes.filter(sticksOut)];
      }
      history[writes ? "writes" : "reads"].push({ range, position });
    }
    const inherited = [...after].flatMap((before) => (this.#steps[before].work ? before : this.#steps[before].after));
    this.#steps.push({ device, work, after: [...new Set(inherited)] });
    this.#spans.push(...spans);
    this.#forget();
    return new Task(this, position);
  }

  #forget(): void {
    this.#compiled?.replay?.release();
    this.#compiled = undefined;
  }

  #compile(): Compiled {
    const spans = [...new Map(this.#spans.map((span) => [span.block ?? span.foreign?.owner, span])).values()];
    const allocations = [...new Set(this.#spans.flatMap((span) => span.allocation ?? []))];
    for (const allocation of allocations) allocation.live("A buffer of the task graph");
    const live = this.#steps.flatMap(({ work, after }, position) => (work ? { work, after, position } : []));
    const renumbered = new Map(live.map(({ position }, index) => [position, index]));
    const tasks = live.map(({ work, after }) => ({
      work,
      after: after.map((before) => renumbered.get(before) as number),
    }));
    const [{ device }] = this.#steps;
    const devices = [...new Set(this.#steps.map((step) => step.device))];
    const replay =
      devices.length === 1 && spans.every((span) => reaches(device, span)) ? device.compile(tasks) : undefined;
    if (replay) finalizers.register(this, replay);
    return { replay, spans, allocations, devices, shared: spans.filter(isShared).length };
  }

  async run(options?: unknown): Promise<void> {
    this.#requireOpen();
    const { stream: named } = optionsOf(options, "`run`", ["stream"]);
    if (!this.#steps.length) return;
    if (this.#compiled?.spans.filter(isShared).length !== this.#compiled?.shared) this.#forget();
    const { spans, devices } = (this.#compiled ??= this.#compile());
    const stream = streamFor(named, ...devices);
    const isAlike = (device: Device) => device.kind === stream.device.kind;
    const isQueuedWhole = !this.#mirrors.length && [...devices, ...spans.map((span) => span.device)].every(isAlike);
    if (isQueuedWhole) return this.#queue(stream);
    // The host takes part, so one run must end before the next begins.
    const start = () => this.#runWithMirrors(stream);
    const running = this.#previous ? this.#previous.then(start, start) : start();
    this.#previous = running;
    try {
      await running;
    } finally {
      if (this.#previous === running) this.#previous = undefined;
    }
  }

  async #runWithMirrors(stream: Stream): Promise<void> {
    this.#requireOpen();
    const mirrors = [...this.#mirrors];
    for (const { view, span } of mirrors.filter((mirror) => mirror.isInput)) {
      atHost(view, 0, byteLength(span), (address) => libc.memmove(span.address, address, byteLength(span)));
    }
    await this.#queue(stream);
    for (const { view, span } of mirrors.filter((mirror) => mirror.isOutput)) {
      atHost(view, 0, byteLength(span), (address) => libc.memmove(address, span.address, byteLength(span)));
    }
  }

  async #queue(stream: Stream): Promise<void> {
    const { replay, spans, allocations, devices } = (this.#compiled ??= this.#compile());
    const check = () => allocations.forEach((allocation) => allocation.live("A buffer of the task graph"));
    check();
    // Another library's array throws here if it has been freed.
    for (const { foreign } of spans) spanOf(foreign?.owner, "An array of the task graph");
    for (const { work } of spans.some((span) => span.foreign) ? this.#steps : []) {
      if (work && "program" in work) noteWrites(work.launch);
      else work?.to.foreign?.onWrite?.();
    }
    if (replay) {
      enqueue(stream, spans, () => replay.launch(stream.queue));
      return stream.reach(stream.queued);
    }
    const streams = new Map(devices.map((device) => [device, this.#side(device, stream)]));
    const streamOf = (device: Device) => streams.get(device) as Stream;
    const steps = [...this.#steps];
    for (const { device, work, after } of steps) {
      const own = streamOf(device);
      for (const other of new Set(after.map((before) => streamOf(steps[before].device)))) {
        if (other.device.kind !== device.kind) await other.synchronize().then(check);
        else if (other !== own) own.follow(other.queue);
      }
      if (!work) continue;
      if ("program" in work) queueLaunch(work.program, work.launch, own);
      else if (work.to.device.kind === work.from.device.kind) queueCopy(work.to, work.from, own);
      else await copyLater(work.to, work.from, own, check).then(check);
    }
    for (const other of streams.values()) if (other.device.kind === stream.device.kind) stream.follow(other.queue);
    await Promise.all([...streams.values()].map((side) => side.synchronize()));
  }

  /** The stream for a device's tasks. It first waits for the work already on the run's stream. */
  #side(device: Device, main: Stream): Stream {
    const side = this.#sides.get(device) ?? openStream(device);
    this.#sides.set(device, side);
    if (device.kind === main.device.kind) side.follow(main.queue);
    return side;
  }

  [Symbol.dispose](): void {
    this.#disposed = true;
    this.#forget();
    const release = () => {
      for (const { span } of this.#mirrors.splice(0)) drop(span);
      for (const allocation of this.#scratch.splice(0)) allocation.free("call");
    };
    if (this.#previous) this.#previous.then(release, release);
    else release();
  }
}

export function taskGraph(): TaskGraph {
  return new TaskGraph();
}
