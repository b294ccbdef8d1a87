// Finds a file's workspace, and the Tsuba that belongs to it.

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

export interface Command {
  command: string;
  args: string[];
  options: { cwd: string; env: NodeJS.ProcessEnv };
}

function upward(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...upward(dirname(folder))];
}

export function rootOf(file: string): string | undefined {
  return upward(dirname(file)).find((folder) => existsSync(join(folder, "tsuba.workspace.json")));
}

/** `chosen` is the setting `tsuba.path`. */
export function commandIn(root: string, chosen: string, words: string[]): Command {
  const installed = upward(root)
    .flatMap((folder) => [join(folder, "node_modules/tsuba/dist/cli.js"), join(folder, ".venv/bin/tsuba")])
    .find((path) => existsSync(path));
  const program = chosen.includes("/") ? resolve(root, chosen) : chosen || installed || "tsuba";
  if (!program.endsWith(".js")) return { command: program, args: words, options: { cwd: root, env: process.env } };
  // The editor's own Node runs it, as an editor that was started from a menu may have no other on its PATH.
  const env = { ...process.env, ELECTRON_RUN_AS_NODE: "1" };
  return { command: process.execPath, args: [program, ...words], options: { cwd: root, env } };
}
