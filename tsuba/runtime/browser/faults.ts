// A device's record of faults, which every shader with guards shares. Only a wait or a download reads it.

import { FAULT_BYTES, faultIn } from "../node/faults.js";
import type { Checks } from "../node/manifest.js";
import { MAP_READ, type NativeBuffer, USAGE } from "./native.js";
import type { Queue } from "./queue.js";

/** `Faults` of a shader: the first fault, its kernel's number, and words that only shaders use. */
export const RECORD_BYTES = FAULT_BYTES + 16;

export interface Suspect {
  readonly name: string;
  readonly checks: Checks;
}

/** It is rejected with the fault that the record held, if any. */
type Look = Promise<void>;

export class Faults {
  private record: NativeBuffer | undefined;
  private launches = 0;
  /** The kernels with guards that have been launched, with their numbers. */
  private readonly suspects = new Map<Suspect, number>();
  private mayHaveChanged = false;
  private mayChangeUnseen = false;
  private readonly looks = new Set<Look>();

  constructor(private readonly queue: Queue) {}

  get buffer(): NativeBuffer {
    return (this.record ??= this.queue.allocate(RECORD_BYTES));
  }

  /** From now on, launches may be submitted without this runtime's knowing. */
  expectAnyTime(): void {
    this.mayChangeUnseen = true;
  }

  /** Notes a launch. It gives the words that follow its parameters: its own number, and its kernel's. */
  number(kernel: Suspect): [number, number] {
    if (!this.suspects.has(kernel)) this.suspects.set(kernel, this.suspects.size);
    this.mayHaveChanged = true;
    this.launches = (this.launches % 0xffffffff) + 1;
    return [this.launches, this.suspects.get(kernel) as number];
  }

  /** The looks that cover all the work queued so far. Each goes to every wait until one of them has reported it. */
  outstanding(): Look[] {
    if (this.mayHaveChanged) this.looks.add(this.look());
    return [...this.looks];
  }

  dismiss(looks: Look[]): void {
    for (const look of looks) this.looks.delete(look);
  }

  /** Queues a copy of the record, and clears it for later launches. */
  private async look(): Look {
    const { queue, buffer } = this;
    const suspects = [...this.suspects.keys()];
    this.mayHaveChanged = this.mayChangeUnseen;
    const staging = queue.attempt("read its record of faults", (device) => {
      const made = device.createBuffer({ size: RECORD_BYTES, usage: USAGE.mapRead | USAGE.copyTo });
      queue.copy(made, 0, buffer, 0, RECORD_BYTES);
      return made;
    });
    queue.write(buffer, 0, new Uint8Array(RECORD_BYTES));
    try {
      await staging.mapAsync(MAP_READ);
      const record = new DataView(staging.getMappedRange());
      const { name, checks } = suspects[record.getUint32(FAULT_BYTES, true)];
      const fault = faultIn(name, record, checks);
      if (fault) throw fault;
    } finally {
      staging.destroy();
    }
  }
}
