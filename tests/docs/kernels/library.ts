import { blockIdxX, gridDimX, kernel, multiprocessorCount, threadIdxX } from "@tsuba/gpu/lang.js";
import type { const_view, f32, view } from "@tsuba/gpu/types.js";
// block: library.md#your-own-instances ts
// block: library.md#grid-and-expects ts
