import { type Body, simulate } from "./gravity.js";

// A star, and light planets on circular orbits. The first one's year lasts 2π.
let bodies: Body[] = [{ position: { x: 0, y: 0, z: 0 }, velocity: { x: 0, y: 0, z: 0 }, mass: 1 }];
for (let i = 0; i < 200; i++) {
  const [radius, cos, sin] = [1 + i / 50, Math.cos(i), Math.sin(i)];
  const speed = 1 / Math.sqrt(radius);
  const position = { x: radius * cos, y: radius * sin, z: 0 };
  bodies.push({ position, velocity: { x: -speed * sin, y: speed * cos, z: 0 }, mass: 1e-7 });
}

for (const quarter of [1, 2, 3, 4]) {
  bodies = simulate(bodies, 200, Math.PI / 2 / 200);
  const { x, y } = bodies[1].position;
  console.log(`after ${quarter}/4 of a year the first planet is at ${x.toFixed(2)}, ${y.toFixed(2)}`);
}
