// The stars of two galaxies. They are too light to pull on anything, so each one follows the cores alone.

import type { f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import type { Mat3, Vec3 } from "@tsuba/math/index.js";
import { blockIdxX, ceilDiv, kernel, rsqrt, threadIdxX } from "@tsuba/gpu/lang.js";
import { philox, uniformFrom } from "@tsuba/kernels/random.js";
import { add, dot, mix, scale, subtract, transform, vec3 } from "@tsuba/math/index.js";

const BLOCK = 256;
/** A core's mass is spread over about this radius. */
const SOFTENING = 0.22;
const DISC_RADIUS = 1.25;
const WINDING = 3.6;

/** The renderer takes `position` and `light` as the attributes of a vertex. */
export interface Star { position: Vec3; light: Vec3; velocity: Vec3 }
export interface Core { position: Vec3; velocity: Vec3; mass: f32 }
/** `axes` turns the plane of x and y into that of the disc. */
export interface Galaxy { core: Core; axes: Mat3; tint: Vec3 }

/** The acceleration that a core gives at a place. The host calls this too. */
export function pull(core: Core, place: Vec3): Vec3 {
  const towards = subtract(core.position, place);
  const nearness = rsqrt(dot(towards, towards) + SOFTENING * SOFTENING);
  return scale(towards, core.mass * nearness ** 3);
}

/** Puts each star on a circle around the core: most in two spiral arms, and the rest in a bulge. */
export const scatter = kernel(
  { name: "scatter", block: BLOCK, grid: (stars) => ceilDiv(stars.length, BLOCK) },
  (stars: global_ptr<Star>, { core, axes, tint }: Galaxy, seed: u32): void => {
    const i = blockIdxX() * BLOCK + threadIdxX();
    if (i >= stars.length) return;
    const [far, around, high, kind] = philox(seed, i).map(uniformFrom);
    const [spread, lean, size, hue] = philox(seed, i, 1).map(uniformFrom);
    const inBulge = kind < 0.14, inArm = kind > 0.45;
    const share = inBulge ? 0.005 + 0.3 * far * far : 0.06 + 0.94 * far * (0.6 + 0.4 * spread);
    const radius = share * DISC_RADIUS * Math.sqrt(core.mass);
    const arm = Math.PI * Math.floor(2 * around) - WINDING * Math.sqrt(share) * 2 + 6 * (lean - 0.5) ** 3;
    const angle = inArm ? arm : 2 * Math.PI * around;
    const tilt = (high - 0.5) * (inBulge ? 2.4 : 0.06);

    const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
    const outwards = transform(axes, vec3(cos * Math.cos(tilt), sin * Math.cos(tilt), Math.sin(tilt)));
    const position = add(core.position, scale(outwards, radius));
    const speed = Math.sqrt(-dot(pull(core, position), outwards) * radius) * (0.985 + 0.03 * hue);
    const velocity = add(core.velocity, scale(transform(axes, vec3(-sin, cos, 0)), speed));

    const colour = inArm && hue > 0.96 ? vec3(1.6, 0.35, 0.7) : mix(vec3(1, 0.62, 0.3), tint, Math.min(2.2 * share, 1));
    stars[i] = { position, velocity, light: scale(colour, 0.55 + 9 * size ** 32) };
  },
);

/** One step of symplectic Euler, which keeps orbits closed. */
export const advance = kernel(
  { name: "advance", block: BLOCK, grid: (stars) => ceilDiv(stars.length, BLOCK) },
  (stars: global_ptr<Star>, cores: [Core, Core], step: f32): void => {
    const i = blockIdxX() * BLOCK + threadIdxX();
    if (i >= stars.length) return;
    const star = stars[i];
    const acceleration = add(pull(cores[0], star.position), pull(cores[1], star.position));
    const velocity = add(star.velocity, scale(acceleration, step));
    const position = add(star.position, scale(velocity, step));
    stars[i].velocity = velocity;
    stars[i].position = position;
  },
);
