// Where the parts of the installed package are. Every file of the bundle lies directly in dist/.

import { fileURLToPath } from "node:url";

const inPackage = (path: string) => fileURLToPath(new URL(`../${path}`, import.meta.url));

export const START = inPackage("python/start.py");
export const TOOLS = inPackage("python/tsuba/runtime/node/dist/");
export const RUNTIMES = { node: inPackage("dist/node.js"), browser: inPackage("dist/browser.js") };
export const WORKER = inPackage("dist/worker.js");
