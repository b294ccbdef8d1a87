// Makes the calls of calls.json from Node. The fake driver prints their launches.

import { readFileSync, writeSync } from "node:fs";
import { deviceMalloc, deviceMemory, loadByName } from "./generated/app.js";

const routines = loadByName();
const arena = deviceMalloc(2 ** 18, { type: "f32" });

function valueOf(given) {
  if (typeof given !== "object" || given === null) return given;
  if ("integer" in given) return BigInt(given.integer);
  if (!given.shape) return Object.fromEntries(Object.entries(given).map(([name, part]) => [name, valueOf(part)]));
  // Only calls on Tsuba's own buffers are repeated by the quick path.
  const [start, length] = [given.offset / 4, given.shape.reduce((a, b) => a * b)];
  const own = arena.subarray(start, start + length).reshape(...given.shape);
  if (given.type === "f32" && String(own.strides) === String(given.strides)) return own;
  return { [deviceMemory]: () => ({ ...given, device: "cuda:0", address: arena.address + given.offset }) };
}

writeSync(1, `${arena.address}\n`);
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
