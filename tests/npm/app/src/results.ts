// What every tool and device must agree on.
import type { f32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, gather, toGpu } from "@tsuba/gpu/host.js";
import { BINOMIAL, makeFilter, sharpened } from "tsuba-filters";
import { amplify, makers, twice } from "@/amplify";
import { blur } from "./blur.ts";
import { portable } from "./portable.ts";
import { addSeven } from "./seven";

const smooth = makeFilter("smooth", BINOMIAL);
const addOne = makers.adding(1);

export async function results(): Promise<Record<string, unknown>> {
  const peak = () => toGpu(new Float32Array([0, 0, 16, 0]));
  const made = { blurred: deviceMalloc<f32>(4), smoothed: deviceMalloc<f32>(4), amplified: peak(), twice: peak(), added: peak() };
  blur.launch({ grid: 1 }, peak(), made.blurred, 4);
  smooth.launch({}, peak(), made.smoothed, 4);
  amplify.launch({ grid: 1 }, made.amplified);
  twice.launch({}, made.twice);
  for (const add of [addOne, addSeven]) add.launch({ grid: 1 }, made.added);
  const arrays = { ...(await gather(made)), sharpened: await sharpened(new Float32Array([0, 0, 16, 0])) };
  await portable();
  return Object.fromEntries(Object.entries(arrays).map(([name, values]) => [name, [...values]]));
}
