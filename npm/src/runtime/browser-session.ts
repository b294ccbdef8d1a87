// Takes the place of the Node runtime's session.ts in a browser. It holds the one device, and opens kernels on it.

import { openPackage, type Package, requestGpu } from "../../../tsuba/runtime/browser/gpu.js";
import type { Kernel } from "../../../tsuba/runtime/browser/kernel.js";
import type { ShaderVariant } from "../../../tsuba/runtime/browser/program.js";
import { callable, routineFor, type Runner } from "../../../tsuba/runtime/node/calling.js";
import { shown, showPackagesAt, TsubaError } from "../../../tsuba/runtime/node/errors.js";
import type { Session } from "../../../tsuba/runtime/node/session.js";
import { Choices } from "../../../tsuba/runtime/node/tuning.js";
import { withoutStream } from "./browser-streams.js";
import { finderFor, type Packed } from "./calls.js";

type Gpu = Awaited<ReturnType<typeof requestGpu>>;

/** Why there is none, if there is none. A page without WebGPU still loads, and fails where it first needs the GPU. */
let current: Gpu | string = "The WebGPU device is not ready.";
let opened = new WeakMap<Packed, Record<string, unknown>>();
let choices = new Choices({});

export async function startSession({ tuning, folders }: Pick<Session, "tuning" | "folders">): Promise<void> {
  showPackagesAt(folders);
  choices = new Choices(tuning);
  if (typeof current !== "string") return;
  current = await requestGpu().catch(({ message }: Error) => message);
}

export function currentGpu(): Gpu {
  if (typeof current === "string") throw new TsubaError("no-device", current);
  return current;
}

export async function useGpuDevice(device: unknown): Promise<void> {
  [current, opened] = [await requestGpu({ device: device ?? null }), new WeakMap()];
}

function packageOf({ manifest, files }: Packed): Package {
  const text = (name: string) => new TextDecoder().decode(Uint8Array.from(atob(files[name]), (byte) => byte.charCodeAt(0)));
  const kernels = manifest.kernels.map(({ name, specialize, variants: [variant] }) => {
    const sources = [variant.binary, ...(variant.general ? [variant.general.binary] : [])].map(text);
    return { name, specialize, variant: variant as ShaderVariant, sources };
  });
  const routines = (manifest.routines ?? []).map(({ name, variants: [variant] }) => ({ name, variant }));
  return { kernels, routines, exports: {} };
}

/** Gives the function that finds it on the current device. */
function opener(spec: { name: string }, kind: string): () => unknown {
  const name = spec?.name;
  if (typeof name !== "string") {
    throw new TsubaError("type-mismatch", `\`${kind}\` takes a spec with a \`name\`, and got ${shown(spec)}.`);
  }
  const find = finderFor(name, (message) => new TsubaError("unknown-kernel", message));
  return () => {
    const { packed } = find();
    if (!opened.has(packed)) opened.set(packed, openPackage(currentGpu(), packageOf(packed)).byName);
    return opened.get(packed)?.[name];
  };
}

export function kernel(spec: { name: string }) {
  const open = opener(spec, "kernel") as () => Kernel;
  return {
    name: spec.name,
    spec,
    get block() {
      return open().block;
    },
    launch: (config: unknown, ...given: unknown[]) => open().launch(withoutStream(config), ...given),
    launchEach: (config: unknown, ...given: unknown[]) => open().launchEach(withoutStream(config), ...given),
  };
}

export function routine(spec: { name: string }): object {
  const open = opener(spec, "routine");
  const runner = () => routineFor(open(), []) as Runner;
  return callable({
    name: spec.name,
    planFor: (...given) => runner().planFor(...given),
    resultsFor: (...given) => runner().resultsFor(...given),
    allocate: (...given) => runner().allocate(...given),
    launch: (config, given) => runner().launch(withoutStream(config), given),
  });
}

export const targetSm = () => 0;
export const targetHas = () => false;
export const tuned = (name: string, candidates: readonly unknown[]) => choices.choose(name, candidates, "webgpu");
