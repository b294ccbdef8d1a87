// What `NAME.webgpu.js` exports. The build puts the package's data after this.

import { openPackage, type Package } from "./gpu.js";

declare const PACKAGE: Package;

export { TsubaError } from "../node/errors.js";
export { requestGpu } from "./gpu.js";

export const loadByName = (gpu: unknown) => openPackage(gpu, PACKAGE).byName;
export const load = (gpu: unknown) => openPackage(gpu, PACKAGE).exports;
