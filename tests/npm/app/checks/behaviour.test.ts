// Tests outside src/, which the plugin serves too.
import { expect, test, vi } from "vitest";
import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import { deviceMalloc, toGpu } from "@tsuba/gpu/host.js";
import { expectClose } from "@tsuba/test/index.js";
import { fill } from "@tsuba/kernels";
import { luminance, type Rgb } from "tsuba-filters";
import { amplify } from "../src/amplify.ts";
import { hidden } from "./hidden.js";

vi.mock("../src/gain.ts", () => ({ gain: () => 0 }));

const scatter = kernel({ name: "scatter", block: [2, 1, 1] }, (ids: const_ptr<u32>, out: global_ptr<u32>): void => {
  out[ids[threadIdxX()]] = threadIdxX();
});

const grey = kernel({ name: "grey", block: [1, 1, 1] }, (pixels: const_ptr<Rgb>, out: global_ptr<f32>): void => {
  out[0] = luminance(pixels[0]);
});

test("a race that depends on data is found", () => {
  const launch = () => scatter.launch({ grid: 1 }, toGpu(new Uint32Array([1, 1])), toGpu(new Uint32Array(2)));
  expect(launch).toThrowError(expect.objectContaining({ code: "race", message: expect.stringMatching(/^checks\/behaviour/) }));
});

test("a library's function and type serve kernels and host code alike", () => {
  const pixel = { red: 0.25, green: 0.5, blue: 1 };
  const out = deviceMalloc<f32>(1);
  grey.launch({ grid: 1 }, toGpu<Rgb>([pixel]), out);
  expectClose(out, [luminance(pixel)]);
});

test("a mock does not reach a kernel", () => {
  const x = toGpu(new Float32Array([1, 2, 3, 4]));
  amplify.launch({ grid: 1 }, x);
  expect([...x.toHost()]).toEqual([3, 6, 9, 12]);
});

test("Tsuba's library launches", () => {
  const out = deviceMalloc<f32>(3);
  fill.f32.launch({}, out, 2.5);
  expect([...out.toHost()]).toEqual([2.5, 2.5, 2.5]);
});

test("a kernel from a call that the compiler never saw is refused, though its name is known", () => {
  expect(() => hidden.launch({ grid: 1 }, toGpu(new Float32Array(4)))).toThrowError(/did not follow/);
});
