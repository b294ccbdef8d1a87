// The Node runtime's entry. It is bundled into `dist/runtime.mjs`, of which each generated folder gets a copy.

import type * as Declared from "../../modules/gpu/host.js";
import { gatherNow } from "./gather.js";
import * as host from "./host.js";
import { intrinsics, kernelOnly } from "./intrinsics.js";
import { openPackage } from "./packages.js";
import { openBuild, startSession } from "./session.js";
import { simdTable } from "./simd.js";

/** A digest of the runtime's code, which the bundler fills in. */
declare const RUNTIME_DIGEST: string;

host satisfies Record<keyof typeof Declared, unknown>;

const own = { host, intrinsics, kernelOnly, gatherNow, openPackage, openBuild, startSession, simdTable };

// Identical copies of the runtime share one instance, so that packages share buffers, streams and regions.
const shared = globalThis as Record<symbol, typeof own | undefined>;
export const runtime = (shared[Symbol.for(`tsuba.runtime.${RUNTIME_DIGEST}`)] ??= own);
