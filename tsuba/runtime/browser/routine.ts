// A routine in a browser: takes its scratch, and checks all of its launches before it queues the first.

import { type Results, resultsOf, type Runner } from "../node/calling.js";
import type { Device } from "../node/device.js";
import { optionsOf } from "../node/errors.js";
import { STAND_IN } from "../node/formulas.js";
import type { RoutineVariant } from "../node/manifest.js";
import { RoutinePlan, type Wanted } from "../node/steps.js";
import { type DeviceBuffer, startLaunch } from "./buffer.js";
import type { Kernel } from "./kernel.js";
import type { Queue } from "./queue.js";

export interface RoutineEntry {
  readonly name: string;
  readonly variant: RoutineVariant;
}

export class Routine implements Runner {
  readonly name: string;
  private readonly plan: RoutinePlan;

  constructor(
    private readonly queue: Queue,
    { name, variant }: RoutineEntry,
    private readonly kernels: Readonly<Record<string, Kernel>>,
    readonly allocate: (wanted: Wanted) => DeviceBuffer,
  ) {
    this.name = name;
    this.plan = new RoutinePlan(name, variant, STAND_IN.multiprocessors);
  }

  planFor() {
    startLaunch(this.queue);
    return { device: this.queue as unknown as Device, plan: this.plan };
  }

  resultsFor(inputs: readonly unknown[]): Results {
    return resultsOf(this, inputs, undefined);
  }

  launch(config: unknown, args: readonly unknown[]): void {
    optionsOf(config, `A launch of routine \`${this.name}\``, [], "launch-config");
    const [{ queue }, { device, plan }] = [this, this.planFor()];
    const read = plan.read(args, device);
    const { scratch, calls } = plan.follow(read);
    scratch.forEach(({ element, shape }, number) => {
      const address = queue.addressOf(queue.scratch(number, shape[0] * element.size));
      const position = plan.variant.arguments.length + number;
      read.spans[position] = { device, memory: "device", address, element, shape, strides: [1] };
    });
    const starts = calls.map((call) => this.kernels[call.kernel].prepareCall(call, read));
    queue.together(`launch routine \`${this.name}\``, () => starts.forEach((start) => start()));
  }
}
