// Spheres with shadows and reflections. Nothing here is special to a GPU, so Node can run it too.

import type { f32, u32 } from "@tsuba/gpu/types.js";
import { add, dot, mix, scale, subtract, unit, vector, type Vector } from "./vector.js";

interface Sphere {
  centre: Vector;
  radius: f32;
  colour: Vector;
  /** The share of the light that it reflects. */
  mirror: f32;
}

const SPHERES: Sphere[] = [
  { centre: vector(0, -100, 5), radius: 100, colour: vector(0.6, 0.58, 0.5), mirror: 0.15 },
  { centre: vector(0, 1, 5.5), radius: 1, colour: vector(0.7, 0.7, 0.7), mirror: 0.8 },
  { centre: vector(-1.7, 0.68, 4.5), radius: 0.7, colour: vector(0.9, 0.08, 0.05), mirror: 0.1 },
  { centre: vector(1.5, 0.48, 4), radius: 0.5, colour: vector(0.05, 0.25, 0.9), mirror: 0.1 },
];
const EYE = vector(0, 1.2, 0);
const SUN = unit(vector(-0.6, 1, -0.5));
const BOUNCES = 4;

/** The first sphere along a ray, and how far away it is. */
function cast(origin: Vector, direction: Vector) {
  const nearest = { index: -1, distance: Infinity };
  SPHERES.forEach(({ centre, radius }, index) => {
    const offset = subtract(centre, origin);
    const along = dot(offset, direction);
    // A miss gives NaN, which fails both tests.
    const distance = along - Math.sqrt(along ** 2 - dot(offset, offset) + radius ** 2);
    if (distance > 0 && distance < nearest.distance) {
      nearest.index = index;
      nearest.distance = distance;
    }
  });
  return nearest;
}

function trace(origin: Vector, direction: Vector): Vector {
  let light = vector(0, 0, 0);
  let share = 1;
  for (let bounce = 0; bounce < BOUNCES; bounce++) {
    const { index, distance } = cast(origin, direction);
    if (index < 0) {
      const sky = mix(vector(0.85, 0.9, 1), vector(0.15, 0.35, 0.9), Math.sqrt(Math.max(direction.y, 0)));
      return add(light, scale(sky, share));
    }
    const { centre, radius, colour, mirror } = SPHERES[index];
    const normal = unit(subtract(add(origin, scale(direction, distance)), centre));
    // The next rays start just off the surface, so that rounding cannot put them inside.
    origin = add(centre, scale(normal, radius + 0.001));
    direction = subtract(direction, scale(normal, 2 * dot(direction, normal)));
    const sunlight = cast(origin, SUN).index < 0 ? Math.max(dot(normal, SUN), 0) : 0;
    light = add(light, scale(colour, share * (1 - mirror) * (0.15 + 0.85 * sunlight)));
    share *= mirror;
  }
  return light;
}

/** A pixel's red, green and blue, from 0 to 255, from four rays. */
export function shade(column: u32, row: u32, width: u32, height: u32): f32[] {
  let sum = vector(0, 0, 0);
  for (const dy of [0.25, 0.75]) {
    for (const dx of [0.25, 0.75]) {
      const direction = vector(column + dx - 0.5 * width, 0.42 * height - row - dy, 1.4 * height);
      sum = add(sum, trace(EYE, unit(direction)));
    }
  }
  return [sum.x, sum.y, sum.z].map((light) => 255 * Math.min(light / 4, 1) ** (1 / 2.2));
}
