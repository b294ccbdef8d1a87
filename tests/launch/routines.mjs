// Makes the calls of calls.json from Node. The fake driver prints their launches.

import { readFileSync, writeSync } from "node:fs";
import { deviceMalloc, deviceMemory, loadByName } from "./generated/app.js";

const routines = loadByName();
const arena = deviceMalloc(2 ** 18, { type: "f32" });
const whole = arena[deviceMemory]();

function valueOf(given) {
  if (typeof given !== "object" || given === null) return given;
  if ("integer" in given) return BigInt(given.integer);
  if (!given.shape) return Object.fromEntries(Object.entries(given).map(([name, part]) => [name, valueOf(part)]));
  return { [deviceMemory]: () => ({ ...whole, ...given, address: whole.address + given.offset }) };
}

writeSync(1, `${whole.address}\n`);
for (const [name, ...values] of JSON.parse(readFileSync("calls.json", "utf8"))) {
  let outcome = "done";
  try {
    routines[name].launch({}, ...values.map(valueOf));
  } catch (error) {
    outcome = error.code ?? error.stack;
  }
  writeSync(1, `= ${outcome}\n`);
}
arena.free();
