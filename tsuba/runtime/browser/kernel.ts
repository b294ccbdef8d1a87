// One kernel as its users see it. It checks each launch, and hands it to the form that can run it.

import type { Device, Launch } from "../node/device.js";
import { optionsOf } from "../node/errors.js";
import { STAND_IN } from "../node/formulas.js";
import { launchesOf } from "../node/lists.js";
import type { Triple } from "../node/manifest.js";
import { Plan } from "../node/plan.js";
import { layoutIn, type Reading } from "../node/signature.js";
import type { Call } from "../node/steps.js";
import { startLaunch } from "./buffer.js";
import { Program, type ShaderVariant } from "./program.js";
import type { Queue } from "./queue.js";

export interface Entry {
  readonly name: string;
  readonly specialize: Record<string, unknown>;
  readonly variant: ShaderVariant;
  /** The shader of the fast form, and that of the general form if there is one. */
  readonly sources: readonly string[];
}

export class Kernel {
  readonly name: string;
  readonly block: Triple | undefined;
  readonly specialize: Record<string, unknown>;
  private readonly plan: Plan;
  private readonly programs: Program[];

  constructor(
    private readonly queue: Queue,
    private readonly entry: Entry,
  ) {
    const { name, variant, sources } = entry;
    this.name = name;
    this.block = variant.block ? [...variant.block] : undefined;
    this.specialize = entry.specialize;
    this.plan = new Plan(name, variant, STAND_IN.multiprocessors);
    this.programs = Program.formsOf(queue, name, variant, sources);
  }

  typeOf(parameter: string): unknown {
    return layoutIn(this.entry.variant, parameter, this.plan.whose);
  }

  launch(config: unknown, ...given: unknown[]): void {
    this.starterOf(this.checkerFor(config)(given))();
  }

  launchEach(config: unknown, ...given: unknown[]): void {
    for (const start of launchesOf(this.plan, given, this.checkerFor(config)).map((item) => this.starterOf(item))) start();
  }

  private checkerFor(config: unknown): (given: unknown[]) => Launch {
    const { queue } = this;
    const options = optionsOf(config, `A launch of kernel \`${this.name}\``, ["grid", "block"], "launch-config");
    startLaunch(queue);
    return (given) => this.plan.prepare(options, given, queue as unknown as Device, STAND_IN.maxThreads);
  }

  /** Checks a routine's launch, and gives the function that queues it. */
  prepareCall(call: Call, routine: Reading): () => void {
    return this.starterOf(this.plan.prepareCall(call, routine, STAND_IN.maxThreads));
  }

  private starterOf(launch: Launch): () => void {
    return launch.grid.includes(0) ? () => {} : this.programs[Number(launch.isGeneral)].prepare(launch);
  }
}
