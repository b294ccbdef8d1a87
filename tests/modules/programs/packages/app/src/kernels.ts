import type { bool, const_ptr, f16, f32, f64, global_ptr, i64, u8, u32, view } from "@tsuba/gpu/types.js";
import { blockDimX, blockIdxX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import { makeStore } from "other";

export interface Body {
  tag: u8;
  at: [f32, f32, f32];
  state: { alive: bool; charge: f16 };
  id: i64;
  mass: f64;
}

export const bump = kernel({ name: "bump", block: [64, 1, 1], lists: true } as const, (x: global_ptr<f32>, n: u32): void => {
  const i = blockIdxX() * blockDimX() + threadIdxX();
  if (i < n) x[i] += 1;
});

export const add = kernel(
  { name: "add", block: [64, 1, 1] } as const,
  (a: const_ptr<f32>, b: const_ptr<f32>, out: global_ptr<f32>, n: u32): void => {
    const i = blockIdxX() * blockDimX() + threadIdxX();
    if (i < n) out[i] = a[i] + b[i];
  },
);

export const step = kernel({ name: "step" } as const, (bodies: global_ptr<Body>, by: { time: f32 }): void => {
  const i = threadIdxX();
  bodies[i].at[2] += by.time * bodies[i].state.charge;
  bodies[i].state.alive = bodies[i].mass > 1;
  bodies[i].id += bodies[i].tag;
});

export const copyView = kernel(
  { name: "copyView", block: [1, 1, 1] } as const,
  (to: view<f32, 2>, from: view<f32, 2>): void => {
    for (let i = 0; i < to.shape[0]; i++) for (let j = 0; j < to.shape[1]; j++) to.set(i, j, from.get(i, j));
  },
);

/** Takes a time that grows with `rounds`, and then stores `value`. */
export const slow = kernel(
  { name: "slow", block: [1, 1, 1] } as const,
  (x: global_ptr<f32>, rounds: u32, value: f32): void => {
    let spent = value;
    for (let round = 0; round < rounds; round++) spent = spent * 0.5 + 1;
    x[0] = spent > 0 ? value : -1;
  },
);

export const storeTwo = makeStore(2);
