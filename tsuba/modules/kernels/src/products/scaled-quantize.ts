// Converts floats to 8 bits, with scales that take the greatest magnitude of each row, group or block to 448.

import { routine } from "@tsuba/gpu/lang.js";
import type { f8e4m3 } from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { corner, full, load, max, store, strip, tileKernel, tileOf } from "@tsuba/tiles/index.js";
import type { Rank } from "../copy.js";
import { byType, rowsOf, withColumns, writeRows } from "../staging.js";
import { BLOCK } from "./scaled-kernels.js";

const GREATEST = 448;

/** A scale is never 0 or subnormal, so that dividing by it is safe. */
const scaleFor = (magnitude: f32): f32 => Math.max(magnitude / GREATEST, 2 ** -126);

function makeKernels<T extends number>(type: string) {
  const rows = tileKernel(
    { name: `quantize_fp8_${type}_of_rows`, tile: [2, 2048], over: (x) => [x.shape[0], 1] },
    (x: const_view<T, 2>, codes: view<f8e4m3, 2>, scales: view<f32, 2>) => {
      const values = strip(x);
      // An empty row's greatest magnitude is -Infinity, which gives the least scale too.
      const scale = max(values.map((value) => Math.abs(value)), 1).map(scaleFor);
      store(tileOf(scales, corner(), [2, 1]), scale);
      store(codes, values.div(scale));
    },
  );
  const groups = tileKernel(
    { name: `quantize_fp8_${type}_of_groups`, tile: [32, BLOCK], over: (x) => x.shape },
    (x: const_view<T, 2>, codes: view<f8e4m3, 2>, scales: view<f32, 2>) => {
      const [[top, left], values] = [corner(), load(x)];
      const scale = max(values.map((value) => Math.abs(value)), 1).map(scaleFor);
      store(tileOf(scales, [top, Math.floor(left / BLOCK)], [32, 1]), scale);
      store(codes, values.div(scale));
    },
  );
  const blocks = tileKernel(
    { name: `quantize_fp8_${type}_of_blocks`, tile: [BLOCK, BLOCK], over: (x) => x.shape },
    (x: const_view<T, 2>, codes: view<f8e4m3, 2>, scales: view<f32, 2>) => {
      const values = load(x);
      const scale = scaleFor(max(values.map((value) => Math.abs(value))));
      store(tileOf(scales, corner().map((start) => Math.floor(start / BLOCK)), [1, 1]), full([1, 1], scale));
      store(codes, values.div(scale));
    },
  );
  return { rows, groups, blocks };
}

function makeQuantizers<T extends number>(type: string) {
  const kernels = makeKernels<T>(type);
  const alongRows = (kind: "rows" | "groups") =>
    routine(
      {
        name: `quantize_fp8_${kind}_${type}`,
        padded: ["x", "codes", "scales"],
        results: (x) => ({
          codes: [...x.shape],
          scales: withColumns(x, kind === "rows" ? 1 : ceilDiv(x.shape.at(-1)!, BLOCK)),
        }),
      },
      (x: const_view<T, Rank>, codes: view<f8e4m3, Rank>, scales: view<f32, Rank>) =>
        writeRows<f8e4m3>(codes, (toCodes) =>
          writeRows<f32>(scales, (toScales) => kernels[kind].launch({}, rowsOf<T>(x), toCodes, toScales))),
    );
  const blocks = routine(
    {
      name: `quantize_fp8_blocks_${type}`,
      results: (x) => ({ codes: [...x.shape], scales: x.shape.map((size) => ceilDiv(size, BLOCK)) }),
    },
    (x: const_view<T, 2>, codes: view<f8e4m3, 2>, scales: view<f32, 2>) => kernels.blocks.launch({}, x, codes, scales),
  );
  return { kernels, rows: alongRows("rows"), groups: alongRows("groups"), blocks };
}

export const quantizers = {
  bf16: makeQuantizers<bf16>("bf16"),
  f16: makeQuantizers<f16>("f16"),
  f32: makeQuantizers<f32>("f32"),
};

const ofKind = <Kind extends "rows" | "groups" | "blocks">(kind: Kind) =>
  byType({ bf16: quantizers.bf16[kind], f16: quantizers.f16[kind], f32: quantizers.f32[kind] });

export const quantizeFp8Rows = ofKind("rows");
export const quantizeFp8Groups = ofKind("groups");
export const quantizeFp8Blocks = ofKind("blocks");
