#!/usr/bin/env node
// The `tsuba` command.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { compilerCommand, SetupError } from "./python.js";

try {
  const child = spawn(...compilerCommand(process.argv.slice(2)), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    // A terminal sends Ctrl-C to the child by itself.
    process.on(signal, () => (signal === "SIGINT" && isatty(0)) || child.kill(signal));
  }
  child.on("exit", (status, signal) => process.exit(status ?? 128 + constants.signals[signal ?? "SIGKILL"]));
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  console.error(error.message);
  process.exit(1);
}
