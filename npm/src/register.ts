// `node --import tsuba/register`.

import Module from "node:module";
import { dirname } from "node:path";
import { checkOptions, targetFor } from "./modules.js";

checkOptions({});
const folders = [...process.argv.slice(1, 2).map((entry) => dirname(entry)), process.cwd()];
const isTest = Boolean(process.env.NODE_TEST_CONTEXT) || process.execArgv.includes("--test");
const target = targetFor({}, { folders, isBrowser: false, isTest, staysHere: true });

process.setSourceMapsEnabled(true);
// Newer versions of Node have `registerHooks`, which needs no thread, and are dropping `register`.
const { registerHooks } = Module as { registerHooks?: (given: object) => void };
if (registerHooks) {
  const { initialize, resolve, load } = await import("./hooks.js");
  initialize(target);
  registerHooks({ resolve, load });
} else {
  Module.register("./hooks.js", import.meta.url, { data: target });
}
