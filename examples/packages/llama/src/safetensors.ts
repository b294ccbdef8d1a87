// Reads weights from a folder, where they are in one safetensors file or in several with an index.

import { closeSync, existsSync, openSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { readJson } from "./config.js";

/** Gives the bits of the bf16 tensor with that name, which must have that shape. */
export type Checkpoint = (name: string, shape: number[]) => Uint16Array;

const [SINGLE, INDEX] = ["model.safetensors", "model.safetensors.index.json"];

function readBytes(path: string, start: number, length: number): ArrayBuffer {
  if (!(start + length <= statSync(path).size)) throw new Error(`${path} is cut short, or is not a safetensors file.`);
  const [file, bytes] = [openSync(path, "r"), new Uint8Array(length)];
  try {
    for (let done = 0; done < length; ) done += readSync(file, bytes, done, Math.min(length - done, 2 ** 30), start + done);
  } finally {
    closeSync(file);
  }
  return bytes.buffer;
}

/** A file has the length of a JSON header, the header, and then the tensors' bytes. */
function tensorsIn(path: string) {
  const length = Number(new DataView(readBytes(path, 0, 8)).getBigUint64(0, true));
  const header: Record<string, { dtype: string; shape: number[]; data_offsets?: number[] }> = JSON.parse(
    new TextDecoder().decode(readBytes(path, 8, length)),
  );
  return Object.entries(header).map(([name, entry]) => [name, { ...entry, path, start: 8 + length + (entry.data_offsets?.[0] ?? NaN) }] as const);
}

export function openCheckpoint(folder: string): Checkpoint {
  const isSingle = existsSync(join(folder, SINGLE));
  if (!isSingle && !existsSync(join(folder, INDEX))) throw new Error(`${folder} has neither ${SINGLE} nor ${INDEX}.`);
  const files = new Set<string>(isSingle ? [SINGLE] : Object.values(readJson(folder, INDEX).weight_map));
  const tensors = new Map([...files].flatMap((file) => tensorsIn(join(folder, file))));
  return (name, shape) => {
    const found = tensors.get(name);
    if (!found) throw new Error(`The weights in ${folder} have no ${name}.`);
    if (found.dtype !== "BF16") throw new Error(`${name} is ${found.dtype}, and this program needs BF16 weights.`);
    if (`${found.shape}` !== `${shape}`) throw new Error(`${name} has the shape [${found.shape}], and config.json says [${shape}].`);
    return new Uint16Array(readBytes(found.path, found.start, shape.reduce((bytes, size) => bytes * size, 2)));
  };
}
