// Every body pulls on every other. Bodies are records: objects on the host, and C structs on the device.

import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, ceilDiv, deviceMalloc, kernel, rsqrt, sharedArray, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";
import { region, toGpu } from "@tsuba/gpu/host.js";

export interface Vector {
  x: f32;
  y: f32;
  z: f32;
}

export interface Body {
  position: Vector;
  velocity: Vector;
  mass: f32;
}

const THREADS = 128;
/** Added to each squared distance. It keeps close passes finite, and makes a body's pull on itself zero. */
export const SOFTENING = 1e-4;

const plusScaled = (a: Vector, b: Vector, by: f32): Vector => ({ x: a.x + b.x * by, y: a.y + b.y * by, z: a.z + b.z * by });

/** A thread moves one body. Its block reads the others through shared memory, a tile at a time. */
export const step = kernel(
  { name: "step", block: THREADS, grid: (_before, _after, n) => ceilDiv(n, THREADS) },
  (before: const_ptr<Body>, after: global_ptr<Body>, n: u32, dt: f32): void => {
    const tile = sharedArray<Body>(THREADS);
    const i = blockIdxX() * THREADS + threadIdxX();
    // Threads past the end stay for the barriers.
    const body = before[Math.min(i, n - 1)];
    let pull: Vector = { x: 0, y: 0, z: 0 };
    for (let start = 0; start < n; start += THREADS) {
      const count = Math.min(n - start, THREADS);
      if (threadIdxX() < count) tile[threadIdxX()] = before[start + threadIdxX()];
      syncthreads();
      for (let j = 0; j < count; j++) {
        const gap = plusScaled(tile[j].position, body.position, -1);
        pull = plusScaled(pull, gap, tile[j].mass * rsqrt(gap.x ** 2 + gap.y ** 2 + gap.z ** 2 + SOFTENING) ** 3);
      }
      syncthreads();
    }
    const velocity = plusScaled(body.velocity, pull, dt);
    if (i < n) after[i] = { ...body, velocity, position: plusScaled(body.position, velocity, dt) };
  },
);

/** The bodies stay on the device between steps, and the region frees both buffers. */
export function simulate(bodies: Body[], steps: number, dt: number): Body[] {
  return region(() => {
    let [now, next] = [toGpu<Body>(bodies), deviceMalloc<Body>(bodies.length)];
    for (let done = 0; done < steps; done++) {
      step.launch({}, now, next, bodies.length, dt);
      [now, next] = [next, now];
    }
    return now.toHost();
  });
}
