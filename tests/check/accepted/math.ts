import type { Mat3, Mat4, Vec3 } from "@tsuba/math/index.js";
import { localArray } from "@tsuba/gpu/lang.js";
import {
  add, cross, determinant, distance, dot, identity, inverse, length, mix, multiply, normalize, product, scale, subtract,
  transform, transpose, vec2, vec3, vec4,
} from "@tsuba/math/index.js";
import { probe } from "./probe.js";

const UP = vec3(0, 1, 0);

probe("vectors", (put, { n, s }) => {
  const a = vec3(n, s, 1), stored = localArray<Vec3>(2);
  stored[n - 4] = add(a, [1, 2, 3]);
  put(...stored[1], ...subtract(a, UP), ...multiply(a, a), ...scale([n, 1], 0.5)); // = 6, -1, 4, 5, -4, 1, 25, 9, 1, 2.5, 0.5
  put(dot(a, [1, 2, 3]), ...cross(a, UP), length([s, 4]), distance(vec4(n, 1, 1, 1), [4, 0, 2, 2])); // = 2, -1, 0, 5, 5, 2
  put(...normalize(vec2(0, n - 1)), ...normalize(vec2(0, n - 5)), ...mix([0, 8], [4, n - 1], 0.25)); // = 0, 1, 0, 0, 1, 7
});

probe("matrices", (put, { n }) => {
  const m: Mat3 = [[1, 0, n], [2, 1, 6], [3, 4, 0]], moved: Mat4 = identity(4);
  put(determinant(m), ...inverse(m)!.flat()); // = 1, -24, 20, -5, 18, -15, 4, 5, -4, 1
  put(...transform(m, [1, 1, 2]), ...transpose(m)[0], ...product(m, transpose(m))[2]); // = 9, 9, 11, 1, 2, 3, 17, 6, 61
  moved[3] = [n, 2, 3, 1];
  put(determinant(moved), ...transform(inverse(moved)!, [1, 1, 1, 1])); // = 1, -4, -1, -2, 1
  put(+(inverse([[1, 2], [n, 10]]) === undefined), ...inverse([[4, 3], [n - 1, 2]])![0]); // = 1, -0.5, 0.75
});
