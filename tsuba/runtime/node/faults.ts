// Reads the record of a kernel's fault, as `cpu_interface.h` declares it, and raises faults that come late.

import { TsubaError } from "./errors.js";
import type { Checks } from "./manifest.js";

export const FAULT_BYTES = 80;

/** Where the values of an assertion's message start. */
const VALUES = 40;

function shown(record: DataView, type: string, at: number): string {
  if (type === "f64") return String(record.getFloat64(at, true));
  if (type === "bool") return String(record.getUint8(at) !== 0);
  return String(type === "u64" ? record.getBigUint64(at, true) : record.getBigInt64(at, true));
}

/** The error that a `tsuba_fault` stands for, if it holds one. */
export function faultIn(kernel: string, record: DataView, checks: Checks | undefined): TsubaError | undefined {
  const word = (index: number) => record.getUint32(4 * index, true);
  if (!word(0)) return undefined;
  if (!checks?.faults[word(0) - 1] || !checks.sites[word(2)]) {
    const message = `Kernel \`${kernel}\` stopped at a fault that its manifest does not list.`;
    return new TsubaError("manifest", `${message} Run \`tsuba build\` again.`);
  }
  const actor = (start: number) => {
    const triple = (at: number) => `(${word(at)}, ${word(at + 1)}, ${word(at + 2)})`;
    return { ...checks.sites[word(start)], block: triple(start + 1), thread: triple(start + 4) };
  };
  const [first, other] = [actor(2), actor(9)];
  const parts = first.parts?.map((part, at) => (at % 2 ? shown(record, part, VALUES + 4 * (at - 1)) : part));
  const fields: Record<string, unknown> = {
    ...first,
    ...Object.fromEntries(Object.entries(other).map(([name, value]) => [`other_${name}`, value])),
    what: parts?.join("") ?? first.what,
    object: checks.objects[word(1)],
    index: record.getBigInt64(64, true),
    length: record.getBigInt64(72, true),
  };
  const { code, message } = checks.faults[word(0) - 1];
  const filled = message.replace(/\{(\w+)\}/g, (place, name: string) => String(fields[name] ?? place));
  const head = `${first.file}:${first.line}:${first.column}: error[${code}]: in kernel \`${kernel}\``;
  return new TsubaError(code, `${head}, ${filled}`, first.file, first.line);
}

/** The failures of queued work on one kind of device. The next wait, copy or launch raises each, once. */
export abstract class Faults {
  private latest: unknown;

  /** The first failure since the last call, if any. */
  protected abstract collect(): unknown;

  raise(): void {
    const found = this.collect();
    if (found) throw (this.latest = found);
  }

  /** `raise` for a wait that begins now. It also throws a failure that another call has raised meanwhile. */
  watch(): () => void {
    const before = this.latest;
    return () => {
      this.raise();
      if (this.latest !== before) throw this.latest;
    };
  }
}
