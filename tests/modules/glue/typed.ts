// Only tsc reads this.

import { deviceMalloc, gather, load, loadByName, toGpu, type f32, type u32 } from "./generated/app.js";

const { axpy, family } = load({ device: "cuda:1" });
const all = loadByName();
const [x, y] = [toGpu(new Float32Array(4)), deviceMalloc<f32>(4, { type: "f32" })];

axpy.launch({ grid: 1 }, 2, x, y, 4);
family.copies[0].launch({ grid: [1, 1] }, x, y);
family.keys.one.launch({ grid: 1 }, null);
all.nested.launch({ grid: 1 }, { flag: true, size: [1, 0.5], out: y });
all.transpose.launch({ grid: 1 }, x.reshape(2, 2), { data: y, shape: [2, 2], strides: [1, 2] });
all.take_u64.launch({ grid: 1 }, 1n);
all["odd name'\n"].launch({ grid: 1 }, { "it's {a}": 1 });
const bodies = deviceMalloc(4, { type: all.bodies.typeOf("bodies") });
all.bodies.launch({ grid: 1 }, toGpu(bodies.toHost(), { type: all.bodies.typeOf("bodies") }));
export const mass: number = bodies.toHost()[0].mass;
export const values: Promise<{ x: Float32Array }> = gather({ x });

// @ts-expect-error: an argument is missing.
axpy.launch({ grid: 1 }, 2, x, y);
// @ts-expect-error: a host array is no buffer.
axpy.launch({ grid: 1 }, 2, new Float32Array(4), y, 4);
// @ts-expect-error: the elements differ.
axpy.launch({ grid: 1 }, 2, deviceMalloc<u32>(4), y, 4);
// @ts-expect-error: there is no such export.
load().copy;
