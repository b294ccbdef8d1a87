// How the galaxies start, and how their cores move. Two bodies are little work, so the host does this.

import type { Mat3, Vec3 } from "@tsuba/math/index.js";
import { add, distance, scale, subtract } from "@tsuba/math/index.js";
import { type Core, type Galaxy, pull } from "./stars.ts";

export interface Scene {
  /** The second galaxy's mass, where the first has 1, and its place and velocity as seen from the first. */
  mass: number;
  position: Vec3;
  velocity: Vec3;
  tilts: [number, number];
  /** Stands in for the drag of the stars on cores that pass each other. */
  friction: number;
}

export const SCENES: Record<string, Scene> = {
  merger: { mass: 1, position: [4.6, 0, 0], velocity: [-0.62, 0.5, 0], tilts: [0.25, -0.7], friction: 0.12 },
  flyby: { mass: 0.4, position: [4, -2.4, 0.4], velocity: [-0.36, 0.7, 0], tilts: [0, 0.9], friction: 0 },
  ring: { mass: 0.4, position: [0.15, 0, 4], velocity: [0, 0, -1.1], tilts: [0, 1.2], friction: 0 },
};

const TINTS: Vec3[] = [[0.25, 0.5, 1.15], [0.3, 0.8, 0.95]];

function tilted(angle: number): Mat3 {
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return [[1, 0, 0], [0, cos, sin], [0, -sin, cos]];
}

/** Their centre of mass rests at the origin. */
export function galaxiesOf({ mass, position, velocity, tilts }: Scene): Galaxy[] {
  return [-mass / (1 + mass), 1 / (1 + mass)].map((side, at) => ({
    core: { position: scale(position, side), velocity: scale(velocity, side), mass: at ? mass : 1 },
    axes: tilted(tilts[at]),
    tint: TINTS[at],
  }));
}

export function advanceCores([first, second]: [Core, Core], friction: number, step: number): [Core, Core] {
  const drag = friction * Math.exp(-(distance(first.position, second.position) ** 2) / 2);
  const moved = (own: Core, other: Core): Core => {
    const slowing = scale(subtract(other.velocity, own.velocity), drag * other.mass);
    const velocity = add(own.velocity, scale(add(pull(other, own.position), slowing), step));
    return { mass: own.mass, velocity, position: add(own.position, scale(velocity, step)) };
  };
  return [moved(first, second), moved(second, first)];
}
