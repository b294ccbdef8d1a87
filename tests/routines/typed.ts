// The generated declarations of routines, for tsc alone.

import { createStream, deviceMalloc, load, taskGraph, toGpu } from "./generated/app.js";

const { facts, scale, total, turnAndTotal } = load();
const [floats, integers, doubles] = [toGpu(new Float32Array(4)), toGpu(new Int32Array(4)), toGpu(new Float64Array(4))];
export const sums: [Float32Array, Int32Array] = [total(floats).toHost(), total(integers, { stream: createStream() }).toHost()];
export const turned: Float32Array = turnAndTotal(scale(floats, 2))[0].toHost();
export const copy: Int32Array = deviceMalloc(1, { type: total.i32.typeOf("x") }).toHost();
total.launch({}, integers, total.i32(integers));
facts.launch({}, toGpu(new BigUint64Array(5)), null, { seed: 1n, step: 2 });
taskGraph().add(scale, {}, floats, floats, 2);
// @ts-expect-error
total(doubles);
// @ts-expect-error
total.launch({}, floats, integers);
// @ts-expect-error
scale.launch({ grid: 1 }, floats, floats, 2);
// @ts-expect-error
scale(floats);
// @ts-expect-error
taskGraph().add(scale, {}, floats, floats);
