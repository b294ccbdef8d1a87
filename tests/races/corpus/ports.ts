// Kernels as people port them from CUDA: with signed sizes, open blocks, and indices worked out in several steps.
import type { const_ptr, f32, FixedArray, global_ptr, i32, u32 } from "@tsuba/gpu/types.js";
import {
  addr,
  atomicAdd,
  blockDimX,
  blockDimY,
  blockIdxX,
  blockIdxY,
  gridDimX,
  kernel,
  loadVec,
  localArray,
  sharedArray,
  shflDown,
  shflXor,
  storeVec,
  syncthreads,
  threadIdxX,
  threadIdxY,
} from "@tsuba/gpu/lang.js";

function overWarp(value: f32): f32 {
  let sum = value;
  for (let offset = 16; offset > 0; offset >>= 1) sum += shflXor(sum, offset);
  return sum;
}

// Heat in a stack of layers. Each thread goes up one column.
// launch: grid = [2, 2], block = [8, 4], power = [640], heat = [640], next = [640], nx = 16, ny = 8, nz = 5
export const heatColumns = kernel(
  { name: "heatColumns" },
  (power: const_ptr<f32>, heat: const_ptr<f32>, next: global_ptr<f32>, nx: i32, ny: i32, nz: i32): void => {
    const i = blockDimX() * blockIdxX() + threadIdxX();
    const j = blockDimY() * blockIdxY() + threadIdxY();
    if (i >= nx || j >= ny) return;
    const plane = nx * ny;
    let at = i + j * nx;
    let below = heat[at];
    for (let k = 0; k < nz - 1; k++) {
      const west = i === 0 ? at : at - 1;
      next[at] = heat[at] + heat[west] + below + heat[at + plane] + power[at];
      below = heat[at];
      at += plane;
    }
    next[at] = heat[at] + below + power[at];
  },
);

// The blocks to the right of and below a factored diagonal block. Half of the threads take each.
// launch: grid = 2, m = [2304], size = 48, offset = 0
export const factorBorders = kernel(
  { name: "factorBorders", block: 32 },
  (m: global_ptr<f32>, size: u32, offset: u32): void => {
    const diagonal = sharedArray<FixedArray<f32, 16>>(16);
    const right = sharedArray<FixedArray<f32, 16>>(16);
    const under = sharedArray<FixedArray<f32, 16>>(16);
    const t = threadIdxX();
    const own = t % 16;
    const corner = offset * size + offset;
    const far = (blockIdxX() + 1) * 16;
    if (t < 16) {
      for (let i = 0; i < 8; i++) diagonal[i][own] = m[corner + i * size + own];
      for (let i = 0; i < 16; i++) right[i][own] = m[corner + i * size + far + own];
    } else {
      for (let i = 8; i < 16; i++) diagonal[i][own] = m[corner + i * size + own];
      for (let i = 0; i < 16; i++) under[i][own] = m[corner + (far + i) * size + own];
    }
    syncthreads();
    if (t < 16) {
      for (let i = 1; i < 16; i++) {
        for (let j = 0; j < i; j++) right[i][own] -= diagonal[i][j] * right[j][own];
      }
    } else {
      for (let i = 0; i < 16; i++) {
        for (let j = 0; j < i; j++) under[own][i] -= under[own][j] * diagonal[j][i];
        under[own][i] /= diagonal[i][i];
      }
    }
    syncthreads();
    if (t < 16) {
      for (let i = 1; i < 16; i++) m[corner + i * size + far + own] = right[i][own];
    } else {
      for (let i = 0; i < 16; i++) m[corner + (far + i) * size + own] = under[i][own];
    }
  },
);

// A layer's weighted inputs, summed down the block's rows.
// launch: grid = [1, 2], input = [33], weights = [561], partial = [32], hidden = 16
export const weighInputs = kernel(
  { name: "weighInputs", block: [16, 16] },
  (input: const_ptr<f32>, weights: global_ptr<f32>, partial: global_ptr<f32>, hidden: i32): void => {
    const nodes = sharedArray<f32>(16);
    const products = sharedArray<FixedArray<f32, 16>>(16);
    const [tx, ty, by] = [threadIdxX(), threadIdxY(), blockIdxY()];
    const index = (hidden + 1) * 16 * by + (hidden + 1) * ty + tx + 1 + (hidden + 1);
    if (tx === 0) nodes[ty] = input[16 * by + ty + 1];
    syncthreads();
    products[ty][tx] = weights[index] * nodes[ty];
    syncthreads();
    for (let i = 1; i <= 4; i++) {
      const step = 1 << i;
      if (ty % step === 0) products[ty][tx] += products[ty + step / 2][tx];
      syncthreads();
    }
    weights[index] = products[ty][tx];
    if (tx === 0) partial[by * hidden + ty] = products[tx][ty];
  },
);

// One pass of a Walsh transform in global memory, on four elements at a time.
// launch: grid = [2, 2], data = [1024], stride = 32
export const walshByFours = kernel(
  { name: "walshByFours", block: 64, expects: (data, stride) => stride > 0 && (stride & (stride - 1)) === 0 },
  (data: global_ptr<f32>, stride: u32): void => {
    const place = blockIdxX() * blockDimX() + threadIdxX();
    const own = addr(data, blockIdxY() * blockDimX() * gridDimX() * 4);
    const low = place & (stride - 1);
    const first = (place - low) * 4 + low;
    const [a, b, c, d] = [own[first], own[first + stride], own[first + 2 * stride], own[first + 3 * stride]];
    own[first] = a + b + c + d;
    own[first + stride] = a - b + c - d;
    own[first + 2 * stride] = a + b - c - d;
    own[first + 3 * stride] = a - b - c + d;
  },
);

// A stencil that moves through a volume, with a tile and its rim in shared memory.
// launch: grid = [2, 1], out = [2304], input = [2304], nx = 32, ny = 8, nz = 3
export const slideThroughVolume = kernel(
  { name: "slideThroughVolume", block: [16, 8] },
  (out: global_ptr<f32>, input: const_ptr<f32>, nx: i32, ny: i32, nz: i32): void => {
    const tile = sharedArray<FixedArray<f32, 20>>(12);
    const [lx, ly] = [threadIdxX(), threadIdxY()];
    const [gx, gy] = [blockIdxX() * 16 + lx, blockIdxY() * 8 + ly];
    const pitch = nx + 4;
    const plane = pitch * (ny + 4);
    const isWritten = gx < nx && gy < ny;
    let at = (gy + 2) * pitch + gx + 2;
    for (let z = 0; z < nz; z++) {
      at += plane;
      syncthreads();
      if (ly < 2) {
        tile[ly][lx + 2] = input[at - 2 * pitch];
        tile[ly + 10][lx + 2] = input[at + 8 * pitch];
      }
      if (lx < 2) {
        tile[ly + 2][lx] = input[at - 2];
        tile[ly + 2][lx + 18] = input[at + 16];
      }
      tile[ly + 2][lx + 2] = input[at];
      syncthreads();
      let value: f32 = 0;
      for (let i = 1; i <= 2; i++) {
        value += tile[ly + 2 - i][lx + 2] + tile[ly + 2 + i][lx + 2] + tile[ly + 2][lx + 2 - i] + tile[ly + 2][lx + 2 + i];
      }
      if (isWritten) out[at] = value;
    }
  },
);

// An odd-even merge sort of 128 keys in each block.
// launch: grid = 2, keys = { shape = [256], below = 1000 }
export const mergeOddEven = kernel(
  { name: "mergeOddEven", block: 64 },
  (keys: global_ptr<u32>): void => {
    const held = sharedArray<u32>(128);
    const t = threadIdxX();
    const own = addr(keys, blockIdxX() * 128 + t);
    held[t] = own[0];
    held[t + 64] = own[64];
    const order = (low: u32, high: u32): void => {
      const [a, b] = [held[low], held[high]];
      if (a > b) {
        held[low] = b;
        held[high] = a;
      }
    };
    for (let size: u32 = 2; size <= 128; size <<= 1) {
      let stride: u32 = size / 2;
      const offset = t & (stride - 1);
      syncthreads();
      const place = 2 * t - (t & (stride - 1));
      order(place, place + stride);
      for (stride >>= 1; stride > 0; stride >>= 1) {
        syncthreads();
        const at = 2 * t - (t & (stride - 1));
        if (offset >= stride) order(at - stride, at);
      }
    }
    syncthreads();
    own[0] = held[t];
    own[64] = held[t + 64];
  },
);

// Several dot products in each block, with more accumulators than threads.
// launch: grid = 2, block = 64, out = [5], a = [1500], b = [1500], vectors = 5, length = 300
export const dotsByAccumulators = kernel(
  { name: "dotsByAccumulators" },
  (out: global_ptr<f32>, a: const_ptr<f32>, b: const_ptr<f32>, vectors: i32, length: i32): void => {
    const sums = sharedArray<f32>(256);
    for (let vector = blockIdxX(); vector < vectors; vector += gridDimX()) {
      const start = length * vector;
      for (let slot = threadIdxX(); slot < 256; slot += blockDimX()) {
        let sum: f32 = 0;
        for (let at = start + slot; at < start + length; at += 256) sum += a[at] * b[at];
        sums[slot] = sum;
      }
      for (let stride = 128; stride > 0; stride >>= 1) {
        syncthreads();
        for (let slot = threadIdxX(); slot < stride; slot += blockDimX()) sums[slot] += sums[stride + slot];
      }
      syncthreads();
      if (threadIdxX() === 0) out[vector] = sums[0];
    }
  },
);

// Blocks take the tiles of a square along its diagonals.
// launch: grid = [2, 2], out = [4096], x = [4096], side = 64
export const transposeByDiagonals = kernel(
  { name: "transposeByDiagonals", block: [32, 8] },
  (out: global_ptr<f32>, x: const_ptr<f32>, side: i32): void => {
    const tile = sharedArray<FixedArray<f32, 33>>(32);
    const down = blockIdxX();
    const across = (blockIdxX() + blockIdxY()) % gridDimX();
    const from = across * 32 + threadIdxX() + (down * 32 + threadIdxY()) * side;
    const to = down * 32 + threadIdxX() + (across * 32 + threadIdxY()) * side;
    for (let i = 0; i < 32; i += 8) tile[threadIdxY() + i][threadIdxX()] = x[from + i * side];
    syncthreads();
    for (let i = 0; i < 32; i += 8) out[to + i * side] = tile[threadIdxX()][threadIdxY() + i];
  },
);

// The cheapest path down a grid, several rows in each launch. The blocks' rims overlap.
// launch: grid = 2, wall = [200], from = [100], to = [100], columns = 100, rows = 2
export const descendRows = kernel(
  { name: "descendRows", block: 64, expects: (wall, from, to, columns, rows) => rows > 0 && rows < 32 },
  (wall: const_ptr<i32>, from: const_ptr<i32>, to: global_ptr<i32>, columns: i32, rows: i32): void => {
    const before = sharedArray<i32>(64);
    const after = sharedArray<i32>(64);
    const t = threadIdxX();
    const start = (64 - rows * 2) * blockIdxX() - rows;
    const column = start + t;
    const first = start < 0 ? -start : 0;
    const last = start + 63 > columns - 1 ? columns - 1 - start : 63;
    const west = t - 1 < first ? first : t - 1;
    const east = t + 1 > last ? last : t + 1;
    if (column >= 0 && column < columns) before[t] = from[column];
    syncthreads();
    let isDone = false;
    for (let i = 0; i < rows; i++) {
      isDone = false;
      if (t >= i + 1 && t <= 62 - i && t >= first && t <= last) {
        isDone = true;
        after[t] = Math.min(before[west], before[t], before[east]) + wall[columns * i + column];
      }
      syncthreads();
      if (i === rows - 1) break;
      if (isDone) before[t] = after[t];
      syncthreads();
    }
    if (isDone) to[column] = after[t];
  },
);

// A step in time of five quantities, each of which lies in its own stretch of the array.
// launch: grid = 2, block = 64, state = [500], old = [500], flux = [500], cells = 100
export const advanceCells = kernel(
  { name: "advanceCells" },
  (state: global_ptr<f32>, old: const_ptr<f32>, flux: const_ptr<f32>, cells: i32): void => {
    const i = blockDimX() * blockIdxX() + threadIdxX();
    if (i >= cells) return;
    state[i] = old[i] + flux[i];
    state[i + 4 * cells] = old[i + 4 * cells] + flux[i + 4 * cells];
    for (let axis = 0; axis < 3; axis++) state[i + (1 + axis) * cells] = old[i + (1 + axis) * cells] + flux[i];
  },
);

// A causal softmax with a warp for each row. The rows are taken from the last, which are still in the cache.
// launch: grid = 6, block = 128, out = [288], x = [288], heads = 2, tokens = 12
export const softmaxBackwards = kernel(
  { name: "softmaxBackwards" },
  (out: global_ptr<f32>, x: const_ptr<f32>, heads: i32, tokens: i32): void => {
    const [lane, warp] = [threadIdxX() % 32, threadIdxX() / 32];
    const row = (gridDimX() - blockIdxX() - 1) * (blockDimX() / 32) + warp;
    if (row >= heads * tokens) return;
    const own = row % tokens;
    let sum: f32 = 0;
    for (let i = lane; i <= own; i += 32) sum += Math.exp(x[row * tokens + i]);
    sum = overWarp(sum);
    for (let i = lane; i <= own; i += 32) out[row * tokens + i] = Math.exp(x[row * tokens + i]) / sum;
  },
);

// The gradient of a causal softmax. A block takes four rows of one head.
// launch: grid = [3, 2], slopes = [288], given = [288], weights = [288], tokens = 12
export const softmaxSlopes = kernel(
  { name: "softmaxSlopes", block: 64 },
  (slopes: global_ptr<f32>, given: const_ptr<f32>, weights: const_ptr<f32>, tokens: i32): void => {
    const partial = sharedArray<f32>(32);
    const [lane, warp] = [threadIdxX() % 32, threadIdxX() / 32];
    const head = blockIdxY() * tokens * tokens;
    const top = tokens - 1 - 4 * blockIdxX();
    if (warp === 0) partial[lane] = 0;
    for (let step = 0; step < 4; step++) {
      const row = top - step;
      if (row < 0) return;
      const start = head + row * tokens;
      let sum: f32 = 0;
      for (let i = threadIdxX(); i <= row; i += 64) sum += weights[start + i] * given[start + i];
      sum = overWarp(sum);
      syncthreads();
      if (lane === 0) partial[warp] = sum;
      syncthreads();
      sum = overWarp(partial[lane]);
      for (let i = threadIdxX(); i <= row; i += 64) slopes[start + i] = weights[start + i] * (given[start + i] - sum);
    }
  },
);

// The gradient of a bias. A block takes 32 columns, and its warps share the rows.
// launch: grid = 2, block = 128, bias = [64], given = [640], rows = 10, columns = 64
export const biasByColumns = kernel(
  { name: "biasByColumns" },
  (bias: global_ptr<f32>, given: const_ptr<f32>, rows: i32, columns: i32): void => {
    const partial = sharedArray<f32>(1024);
    const [lane, warp, warps] = [threadIdxX() % 32, threadIdxX() / 32, blockDimX() / 32];
    const left = blockIdxX() * 32;
    let sum: f32 = 0;
    for (let row = warp; row < rows; row += warps) sum += given[row * columns + left + lane];
    partial[lane + warp * 32] = sum;
    syncthreads();
    if (warp === 0) {
      let total: f32 = 0;
      for (let j = 0; j < warps; j++) total += partial[lane + j * 32];
      bias[left + lane] += total;
    }
  },
);

// Rotates each pair of a head's channels by its token's angle, in place.
// launch: grid = 3, block = 64, x = [384], angles = [48], batch = 2, tokens = 6, heads = 4, size = 8
export const rotatePairs = kernel(
  { name: "rotatePairs" },
  (x: global_ptr<f32>, angles: const_ptr<f32>, batch: i32, tokens: i32, heads: i32, size: i32): void => {
    const i = blockIdxX() * blockDimX() + threadIdxX();
    const half = size / 2;
    if (i >= batch * tokens * heads * half) return;
    const b = i / (tokens * heads * half);
    const t = (i / (heads * half)) % tokens;
    const h = (i / half) % heads;
    const d = i % half;
    const at = b * (tokens * heads * size) + t * (heads * size) + h * size + 2 * d;
    const [cosine, sine] = [angles[t * size + 2 * d], angles[t * size + 2 * d + 1]];
    const [real, imaginary] = [x[at], x[at + 1]];
    x[at] = real * cosine - imaginary * sine;
    x[at + 1] = real * sine + imaginary * cosine;
  },
);

// A product in which each thread has 4 by 4 results, and stores them as vectors.
// launch: grid = [1, 2], out = [2048], x = [512], weights = [1024], depth = 16, columns = 64
export const productByVectors = kernel(
  { name: "productByVectors", block: [8, 8] },
  (out: global_ptr<f32>, x: const_ptr<f32>, weights: const_ptr<f32>, depth: i32, columns: i32): void => {
    const left = sharedArray<f32>(32 * 8, { align: 16 });
    const right = sharedArray<f32>(32 * 8, { align: 16 });
    const [tx, ty] = [threadIdxX(), threadIdxY()];
    const own = addr(out, 32 * blockIdxX() * columns + 32 * blockIdxY());
    const sums = localArray<f32>(16);
    for (let start = 0; start < depth; start += 8) {
      syncthreads();
      const [row, part] = [4 * ty + tx / 2, 4 * (tx % 2)];
      storeVec(left, row * 8 + part, loadVec(x, (32 * blockIdxX() + row) * depth + start + part, 4));
      storeVec(right, row * 8 + part, loadVec(weights, (32 * blockIdxY() + row) * depth + start + part, 4));
      syncthreads();
      for (let k = 0; k < 8; k++) {
        for (let i = 0; i < 16; i++) sums[i] += left[(4 * tx + i / 4) * 8 + k] * right[(4 * ty + (i % 4)) * 8 + k];
      }
    }
    for (let i = 0; i < 4; i++) {
      storeVec(own, (4 * tx + i) * columns + 4 * ty, [sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]]);
    }
  },
);

// The gradients of a norm. Warps add to the weights' in shared memory, and each block adds those up once.
// launch: grid = 3, block = 64, dx = [240], dw = [40], given = [240], x = [240], rows = 6, channels = 40
export const normSlopes = kernel(
  { name: "normSlopes", expects: (dx, dw, given, x, rows, channels) => channels <= 1024 },
  (dx: global_ptr<f32>, dw: global_ptr<f32>, given: const_ptr<f32>, x: const_ptr<f32>, rows: i32, channels: i32): void => {
    const added = sharedArray<f32>(1024);
    const lane = threadIdxX() % 32;
    const row = (blockIdxX() * blockDimX()) / 32 + threadIdxX() / 32;
    for (let i = threadIdxX(); i < channels; i += blockDimX()) added[i] = 0;
    syncthreads();
    if (row < rows) {
      let mean: f32 = 0;
      for (let i = lane; i < channels; i += 32) mean += given[row * channels + i];
      for (let offset = 16; offset > 0; offset /= 2) mean += shflDown(mean, offset);
      for (let i = lane; i < channels; i += 32) {
        atomicAdd(addr(added, i), x[row * channels + i] * given[row * channels + i]);
        dx[row * channels + i] += given[row * channels + i] - mean;
      }
    }
    syncthreads();
    for (let i = threadIdxX(); i < channels; i += blockDimX()) atomicAdd(addr(dw, i), added[i]);
  },
);

// All levels of a Haar transform of 128 samples in each block. Each level's details go to their own band.
// launch: grid = 2, x = [256], details = [256], means = [2]
export const haarLevels = kernel(
  { name: "haarLevels", block: 64 },
  (x: const_ptr<f32>, details: global_ptr<f32>, means: global_ptr<f32>): void => {
    const held = sharedArray<f32>(128);
    const t = threadIdxX();
    held[t] = x[blockIdxX() * 128 + t];
    held[t + 64] = x[blockIdxX() * 128 + t + 64];
    syncthreads();
    let gap = 1;
    for (let active = 64; active > 0; active >>= 1) {
      if (t < active) {
        const at = 2 * t * gap;
        details[active * gridDimX() + blockIdxX() * active + t] = held[at] - held[at + gap];
        held[at] += held[at + gap];
      }
      gap *= 2;
      syncthreads();
    }
    if (t === 0) means[blockIdxX()] = held[0];
  },
);

// Each warp normalizes one row, in a block of any size.
// launch: grid = 3, block = 64, out = [200], means = [5], x = [200], rows = 5, channels = 40
export const normInWarps = kernel(
  { name: "normInWarps" },
  (out: global_ptr<f32>, means: global_ptr<f32>, x: const_ptr<f32>, rows: i32, channels: i32): void => {
    const lane = threadIdxX() % 32;
    const row = blockIdxX() * (blockDimX() / 32) + threadIdxX() / 32;
    if (row >= rows) return;
    const [from, to] = [addr(x, row * channels), addr(out, row * channels)];
    let sum: f32 = 0;
    for (let i = lane; i < channels; i += 32) sum += from[i];
    const mean = overWarp(sum) / (channels as f32);
    if (lane === 0) means[row] = mean;
    for (let i = lane; i < channels; i += 32) to[i] = from[i] - mean;
  },
);

// Scores of queries against keys, with a thread for each, and the heads packed beside each other.
// launch: grid = 2, block = 64, scores = [100], packed = [240], batch = 2, tokens = 5, channels = 8, heads = 2
export const scoreKeys = kernel(
  { name: "scoreKeys" },
  (scores: global_ptr<f32>, packed: const_ptr<f32>, batch: i32, tokens: i32, channels: i32, heads: i32): void => {
    const i = blockIdxX() * blockDimX() + threadIdxX();
    if (i >= batch * heads * tokens * tokens) return;
    const [key, query] = [i % tokens, (i / tokens) % tokens];
    if (key > query) {
      scores[i] = -Infinity;
      return;
    }
    const [head, b, size] = [(i / (tokens * tokens)) % heads, i / (heads * tokens * tokens), channels / heads];
    let sum: f32 = 0;
    for (let c = 0; c < size; c++) {
      const at = b * tokens * 3 * channels + head * size + c;
      sum += packed[at + query * 3 * channels] * packed[at + key * 3 * channels + channels];
    }
    scores[i] = sum;
  },
);

// Each thread adds up the weighted values for one head of one token.
// launch: grid = 1, block = 32, out = [80], weights = [100], values = [80], batch = 2, tokens = 5, channels = 8, heads = 2
export const gatherValues = kernel(
  { name: "gatherValues" },
  (out: global_ptr<f32>, weights: const_ptr<f32>, values: const_ptr<f32>, batch: i32, tokens: i32, channels: i32, heads: i32): void => {
    const i = blockIdxX() * blockDimX() + threadIdxX();
    if (i >= batch * tokens * heads) return;
    const [head, token, b, size] = [i % heads, (i / heads) % tokens, i / (heads * tokens), channels / heads];
    const own = addr(out, b * tokens * channels + token * channels + head * size);
    for (let c = 0; c < size; c++) own[c] = 0;
    for (let key = 0; key <= token; key++) {
      const weight = weights[((b * heads + head) * tokens + token) * tokens + key];
      for (let c = 0; c < size; c++) own[c] += weight * values[(b * tokens + key) * channels + head * size + c];
    }
  },
);

// The gradient of the logits, written over them, with the blocks in reverse.
// launch: grid = 3, logits = [240], losses = [3], labels = [3], words = 70, padded = 80
export const classifyInPlace = kernel(
  { name: "classifyInPlace", block: 64 },
  (logits: global_ptr<f32>, losses: global_ptr<f32>, labels: const_ptr<i32>, words: i32, padded: i32): void => {
    const partial = sharedArray<f32>(2);
    const row = gridDimX() - (blockIdxX() + 1);
    let sum: f32 = 0;
    for (let i = words + threadIdxX() - 64; i >= 0; i -= 64) sum += Math.exp(logits[row * padded + i]);
    sum = overWarp(sum);
    if (threadIdxX() % 32 === 0) partial[threadIdxX() / 32] = sum;
    syncthreads();
    const total = partial[0] + partial[1];
    if (threadIdxX() === 0) losses[row] = Math.log(total);
    for (let i = threadIdxX(); i < words; i += 64) {
      logits[row * padded + i] = Math.exp(logits[row * padded + i]) / total - (i === labels[row] ? 1 : 0);
    }
  },
);

// One step of a bitonic merge in global memory.
// launch: grid = 2, block = 32, keys = { shape = [128], below = 1000 }, size = 128, stride = 16
export const mergeByStride = kernel(
  { name: "mergeByStride", expects: (keys, size, stride) => stride > 0 && (stride & (stride - 1)) === 0 },
  (keys: global_ptr<u32>, size: u32, stride: u32): void => {
    const pair = blockIdxX() * blockDimX() + threadIdxX();
    const at = 2 * pair - (pair & (stride - 1));
    const [a, b] = [keys[at], keys[at + stride]];
    const swaps = a > b === ((pair & (size / 2)) === 0);
    keys[at] = swaps ? b : a;
    keys[at + stride] = swaps ? a : b;
  },
);

// Forces between the particles of neighbouring boxes, with more particles than threads.
// launch: grid = 3, places = [300], forces = [300], boxes = 3
export const forcesInBoxes = kernel(
  { name: "forcesInBoxes", block: 64 },
  (places: const_ptr<f32>, forces: global_ptr<f32>, boxes: i32): void => {
    const [home, other] = [sharedArray<f32>(100), sharedArray<f32>(100)];
    const box = blockIdxX();
    if (box >= boxes) return;
    let at = threadIdxX();
    while (at < 100) {
      home[at] = places[box * 100 + at];
      at += 64;
    }
    for (let near = 0; near < 2; near++) {
      at = threadIdxX();
      while (at < 100) {
        other[at] = places[((box + near) % boxes) * 100 + at];
        at += 64;
      }
      syncthreads();
      at = threadIdxX();
      while (at < 100) {
        for (let j = 0; j < 100; j++) forces[box * 100 + at] += home[at] * other[j];
        at += 64;
      }
      syncthreads();
    }
  },
);

// Sums of an image that lie `apart` elements from each other, added up in place, with a short last block.
// launch: grid = 2, sums = [800], count = 100, apart = 4
export const foldSpreadSums = kernel(
  { name: "foldSpreadSums", block: 64, expects: (sums, count, apart) => apart > 0 },
  (sums: global_ptr<f32>, count: i32, apart: i32): void => {
    const partial = sharedArray<f32>(64);
    const [t, block] = [threadIdxX(), blockIdxX()];
    const i = block * 64 + t;
    if (i < count) partial[t] = sums[i * apart];
    else partial[t] = 0;
    syncthreads();
    for (let step = 2; step <= 64; step *= 2) {
      if ((t + 1) % step === 0) partial[t] += partial[t - step / 2];
      syncthreads();
    }
    if (t === 63) sums[block * apart * 64] = partial[t];
  },
);

// Pooling over windows of 2 by 2, and its gradient's way back, in a loop over the whole grid.
// launch: grid = 2, block = 32, slopes = [288], given = [72], planes = 2, height = 12, width = 12
export const unpool = kernel(
  { name: "unpool" },
  (slopes: global_ptr<f32>, given: const_ptr<f32>, planes: u32, height: u32, width: u32): void => {
    const [down, across] = [height / 2, width / 2];
    const step = gridDimX() * blockDimX();
    for (let i = blockIdxX() * blockDimX() + threadIdxX(); i < planes * down * across; i += step) {
      const [x, y, plane] = [i % across, (i / across) % down, i / across / down];
      for (let dy = 0; dy < 2; dy++) {
        for (let dx = 0; dx < 2; dx++) slopes[(plane * height + 2 * y + dy) * width + 2 * x + dx] = given[i] / 4;
      }
    }
  },
);

// Cyclic reduction of a tridiagonal system: up with a stride that doubles, and down again.
// launch: grid = 2, x = [128], given = [128]
export const reduceCyclically = kernel(
  { name: "reduceCyclically", block: 32 },
  (x: global_ptr<f32>, given: const_ptr<f32>): void => {
    const d = sharedArray<f32>(64);
    const t = threadIdxX();
    d[t] = given[blockIdxX() * 64 + t];
    d[t + 32] = given[blockIdxX() * 64 + t + 32];
    let [stride, active] = [1, 32];
    for (let level = 0; level < 5; level++) {
      syncthreads();
      stride *= 2;
      if (t < active) {
        const i = stride * t + stride - 1;
        d[i] -= d[i - stride / 2] + (i === 63 ? 0 : d[i + stride / 2]);
      }
      active /= 2;
    }
    active = 2;
    for (let level = 0; level < 5; level++) {
      syncthreads();
      if (t < active) {
        const i = stride * t + stride / 2 - 1;
        d[i] -= d[i + stride / 2] + (t === 0 ? 0 : d[i - stride / 2]);
      }
      stride /= 2;
      active *= 2;
    }
    syncthreads();
    x[blockIdxX() * 64 + t] = d[t];
    x[blockIdxX() * 64 + t + 32] = d[t + 32];
  },
);

// Each thread makes several numbers of each dimension of a sequence.
// launch: grid = [2, 3], block = 32, out = [600], directions = [96], count = 200
export const drawByDimension = kernel(
  { name: "drawByDimension" },
  (out: global_ptr<u32>, directions: const_ptr<u32>, count: u32): void => {
    const table = sharedArray<u32>(32);
    for (let i = threadIdxX(); i < 32; i += blockDimX()) table[i] = directions[blockIdxY() * 32 + i];
    syncthreads();
    const own = addr(out, count * blockIdxY());
    const [first, step] = [threadIdxX() + blockIdxX() * blockDimX(), gridDimX() * blockDimX()];
    if (first < count) own[first] = table[first & 31];
    for (let i = first + step; i < count; i += step) own[i] = table[i & 31] ^ own[i - step];
  },
);

// Weights of a layer, and its biases, which the first row of threads in the first block also updates.
// launch: grid = [1, 2], errors = [17], outputs = [33], weights = [561], hidden = 16
export const adjustWeights = kernel(
  { name: "adjustWeights", block: [16, 16] },
  (errors: const_ptr<f32>, outputs: const_ptr<f32>, weights: global_ptr<f32>, hidden: i32): void => {
    const [tx, ty, by] = [threadIdxX(), threadIdxY(), blockIdxY()];
    const index = (hidden + 1) * 16 * by + (hidden + 1) * ty + tx + 1 + (hidden + 1);
    weights[index] += 0.3 * errors[tx + 1] * outputs[16 * by + ty + 1];
    syncthreads();
    if (ty === 0 && by === 0) weights[tx + 1] += 0.3 * errors[tx + 1];
  },
);

// A box filter down each column, as a running sum in three stretches.
// launch: grid = 1, block = 32, out = [240], x = [240], width = 20, height = 12, radius = 2
export const boxColumns = kernel(
  { name: "boxColumns" },
  (out: global_ptr<f32>, x: const_ptr<f32>, width: i32, height: i32, radius: i32): void => {
    const column = blockIdxX() * blockDimX() + threadIdxX();
    if (column >= width) return;
    const [from, to] = [addr(x, column), addr(out, column)];
    let sum = from[0] * (radius as f32);
    to[0] = sum;
    for (let y = 1; y < radius + 1; y++) to[y * width] = sum += from[(y + radius) * width] - from[0];
    for (let y = radius + 1; y < height - radius; y++) to[y * width] = sum += from[(y + radius) * width];
    for (let y = height - radius; y < height; y++) to[y * width] = sum -= from[(y - radius - 1) * width];
  },
);
