import { readFileSync } from "node:fs";

/** Gives a tensor by its name in the checkpoint. */
export type Weights = (name: string) => { shape: number[]; values: Float32Array };

/** The file has the length of a JSON header, the header, and then the tensors' bytes. */
export function readSafetensors(path: string): Weights {
  const file = readFileSync(path);
  const start = 8 + Number(file.readBigUInt64LE());
  const header = JSON.parse(file.toString("utf8", 8, start));
  return (name) => {
    const entry = header[name] ?? header[`transformer.${name}`];
    if (entry?.dtype !== "F32") throw new Error(`${path} has no F32 tensor named ${name}`);
    const [from, to] = entry.data_offsets;
    if (start + to > file.length) throw new Error(`${path} is cut short`);
    // The copy aligns the bytes.
    return { shape: entry.shape, values: new Float32Array(new Uint8Array(file.subarray(start + from, start + to)).buffer) };
  };
}
