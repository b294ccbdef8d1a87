// The runtime for modules that run on Node.

import type { Build } from "../../../tsuba/runtime/node/manifest.js";
import { runtime } from "../../../tsuba/runtime/node/runtime.js";
import type { Session } from "../../../tsuba/runtime/node/session.js";
import { defineCeilDiv, finderFor, type Packed } from "./calls.js";

export { enter, traced } from "./calls.js";
export { runtime };
/** Node follows regions across an `await` by itself. */
export const keep = (awaited: unknown) => awaited;

const opened = new WeakMap<Packed, Build>();

function finder(name: string) {
  const find = finderFor(name, (message) => new runtime.host.TsubaError("unknown-kernel", message));
  return () => {
    const { entry, packed } = find();
    if (!opened.has(packed)) opened.set(packed, runtime.openBuild(packed));
    return { entry, build: opened.get(packed) as Build };
  };
}

/** Kernels are compiled for one kind of device, but TSUBA_DEVICE may still say which of that kind. */
function deviceAtRunTime(built: string): string {
  const [named, [kind]] = [process.env.TSUBA_DEVICE || built, built.split(":")];
  if (named.split(":")[0] === kind) return named;
  const message = `TSUBA_DEVICE is "${named}", but this program's kernels were built for \`${kind}\`.`;
  throw new runtime.host.TsubaError("not-built", `${message} Unset it, or build again with it set.`);
}

export function start(settings: Omit<Session, "builds" | "koffi" | "paths" | "unbuilt">): void {
  const way = (kind: string) => `Choose that device with TSUBA_DEVICE=${kind}, or with the plugin's option \`device\`.`;
  const unbuilt = { cpu: way("cpu"), cuda: way("cuda"), webgpu: way("webgpu") };
  runtime.startSession({ ...settings, device: deviceAtRunTime(settings.device), koffi: "", builds: [], paths: {}, unbuilt }, finder);
  defineCeilDiv(runtime.intrinsics.ceilDiv);
}
