// A product whose every tile has a cluster. Its blocks share out the inner dimension, and add up in shared memory.

import {
  addr, blockIdxX, kernel, loadVec, reinterpret, shfl, staticAssert, syncthreads, targetSharedBytes, threadIdxX,
  unroll, warpId,
} from "@tsuba/gpu/lang.js";
import {
  clusterLoad, clusterSync, clusterSyncRelaxed, electOne, intrinsic, namedBarrierSync, warpgroupId,
} from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, shared_ptr, u32, view } from "@tsuba/gpu/types.js";
import { columnOfSum, rowOfSum } from "../../fragments.js";
import type { Form, Turns } from "../forms.js";
import type { Activation } from "../kernels.js";
import {
  areFit, biasOf, cornerOf, countTiles, GROUP, groupsOf, makeStages, movedInside, type Operand, PANEL, stagesIn, WARP,
} from "./stages.js";

/** The sums that a thread adds at once, and how many such runs it loads before it waits for one. */
const [RUN, RUNS_IN_FLIGHT] = [4, 8];

const runOfBlock = intrinsic(
  {
    ptx:
      "{ .reg .b32 there; mapa.shared::cluster.u32 there, %4, %5; " +
      "ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [there]; }",
    sm: 90,
  },
  (run: shared_ptr<f32>, block: u32): [f32, f32, f32, f32] =>
    unroll(RUN).map((i) => clusterLoad(addr(run, i), block)) as [f32, f32, f32, f32],
);

/** `c = activation(a * b + bias)`, where `c` may have any strides. */
export function makePartsProduct<T extends number>(name: string, form: Form, turns: Turns, activation: Activation) {
  const [{ rows, columns, depth = 64, cluster: parts = 1 }, groups] = [form, groupsOf(form)];
  const [panels, threads] = [columns / PANEL / groups, groups * GROUP];
  const inRow = columns / RUN;
  /** A run holds columns that are `inRow` apart, in an order that sends the rows of one store to different banks. */
  const turnOf = (row: u32): u32 => (row >> 1) % RUN;
  return kernel(
    {
      name,
      early: true,
      block: threads + GROUP,
      minBlocks: 1,
      ...(parts > 1 ? { cluster: parts } : {}),
      grid: (_a, _b, _bias, c) => parts * countTiles(c.shape, rows, columns),
      expects: (a, b, bias, c) => areFit(a, b, bias, c, form),
    },
    (a: Operand<T>, b: Operand<T>, bias: const_view<T, 1>, c: view<T, 3>) => {
      const stages = stagesIn(targetSharedBytes(), form, turns);
      staticAssert(2 * stages * depth >= 4 * Math.min(rows, columns), "the sums must fit where the stages were");
      const { steps, memory, feed, multiply } = makeStages<T>(form, turns, a, b, stages);
      const part = (blockIdxX() % parts) as u32;
      const own = cornerOf(Math.floor(blockIdxX() / parts), c.shape, rows, columns);
      const [first, end] = [part, part + 1].map((at) => Math.floor(((at * steps) as u32) / parts));
      const start = movedInside(own, c.shape, form, turns);
      const exchange = reinterpret<f32>(memory);
      syncthreads();

      const [group, warp] = [warpgroupId(), shfl(warpId(), 0)];
      if (group === groups) {
        if (warp === threads / WARP && electOne()) feed(start, first, end);
      } else {
        const left = (group % groups) * panels * PANEL + (warp % 4) * 16;
        const shifts = biasOf<T>(bias.slice(0, part === 0 ? bias.shape[0] : 0), start[2] + left, panels);
        const sums = multiply(group % groups, end - first);
        namedBarrierSync(1, threads);
        sums.forEach((values, panel) => {
          const starts = [0, 2].map((i) => {
            const [row, column] = [columnOfSum(0), left + panel * PANEL + rowOfSum(i)];
            return row * columns + (column % inRow) * RUN + ((Math.floor(column / inRow) ^ turnOf(row)) % RUN);
          });
          for (let i = 0; i < rows / 2; i++) {
            const half = (i >> 1) & 1;
            exchange[starts[half] + ((i >> 2) * 8 + (i & 1)) * columns] = values[i] + shifts[panel][half];
          }
        });
      }
      if (parts > 1) clusterSync();
      else syncthreads();

      const [run, apart] = [threadIdxX() % inRow, (threads / inRow) * parts];
      const together = Math.min(Math.ceil(RUNS_IN_FLIGHT / parts), Math.ceil(rows / apart));
      const skipped = (own[1] - start[1]) as u32;
      const bottom = threadIdxX() < threads ? Math.min((c.shape[1] - start[1]) as u32, rows) : 0;
      function runAt(row: u32, block: number) {
        const place = Math.min(row, rows - 1) * columns + run * RUN;
        return parts > 1 ? runOfBlock(addr(exchange, place), block) : loadVec(exchange, place, RUN);
      }
      const firstRow: u32 = skipped + Math.floor(threadIdxX() / inRow) * parts + part;
      for (let top: u32 = firstRow; top < bottom; top += together * apart) {
        const some = unroll(together).map((i) => (top + i * apart) as u32);
        const runs = some.map((row) => unroll(parts).map((block) => runAt(row, block)));
        some.forEach((row, which) => {
          const at = (start[1] + row) as u32;
          if (row >= bottom || own[0] >= c.shape[0] || at >= c.shape[1]) return;
          const line = c.row(own[0]).row(at);
          for (const i of unroll(RUN)) {
            // The parts are added in their order, so that every run rounds alike.
            const sum = runs[which].slice(1).reduce((total, one) => total + one[i], runs[which][0][i]);
            const column = (start[2] + run + (i ^ turnOf(row)) * inRow) as u32;
            if (column >= own[2] && column < line.shape[0]) line.set(column, activation(sum));
          }
        });
      }
      // The other blocks may still read this one's sums.
      if (parts > 1) clusterSyncRelaxed();
    },
  );
}
