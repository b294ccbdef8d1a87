// Kernels that keep CUDA's `int` and `unsigned` as annotations, or that leave the number of warps to the launch.
import type { FixedArray, const_ptr, const_view, f32, global_ptr, i32, u32, view } from "@tsuba/gpu/types.js";
import {
  addr,
  blockDimX,
  blockDimY,
  blockIdxX,
  blockIdxY,
  gridDimX,
  gridDimY,
  kernel,
  laneId,
  localArray,
  sharedArray,
  shflXor,
  syncthreads,
  threadIdxX,
  threadIdxY,
  warpId,
} from "@tsuba/gpu/lang.js";

function overWarp(value: f32): f32 {
  let sum = value;
  for (let offset = 16; offset > 0; offset >>= 1) sum += shflXor(sum, offset);
  return sum;
}

// A loop that strides over the grid.
// launch: grid = 2, block = 32, y = [200], x = [200], n = 200
export const stridedUnsigned = kernel(
  { name: "stridedUnsigned" },
  (y: global_ptr<f32>, x: const_ptr<f32>, n: u32): void => {
    const stride: u32 = gridDimX() * blockDimX();
    for (let i: u32 = blockIdxX() * blockDimX() + threadIdxX(); i < n; i += stride) y[i] += 2 * x[i];
  },
);

// The same with a signed counter.
// launch: grid = 2, y = [600], x = [600], n = 600
export const stridedSigned = kernel(
  { name: "stridedSigned", block: 128 },
  (y: global_ptr<f32>, x: const_ptr<f32>, n: i32): void => {
    for (let i: i32 = blockIdxX() * 128 + threadIdxX(); i < n; i += gridDimX() * 128) y[i] = Math.max(x[i], 0);
  },
);

// A warp for each row, by `warpId()`.
// launch: grid = 2, block = 64, out = [200], x = [200], rows = 4, columns = 50
export const scaleRowsByWarps = kernel(
  { name: "scaleRowsByWarps" },
  (out: global_ptr<f32>, x: const_ptr<f32>, rows: i32, columns: i32): void => {
    const row = blockIdxX() * (blockDimX() / 32) + warpId();
    if (row >= rows) return;
    let sum: f32 = 0;
    for (let i = laneId(); i < columns; i += 32) sum += x[row * columns + i];
    sum = overWarp(sum);
    for (let i = laneId(); i < columns; i += 32) out[row * columns + i] = x[row * columns + i] / sum;
  },
);

// A thread for each pixel.
// launch: grid = [2, 2], block = [8, 4], out = [105], x = [105], width = 15, height = 7
export const brighten = kernel(
  { name: "brighten" },
  (out: global_ptr<f32>, x: const_ptr<f32>, width: i32, height: i32): void => {
    const col: i32 = blockIdxX() * blockDimX() + threadIdxX();
    const row: i32 = blockIdxY() * blockDimY() + threadIdxY();
    if (col < width && row < height) {
      const idx: i32 = row * width + col;
      out[idx] = x[idx] * 1.5;
    }
  },
);

// Three channels for each pixel.
// launch: grid = [2, 2], out = [1200], x = [400], width = 20, height = 20
export const greyToColour = kernel(
  { name: "greyToColour", block: [16, 16] },
  (out: global_ptr<f32>, x: const_ptr<f32>, width: u32, height: u32): void => {
    const col: u32 = blockIdxX() * 16 + threadIdxX();
    const row: u32 = blockIdxY() * 16 + threadIdxY();
    if (col >= width || row >= height) return;
    const pixel: u32 = row * width + col;
    for (let c: u32 = 0; c < 3; c++) out[pixel * 3 + c] = x[pixel];
  },
);

// Strides along both axes of a view.
// launch: grid = [2, 2], block = [8, 4], out = [20, 30], x = [20, 30]
export const strideOverPlane = kernel(
  { name: "strideOverPlane" },
  (out: view<f32, 2>, x: const_view<f32, 2>): void => {
    for (let r: u32 = blockIdxY() * blockDimY() + threadIdxY(); r < out.shape[0]; r += gridDimY() * blockDimY()) {
      for (let c: u32 = blockIdxX() * blockDimX() + threadIdxX(); c < out.shape[1]; c += gridDimX() * blockDimX()) {
        out.set(r, c, x.get(r, c) * 2);
      }
    }
  },
);

// Swaps the axes of heads and tokens.
// launch: grid = 4, block = 64, q = [240], x = [240], B = 2, N = 5, NH = 3, d = 8
export const permuteHeads = kernel(
  { name: "permuteHeads" },
  (q: global_ptr<f32>, x: const_ptr<f32>, B: i32, N: i32, NH: i32, d: i32): void => {
    const idx: i32 = blockIdxX() * blockDimX() + threadIdxX();
    if (idx < B * NH * N * d) {
      const b: i32 = idx / (NH * N * d);
      let rest: i32 = idx % (NH * N * d);
      const h: i32 = rest / (N * d);
      rest = rest % (N * d);
      const n: i32 = rest / d;
      const k: i32 = rest % d;
      const other: i32 = b * NH * N * d + n * NH * d + h * d + k;
      q[other] = x[idx];
    }
  },
);

// A matrix times a vector. The grid's warps take the rows in turn.
// launch: grid = 2, block = 64, out = [9], a = [450], x = [50], rows = 9, columns = 50
export const rowsByStridedWarps = kernel(
  { name: "rowsByStridedWarps" },
  (out: global_ptr<f32>, a: const_ptr<f32>, x: const_ptr<f32>, rows: i32, columns: i32): void => {
    const id = blockIdxX() * blockDimX() + threadIdxX();
    const warps = (gridDimX() * blockDimX()) / 32;
    for (let row = id / 32; row < rows; row += warps) {
      let sum: f32 = 0;
      for (let c = id % 32; c < columns; c += 32) sum += a[row * columns + c] * x[c];
      sum = overWarp(sum);
      if (id % 32 === 0) out[row] = sum;
    }
  },
);

// A matrix product by tiles.
// launch: grid = [2, 2], c = [400], a = [400], b = [400], M = 20, N = 20, K = 20
export const productAnnotated = kernel(
  { name: "productAnnotated", block: [16, 16] },
  (c: global_ptr<f32>, a: const_ptr<f32>, b: const_ptr<f32>, M: i32, N: i32, K: i32): void => {
    const As = sharedArray<FixedArray<f32, 16>>(16);
    const Bs = sharedArray<FixedArray<f32, 16>>(16);
    const tx = threadIdxX() as i32;
    const ty = threadIdxY() as i32;
    const row: i32 = blockIdxY() * 16 + ty;
    const col: i32 = blockIdxX() * 16 + tx;
    let sum: f32 = 0;
    for (let t: i32 = 0; t < K; t += 16) {
      As[ty][tx] = row < M && t + tx < K ? a[row * K + t + tx] : 0;
      Bs[ty][tx] = col < N && t + ty < K ? b[(t + ty) * N + col] : 0;
      syncthreads();
      for (let k: i32 = 0; k < 16; k++) sum += As[ty][k] * Bs[k][tx];
      syncthreads();
    }
    if (row < M && col < N) c[row * N + col] = sum;
  },
);

// A layer norm with a warp for each row, by the thread's number in the grid.
// launch: grid = 3, block = 64, out = [240], mean = [6], x = [240], w = [40], N = 6, C = 40
export const normByFlatWarps = kernel(
  { name: "normByFlatWarps" },
  (out: global_ptr<f32>, mean: global_ptr<f32>, x: const_ptr<f32>, w: const_ptr<f32>, N: i32, C: i32): void => {
    const row = (blockIdxX() * blockDimX() + threadIdxX()) / 32;
    const lane = threadIdxX() % 32;
    if (row >= N) return;
    let sum: f32 = 0;
    for (let i = lane; i < C; i += 32) sum += x[row * C + i];
    const m = overWarp(sum) / C;
    if (lane === 0) mean[row] = m;
    for (let i = lane; i < C; i += 32) out[row * C + i] = (x[row * C + i] - m) * w[i];
  },
);

// Puts two matrices side by side.
// launch: grid = 2, block = 32, out = [120], a = [48], b = [72], rows = 6, left = 8, right = 12
export const joinColumns = kernel(
  { name: "joinColumns" },
  (out: global_ptr<f32>, a: const_ptr<f32>, b: const_ptr<f32>, rows: u32, left: u32, right: u32): void => {
    const total: u32 = rows * (left + right);
    for (let i: u32 = blockIdxX() * blockDimX() + threadIdxX(); i < total; i += blockDimX() * gridDimX()) {
      const r: u32 = i / (left + right);
      const c: u32 = i % (left + right);
      if (c < left) out[i] = a[r * left + c];
      else out[i] = b[r * right + c - left];
    }
  },
);

// An optimiser's step, on four elements at a time.
// launch: grid = 2, block = 32, p = [1024], m = [1024], g = [1024], n = 1024
export const stepByVectors = kernel(
  { name: "stepByVectors" },
  (p: global_ptr<f32>, m: global_ptr<f32>, g: const_ptr<f32>, n: i32): void => {
    const first: i32 = (blockIdxX() * blockDimX() + threadIdxX()) * 4;
    for (let i: i32 = first; i + 3 < n; i += blockDimX() * gridDimX() * 4) {
      for (let k: i32 = 0; k < 4; k++) {
        m[i + k] = 0.9 * m[i + k] + g[i + k];
        p[i + k] -= 0.1 * m[i + k];
      }
    }
  },
);

// Interleaved tridiagonal systems, one for each thread.
// launch: grid = 2, block = 32, c = [200], d = [200], a = [200], size = 4, systems = 50
export const solveSystems = kernel(
  { name: "solveSystems" },
  (c: global_ptr<f32>, d: global_ptr<f32>, a: const_ptr<f32>, size: i32, systems: i32): void => {
    const s: i32 = blockIdxX() * blockDimX() + threadIdxX();
    if (s >= systems) return;
    let at: i32 = s;
    for (let i: i32 = 1; i < size; i++) {
      at += systems;
      const f = 1 / (4 - a[at] * c[at - systems]);
      c[at] *= f;
      d[at] = (d[at] - a[at] * d[at - systems]) * f;
    }
    for (let i: i32 = size - 2; i >= 0; i--) d[i * systems + s] -= c[i * systems + s] * d[(i + 1) * systems + s];
  },
);

// A matrix product with 8 by 8 results in each thread, and no test of the edges.
// launch: grid = [2, 2], C = [16384], A = [2048], B = [2048], N = 128, K = 16
export const productByThreadTiles = kernel(
  { name: "productByThreadTiles", block: 64 },
  (C: global_ptr<f32>, A: const_ptr<f32>, B: const_ptr<f32>, N: i32, K: i32): void => {
    const As = sharedArray<f32>(64 * 8);
    const Bs = sharedArray<f32>(8 * 64);
    const tcol: u32 = threadIdxX() % 8;
    const trow: u32 = threadIdxX() / 8;
    let a = addr(A, blockIdxY() * 64 * K);
    let b = addr(B, blockIdxX() * 64);
    const c = addr(C, blockIdxY() * 64 * N + blockIdxX() * 64);
    const sums = localArray<f32>(64);
    for (let i = 0; i < 64; i++) sums[i] = 0;
    for (let bk: u32 = 0; bk < K; bk += 8) {
      for (let o: u32 = 0; o < 64; o += 8) As[(trow + o) * 8 + tcol] = a[(trow + o) * K + tcol];
      for (let o: u32 = 0; o < 8; o++) Bs[o * 64 + threadIdxX()] = b[o * N + threadIdxX()];
      syncthreads();
      a = addr(a, 8);
      b = addr(b, 8 * N);
      for (let d: u32 = 0; d < 8; d++) {
        for (let m: u32 = 0; m < 8; m++) {
          for (let n: u32 = 0; n < 8; n++) sums[m * 8 + n] += As[(trow * 8 + m) * 8 + d] * Bs[d * 64 + tcol * 8 + n];
        }
      }
      syncthreads();
    }
    for (let m: u32 = 0; m < 8; m++) {
      for (let n: u32 = 0; n < 8; n++) c[(trow * 8 + m) * N + tcol * 8 + n] += sums[m * 8 + n];
    }
  },
);

// One step of a bitonic sort in global memory.
// launch: grid = 2, block = 64, x = [256], n = 256, j = 4, k = 8
export const bitonicAnnotated = kernel(
  { name: "bitonicAnnotated" },
  (x: global_ptr<f32>, n: u32, j: u32, k: u32): void => {
    const i: u32 = threadIdxX() + blockDimX() * blockIdxX();
    const other: u32 = i ^ j;
    if (other > i && other < n) {
      if (((i & k) === 0) === x[i] > x[other]) {
        const held = x[i];
        x[i] = x[other];
        x[other] = held;
      }
    }
  },
);

// Moves nine quantities to the neighbours in a lattice whose edges join.
// launch: grid = [2, 2], block = [8, 8], to = [2304], from = [2304], nx = 16, ny = 16
export const streamLattice = kernel(
  { name: "streamLattice" },
  (to: global_ptr<f32>, from: const_ptr<f32>, nx: i32, ny: i32): void => {
    const x = blockIdxX() * blockDimX() + threadIdxX();
    const y = blockIdxY() * blockDimY() + threadIdxY();
    if (x >= nx || y >= ny) return;
    for (let q = 0; q < 9; q++) {
      const sx = (x + nx + (q % 3) - 1) % nx;
      const sy = (y + ny + Math.trunc(q / 3) - 1) % ny;
      to[q * nx * ny + sy * nx + sx] = from[q * nx * ny + y * nx + x];
    }
  },
);
