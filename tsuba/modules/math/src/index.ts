// Vectors and square matrices of f32, 2 to 4 wide, for kernels and for the host. No function changes its arguments.

export type { Mat, Mat2, Mat3, Mat4 } from "./matrices.js";
export { determinant, identity, inverse, product, transform, transpose } from "./matrices.js";
export type { Vec, Vec2, Vec3, Vec4 } from "./vectors.js";
export {
  add, cross, distance, dot, length, mix, multiply, normalize, scale, subtract, vec2, vec3, vec4,
} from "./vectors.js";
