// A routine on Node: finds the device for a call, takes its scratch, and queues its launches.

import { Allocation } from "./allocation.js";
import { allocate } from "./buffer.js";
import { type Results, resultsOf, type Runner } from "./calling.js";
import type { Device, Launch, Program } from "./device.js";
import { optionsOf } from "./errors.js";
import { type Compiled, deviceOfLaunch, Kernel, noteWrites, queueLaunch, variantOn } from "./kernel.js";
import type { Build, RoutineEntry } from "./manifest.js";
import { Memo, Recipe } from "./recipes.js";
import { isShared } from "./span.js";
import type { Loaded } from "./specialize.js";
import { type Course, RoutinePlan, type Wanted } from "./steps.js";
import { type Stream, streamFor } from "./streams.js";
import { findWatcher } from "./tuning.js";

/** A call that has passed every check. Whoever queues its launches frees its scratch. */
interface Prepared {
  readonly launches: readonly { readonly program: Program; readonly launch: Launch }[];
  readonly scratch: readonly Allocation[];
}

/** The kernels that each package's routines have reached, by name. */
const reached = new WeakMap<Build, Map<string, Kernel>>();

export class Routine implements Runner {
  private readonly plans = new Map<Device, { device: Device; plan: RoutinePlan }>();
  /** The kernel of each call. */
  private readonly loaded = new WeakMap<Course, Loaded[]>();
  private readonly recipes = new Memo<Recipe>();
  private readonly results = new Memo<Results>();
  private readonly watcher = findWatcher();

  /** `find` is first called when it is used, and may throw. `home` gives its device when no argument does. */
  constructor(
    readonly name: string,
    private readonly find: () => Compiled<RoutineEntry>,
    private readonly home: () => Device,
  ) {}

  planFor(args: readonly unknown[], stream?: unknown) {
    return this.planOn(deviceOfLaunch(args, stream, this.home));
  }

  private planOn(device: Device) {
    let found = this.plans.get(device);
    if (!found) {
      found = { device, plan: new RoutinePlan(this.name, variantOn(device, this.find()), device.multiprocessors) };
      this.plans.set(device, found);
    }
    return found;
  }

  resultsFor(inputs: readonly unknown[], stream: unknown): Results {
    const known = this.results.find(inputs);
    if (known) return known;
    const results = resultsOf(this, inputs, stream);
    this.results.remember(inputs, () => results);
    return results;
  }

  allocate({ element, shape }: Wanted, device: Device) {
    return allocate(device, element, shape);
  }

  launch(given: unknown, args: readonly unknown[]): void {
    const config = optionsOf(given, `A launch of routine \`${this.name}\``, ["stream"], "launch-config");
    const recipe = this.watcher?.launches ? undefined : this.recipes.find(args);
    if (recipe?.follow(args, streamFor(config.stream, recipe.device))) return;
    const device = deviceOfLaunch(args, config.stream, this.home);
    const stream = streamFor(config.stream, device);
    const { launches, scratch } = this.prepare(args, device, stream);
    try {
      for (const { launch } of launches) noteWrites(launch);
      for (const { program, launch } of launches) queueLaunch(program, launch, stream);
    } finally {
      for (const allocation of scratch) allocation.free("call");
    }
  }

  /** Checks a call and all of its launches. Without `stream`, any stream may use the scratch. */
  prepare(args: readonly unknown[], device: Device, stream?: Stream): Prepared {
    const { plan } = this.planOn(device);
    const read = plan.read(args, device);
    const course = plan.follow(read);
    const loaded = this.load(course, device);
    const scratch: Allocation[] = [];
    try {
      course.scratch.forEach(({ element, shape }, number) => {
        const bytes = shape[0] * element.size;
        const block = device.pool.take(bytes, "device", undefined, stream);
        // A fault on the way to another library's array must trap, as one in the kernel that writes it does.
        block.isLent = plan.arrays.some(({ argument, position }) => {
          const span = read.spans[position];
          return argument.written && span && isShared(span);
        });
        scratch.push(new Allocation(block, bytes));
        const place = { device, memory: block.memory, address: block.address, block, allocation: scratch[number] };
        read.spans[plan.variant.arguments.length + number] = { ...place, element, shape, strides: [1] };
      });
      const launches = loaded.map(({ plan, program }, at) => ({
        program,
        launch: plan.prepareCall(course.calls[at], read, program.maxThreads),
      }));
      for (const { program, launch } of launches) if (!launch.grid.includes(0)) program.check?.(launch);
      if (stream) this.recipes.remember(args, () => Recipe.of(device, plan, course, loaded, launches));
      const { calls, choices } = course;
      this.watcher?.launches?.push(...calls.map(({ kernel }) => ({ kernel, device: String(device), choices })));
      return { launches, scratch };
    } catch (error) {
      for (const allocation of scratch) allocation.free("call");
      throw error;
    }
  }

  private load(course: Course, device: Device): Loaded[] {
    let loaded = this.loaded.get(course);
    if (loaded) return loaded;
    const [{ build }, names] = [this.find(), course.calls.map((call) => call.kernel)];
    build.complete?.(names, device.kind);
    const kernels = reached.get(build) ?? new Map<string, Kernel>();
    reached.set(build, kernels);
    loaded = names.map((name) => {
      const entry = build.manifest.kernels.find((entry) => entry.name === name);
      if (!entry) throw build.lacks(name, device.kind);
      if (!kernels.has(name)) kernels.set(name, new Kernel(name, { name }, () => ({ entry, build }), this.home));
      return (kernels.get(name) as Kernel).loadOn(device);
    });
    this.loaded.set(course, loaded);
    return loaded;
  }
}
