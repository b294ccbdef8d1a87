// A kernel as host code calls it: finds the device for a launch, loads the code there, and launches it.

import { DeviceBuffer } from "./buffer.js";
import type { Device, Launch, Program } from "./device.js";
import { optionsOf } from "./errors.js";
import { launchesOf } from "./lists.js";
import type { Build, Entry, KernelEntry, SignatureEntry, Triple } from "./manifest.js";
import { Plan } from "./plan.js";
import { layoutIn } from "./signature.js";
import { enqueue, type Span, spanOf } from "./span.js";
import { type Launcher, type Loaded, specialize } from "./specialize.js";
import { Stream, streamFor } from "./streams.js";

const MAX_NESTING = 64;

export interface Compiled<Found = KernelEntry> {
  readonly entry: Found;
  readonly build: Build;
}

export class Kernel {
  /** Each device's first launch puts a specialised launcher in front of this one. */
  launch: Launcher;
  readonly #find: () => Compiled;
  readonly #home: () => Device;
  readonly #loaded = new Map<Device, Loaded>();
  readonly #specialized = new Set<Device>();

  /** `find` is first called when it is used, and may throw. `home` gives its device when no argument does. */
  constructor(
    readonly name: string,
    readonly spec: unknown,
    find: () => Compiled,
    home: () => Device,
  ) {
    this.#find = find;
    this.#home = home;
    const general: Launcher = (given, ...args) => {
      const config = optionsOf(given, `A launch of kernel \`${name}\``, ["grid", "block", "stream"], "launch-config");
      const { loaded, launch } = this.prepare(config, args);
      noteWrites(launch);
      queueLaunch(loaded.program, launch, streamFor(config.stream, loaded.device));
      if (this.#specialized.has(loaded.device)) return;
      this.#specialized.add(loaded.device);
      this.launch = first = specialize(loaded, home, first) ?? first;
    };
    let first = general;
    this.launch = (config, ...args) => first(config, ...args);
  }

  launchEach(given: unknown, ...args: unknown[]): void {
    const config = optionsOf(given, `A launch of kernel \`${this.name}\``, ["grid", "block", "stream"], "launch-config");
    const { device, plan, program } = this.loadOn(deviceOfLaunch(args, config.stream, this.#home));
    const launches = launchesOf(plan, args, (item) => plan.prepare(config, item, device, program.maxThreads));
    const stream = streamFor(config.stream, device);
    for (const launch of launches) program.check?.(launch);
    launches.forEach(noteWrites);
    enqueue(stream, launches.flatMap(spansOf), () => {
      for (const launch of program.launchTogether?.(launches, stream.queue) ?? launches) program.launch(launch, stream.queue);
    });
  }

  get block(): Triple | undefined {
    const { block } = variantOn(this.#home(), this.#find());
    return block ? [...block] : undefined;
  }

  typeOf(parameter: unknown): unknown {
    return layoutIn(variantOn(this.#home(), this.#find()), parameter, `kernel \`${this.name}\``);
  }

  /** Checks a call, and loads the kernel on the device that it is for. */
  prepare(config: Record<string, unknown>, args: readonly unknown[]): { loaded: Loaded; launch: Launch } {
    const loaded = this.loadOn(deviceOfLaunch(args, config.stream, this.#home));
    return { loaded, launch: loaded.plan.prepare(config, args, loaded.device, loaded.program.maxThreads) };
  }

  loadOn(device: Device): Loaded {
    let loaded = this.#loaded.get(device);
    if (!loaded) {
      const compiled = this.#find();
      const variant = variantOn(device, compiled);
      loaded = {
        device,
        plan: new Plan(this.name, variant, device.multiprocessors),
        program: device.load(this.name, variant, compiled.build),
      };
      this.#loaded.set(device, loaded);
    }
    return loaded;
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    return `<Kernel ${this.name}>`;
  }
}

export function variantOn<Built extends SignatureEntry>(device: Device, { entry, build }: Compiled<Entry<Built>>) {
  build.complete?.([entry.name], device.kind);
  const variants = entry.variants.filter((built) => built.device === device.kind && built.checked === build.checked);
  if (!variants.length) throw build.lacks(entry.name, device.kind);
  const variant = device.choose(entry.name, variants);
  build.admit?.(entry.name, variant);
  return variant;
}

/** The device of the first buffer in device memory, else the stream's, else that of a pinned or unified buffer. */
export function deviceOfLaunch(args: readonly unknown[], stream: unknown, home: () => Device): Device {
  let shared: Device | undefined;
  for (const { device, memory, isOnEither } of places(args, 0, new Set())) {
    if (memory === "device" && !isOnEither) return device;
    shared ??= device;
  }
  return stream instanceof Stream ? stream.device : (shared ?? home());
}

function* places(
  values: readonly unknown[],
  depth: number,
  seen: Set<unknown>,
): Generator<Pick<Span, "device" | "memory" | "isOnEither">> {
  for (const value of values) {
    if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || seen.has(value)) continue;
    seen.add(value);
    const place = value instanceof DeviceBuffer ? value : spanOf(value, "An argument");
    if (place) yield place;
    else if (depth < MAX_NESTING) yield* places(Object.values(value), depth + 1, seen);
  }
}

export function spansOf(launch: Launch): Span[] {
  return launch.pointers.flatMap(({ span }) => span ?? []);
}

/** Tells other libraries which of their arrays it writes. */
export function noteWrites(launch: Launch): void {
  for (const { argument, span } of launch.pointers) if (argument.written) span?.foreign?.onWrite?.();
}

export function queueLaunch(program: Program, launch: Launch, stream: Stream): void {
  if (!launch.grid.includes(0)) enqueue(stream, spansOf(launch), () => program.launch(launch, stream.queue));
}
