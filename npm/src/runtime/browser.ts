// The runtime for modules that run in a browser.

import { intrinsics } from "../../../tsuba/runtime/node/intrinsics.js";
import { TsubaError } from "../../../tsuba/runtime/node/errors.js";
import * as host from "./browser-host.js";
import { startSession } from "./browser-session.js";
import { defineCeilDiv } from "./calls.js";

export { keepRegion as keep } from "../../../tsuba/runtime/browser/gpu.js";
export { enter, traced } from "./calls.js";

const kernelOnly = (name: string) => () => {
  const message = `Host code cannot call \`${name}\` in a browser. It is for a kernel's body, or for Node.`;
  throw new TsubaError("kernel-only", message);
};

export const runtime = { host, intrinsics, kernelOnly };

export function start(settings: Parameters<typeof startSession>[0]): Promise<void> {
  defineCeilDiv(intrinsics.ceilDiv);
  return startSession(settings);
}
