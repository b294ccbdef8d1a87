import { parentPort } from "node:worker_threads";
import { toGpu } from "@tsuba/gpu/host.js";
import { bump } from "./kernels.js";

const x = toGpu(new Float32Array([1]));
bump.launch({ grid: 1 }, x, 1);
parentPort?.postMessage(x.toHost());
