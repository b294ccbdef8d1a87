import assert from "node:assert/strict";
import type { f32 } from "@tsuba/gpu/types.js";
import { devices, deviceMalloc, type TsubaError } from "@tsuba/gpu/host.js";

export const isCpu = deviceMalloc<f32>(0).device.kind === "cpu";
export const hasTwoDevices = isCpu || devices().filter((device) => device.kind === "cuda").length > 1;

export const floats = (...values: number[]) => new Float32Array(values);

/** Keeps a mistake from the compiler, so that the runtime meets it. */
export function hidden(value: unknown): any {
  return new Map([[0, value]]).get(0);
}

function matches(code: string, words: string) {
  return (error: unknown) => {
    assert.equal((error as TsubaError).code, code, String(error));
    assert.ok((error as TsubaError).message.includes(words), String(error));
    return true;
  };
}

export const refused = (code: string, words: string, work: () => unknown) => assert.throws(work, matches(code, words));
export const rejected = (code: string, words: string, work: Promise<unknown>) =>
  assert.rejects(work, matches(code, words));
