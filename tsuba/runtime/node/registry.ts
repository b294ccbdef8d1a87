// Finds devices by name or id. None is ever chosen for the caller.

import { cpuDevice, MAX_ID } from "./cpu/cpu.js";
import { discoverGpus } from "./cuda/gpu.js";
import { Device } from "./device.js";
import { natural, optionsOf, shown, TsubaError } from "./errors.js";
import { openStream, type Stream } from "./streams.js";
import { webgpuDevice } from "./webgpu/device.js";

const CHOOSE_CPU = 'To run without a GPU, choose the CPU device by name: `--device cpu`, TSUBA_DEVICE=cpu for a plugin, or `load({ device: "cpu" })`.';

/** The default device. It is looked for only when it is needed, so a program that uses none runs anywhere. */
let chosen: { kind: string; id: number; standsIn?: boolean } | undefined;
let cpuOnly = false;
/** Whether CPU devices take the place of GPUs. They stay apart from those that the program names, as GPUs would. */
let hasStandIns = false;

function parseName(name: unknown): { kind: string; id: number } {
  const found = typeof name === "string" ? /^(cuda|cpu|webgpu)(?::(\d{1,9}))?$/.exec(name) : null;
  if (found) return { kind: found[1], id: Number(found[2] ?? 0) };
  const message = `Node has no back end for the device ${shown(name)}. It has \`cuda\`, \`webgpu\` and \`cpu\`; \`cuda:1\` is the second GPU.`;
  throw new TsubaError("no-device", message);
}

/** A run on the CPU device sees no other, so that a program behaves alike with a GPU and without. */
export function confine(name: string, backend: string): void {
  chosen = parseName(name);
  cpuOnly = chosen.kind === "cpu";
  hasStandIns = chosen.standsIn = cpuOnly && backend !== "cpu";
}

export function defaultTo(device: Device): void {
  chosen ??= device;
}

function find(kind: string, id: number, standsIn = false): Device {
  if (kind === "cpu" && id <= MAX_ID) return cpuDevice(id, standsIn);
  if (kind === "cpu") throw new TsubaError("no-device", `There is no \`cpu:${id}\` device: ids end at ${MAX_ID}.`);
  if (cpuOnly)
    throw new TsubaError("no-device", `There is no \`${kind}:${id}\` device in a run with \`--device cpu\`.`);
  if (kind === "webgpu" && !id) return webgpuDevice();
  if (kind === "webgpu")
    throw new TsubaError("no-device", `There is no \`webgpu:${id}\` device: Node has one adapter.`);
  const gpus = discoverGpus();
  if (typeof gpus !== "string" && id < gpus.length) return gpus[id];
  const reason = typeof gpus === "string" ? `: ${gpus}` : `, only ${gpus.map((gpu) => `\`${gpu}\``).join(", ")}.`;
  throw new TsubaError("no-device", `There is no \`cuda:${id}\` device${reason} ${CHOOSE_CPU}`);
}

/** Takes a device, its name, the id of a device of the default's kind, or nothing for the default. */
export function deviceFor(given?: unknown): Device {
  const { kind, id, standsIn } = chosen ?? { kind: "cuda", id: 0 };
  if (given === undefined || given === null) return find(kind, id, standsIn);
  if (given instanceof Device) return given;
  if (typeof given !== "string" && typeof given !== "object")
    return find(kind, natural(given, "A device's id"), standsIn);
  const name = typeof given === "object" && "defaultStream" in given ? String(given) : given;
  const named = parseName(name);
  return find(named.kind, named.id);
}

/** The device of another library's array. One that does not say otherwise may be on a stand-in. */
export function foreignDevice(name: unknown, standsIn = true): Device {
  const device = deviceFor(name);
  return hasStandIns ? cpuDevice(device.id, standsIn) : device;
}

/** How a program writes a device as an argument. */
export function spelled(device: Device): string {
  const { kind, standsIn = false } = chosen ?? { kind: "cuda" };
  if (device.kind === kind && device.standsIn === standsIn) return String(device.id);
  return device.standsIn ? "other.device" : `"${device}"`;
}

export function devices(): Device[] {
  const gpus = cpuOnly ? [] : chosen?.kind === "webgpu" ? [webgpuDevice()] : discoverGpus();
  return [...(typeof gpus === "string" ? [] : gpus), cpuDevice(0, hasStandIns)];
}

const POLICIES = new Map<unknown, (device: Device) => number>([
  ["speed", (device) => device.speed],
  ["memory", (device) => device.freeMemory],
  ["power", (device) => -(device.powerLimit ?? Number.MAX_VALUE)],
]);

export function selectDevice(selection?: unknown): Device {
  const { kinds: named, policy = "speed" } = optionsOf(selection, "`selectDevice`", ["kinds", "policy"]);
  const kinds = named === undefined ? [chosen?.kind ?? "cuda"] : named;
  const score = POLICIES.get(policy);
  if (!score)
    throw new TsubaError("type-mismatch", `\`policy\` is "speed", "memory" or "power", and got ${shown(policy)}.`);
  if (!Array.isArray(kinds) || !kinds.length) {
    throw new TsubaError("type-mismatch", `\`kinds\` takes an array such as ["cuda", "cpu"], and got ${shown(kinds)}.`);
  }
  const allowed = kinds.map((kind) => (kind === "gpu" ? "cuda" : kind));
  for (const kind of allowed) {
    if (["cuda", "webgpu", "cpu"].includes(kind)) continue;
    const message = `Node has no back end for the kind ${shown(kind)}. It has "cuda", "webgpu" and "cpu".`;
    throw new TsubaError("no-device", message);
  }
  const cpu = cpuDevice(0, Boolean(!named && chosen?.standsIn));
  const present = allowed.every((kind) => kind === "cpu") ? [cpu] : devices();
  const [first = find(allowed[0], 0), ...others] = present.filter((device) => allowed.includes(device.kind));
  return (chosen = others.reduce((best, device) => (score(device) > score(best) ? device : best), first));
}

export function createStream(device?: unknown): Stream {
  return openStream(deviceFor(device));
}
