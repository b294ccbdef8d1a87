import type { bf16 } from "@tsuba/gpu/types.js";
import { deviceMalloc, gather, toGpu } from "@tsuba/gpu/host.js";
import { gemm } from "./gemm.js";

// The rows of a matrix are a multiple of 16 bytes apart, which is 8 of bf16.
const matrix = (rows: number, element: (row: number, column: number) => number) =>
  toGpu<bf16>(Array.from({ length: rows }, (_, row) => Array.from({ length: 8 }, (_, column) => element(row, column))));

const a = matrix(2, (row, column) => 8 * row + column);
const reverser = matrix(8, (row, column) => (row + column === 7 ? 1 : 0));
const c = deviceMalloc<bf16>(16).reshape(2, 8);
gemm.launch({}, a, reverser, c);
for (const row of await gather(c)) console.log(row.join(" "));
