import { expectClose, random, test } from "@tsuba/test/index.js";
import { type Body, simulate, SOFTENING } from "./gravity.js";

const AXES = ["x", "y", "z"] as const;

function stepOnHost(bodies: Body[], dt: number): void {
  for (const { position, velocity } of bodies) {
    for (const other of bodies) {
      const squared = Math.hypot(...AXES.map((axis) => other.position[axis] - position[axis])) ** 2 + SOFTENING;
      for (const axis of AXES) velocity[axis] += (dt * other.mass * (other.position[axis] - position[axis])) / squared ** 1.5;
    }
  }
  for (const { position, velocity } of bodies) for (const axis of AXES) position[axis] += dt * velocity[axis];
}

test("moves 150 bodies as a plain loop does", () => {
  const next = random(1);
  const point = () => ({ x: next() - 0.5, y: next() - 0.5, z: next() - 0.5 });
  const bodies = Array.from({ length: 150 }, () => ({ position: point(), velocity: point(), mass: next() / 100 }));
  const moved = simulate(bodies, 3, 0.01);
  for (let done = 0; done < 3; done++) stepOnHost(bodies, 0.01);
  expectClose(moved, bodies, { atol: 1e-5 });
});
