// Opens a generated folder, and names its kernels as their package exports them.

import { fileURLToPath } from "node:url";
import { startChecking } from "./allocation.js";
import { callable } from "./calling.js";
import { optionsOf, TsubaError } from "./errors.js";
import { shaped } from "./exports.js";
import { Kernel } from "./kernel.js";
import { formsOf, readFolder } from "./manifest.js";
import { defaultTo, deviceFor } from "./registry.js";
import { Routine } from "./routine.js";
import { staleSource } from "./staleness.js";

/** The exports, and every kernel and routine by the name in its spec. */
export function openPackage(folder: URL, options?: unknown): { exports: unknown; byName: Record<string, unknown> } {
  const { device: named, checked } = optionsOf(options, "`load`", ["device", "checked"]);
  const build = readFolder(fileURLToPath(folder), Boolean(checked));
  const changed = staleSource(fileURLToPath(folder), build.manifest.sources);
  if (changed) {
    const message = `${changed} has changed since ${fileURLToPath(folder)} was built.`;
    throw new TsubaError("not-built", `${message} Run \`tsuba build\`, or keep \`tsuba build --watch\` running.`);
  }
  const device = deviceFor(named ?? build.manifest.backend);
  const kernels = new Map<string, unknown>();
  for (const entry of build.manifest.kernels) {
    const { name, specialize, variants } = entry;
    const built = variants.find((variant) => variant.device === device.kind && variant.checked === build.checked);
    if (!built) throw build.lacks(name, device.kind);
    for (const form of formsOf(built)) build.file(form.binary);
    const spec = { name, ...(built.block && { block: built.block }), specialize };
    const find = () => ({ entry, build });
    kernels.set(name, new Kernel(name, spec, find, () => device));
  }
  for (const entry of build.manifest.routines ?? []) {
    const find = () => ({ entry, build });
    kernels.set(entry.name, callable(new Routine(entry.name, find, () => device)));
  }
  if (checked) startChecking();
  defaultTo(device);
  const byName = Object.fromEntries(kernels);
  return { exports: shaped(build.manifest.exports, byName), byName };
}
