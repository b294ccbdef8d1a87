// Makes a kernel from a body that says what one block computes.

import {
  blockIdxX, blockIdxY, flowPath, gridDimX, gridDimY, insist, type Kernel, kernel, launchWith, multiprocessorCount,
  recall, rehearse, remember, shfl, staticAssert, syncthreads, warpId,
} from "@tsuba/gpu/lang.js";
import { clusterSyncRelaxed, electOne, setmaxnreg, warpgroupId } from "@tsuba/gpu/tensorcore.js";
import { WARP } from "./layout.js";
import { makePlan, type Plan, type Tuning } from "./plan.js";
import { markSettled, settle, turnsOf } from "./products.js";
import { asMatrix } from "./region.js";
import { makeRing, type Ring } from "./rings.js";
import { cover, type Order } from "./schedule.js";
import type { Role } from "./team.js";
import { keep, kept, refuse } from "./tracing.js";
import { makeOutboxes } from "./transfers.js";

export interface TileSpec extends Tuning {
  /** Unique in its package. */
  readonly name: string;
  /** The rows and columns that a block computes at a time, or the columns alone. */
  readonly tile: readonly number[];
  /** By default `"bands"` for a kernel with products, and else `"rows"`. */
  readonly order?: Order | undefined;
  /** These two are as in any kernel's spec. */
  readonly early?: boolean | undefined;
  readonly lists?: boolean | undefined;
  /** Named constants, which the manifest records. */
  readonly specialize?: { readonly [name: string]: unknown };
}

export interface TileFormulas<A extends unknown[]> {
  /** The shape that the tiles cover, along its last two dimensions. Each index of the others has tiles of its own. */
  readonly over: (...args: A) => readonly number[];
  /** A launch for which this is false is refused. */
  readonly expects?: (...args: A) => boolean;
}

type Spec = TileSpec & TileFormulas<any[]>;
type Body = (...args: any[]) => void;

const GROUP_THREADS = 128;

/** One launch of one kernel, as the passes see it. */
function launchOf(spec: Spec, body: Body, parameters: unknown[]) {
  const [given, [rows, columns]] = [spec.over(...parameters), asMatrix(spec.tile)];
  const shape: readonly number[] = Array.isArray(given) ? given : refuse("`over` returns a shape, as in `c.shape`");
  staticAssert(shape.length >= spec.tile.length, "`over` has fewer dimensions than `tile`");

  function runBody(role: Role, corner: number[], plan?: Plan, rings?: Ring[], isSpare = false): void {
    keep("pass", { role, tile: spec.tile, corner, isSpare, path: flowPath(), plan, rings });
    markSettled();
    body(...parameters);
  }

  // Only the row differs from block to block here, which shows the copies that blocks above each other have in common.
  function rehearsed(): Plan {
    keep("stages", spec.stages);
    rehearse(() => runBody("plan", shape.map((_, axis) => (axis === shape.length - 2 ? blockIdxX() : gridDimX()))));
    return makePlan(spec.tile, shape.length > 1 ? spec : { ...spec, cluster: 1 });
  }

  // The grid is worked out after the body, and takes the body's plan.
  const plan = recall<Plan>("spec.plan") ?? rehearsed();
  remember("spec.plan", plan);
  const order = spec.order ?? (plan.warps === undefined || plan.takesTurns ? "rows" : "bands");
  return { shape, rows, plan, order, runBody, tiles: cover(shape, [rows * plan.cluster, columns], order) };
}

type Launch = ReturnType<typeof launchOf>;

/** A grid that would be longer than this goes on in up to four rows, so a block's number has 32 bits. */
const [GRID_LENGTH, GRID_ROWS] = [2 ** 30, 4];

/** With a producer, each block stays on its multiprocessor. Any other has one tile. */
function gridOf({ plan, tiles }: Launch): number | number[] {
  if (!plan.hasProducer) {
    const rows = ceilDiv(tiles.count, GRID_LENGTH);
    // With more tiles than that, the launch is refused for its grid.
    return rows > GRID_ROWS ? [tiles.count, 1] : [Math.min(tiles.count, GRID_LENGTH), rows];
  }
  return plan.cluster * Math.min(tiles.count, Math.max(Math.floor(multiprocessorCount() / plan.cluster), 1));
}

function runAlone({ plan, tiles, runBody }: Launch): void {
  const covers = gridDimX() >= Math.min(tiles.count, GRID_LENGTH) && gridDimY() * GRID_LENGTH >= tiles.count;
  insist(covers, "this tile kernel needs a block for each tile, so leave out the launch's `grid`");
  if (blockIdxX() >= GRID_LENGTH || blockIdxY() >= GRID_ROWS) return;
  const number = blockIdxY() * GRID_LENGTH + blockIdxX();
  if (number < tiles.count) runBody("compute", tiles.cornerOf(number), plan);
}

function runWithProducer({ shape, rows, plan, order, tiles, runBody }: Launch): void {
  const { cluster, threads } = plan;
  const rings = plan.rings.map((ring) => makeRing(ring, plan));
  if (cluster > 1) clusterSyncRelaxed();
  else syncthreads();
  // After a shuffle the compiler knows that a warp agrees on a number, as the copy engine's operands must.
  const [groups, group, warp] = [threads / GROUP_THREADS, warpgroupId(), shfl(warpId(), 0)];

  /** A cluster's tiles lie above each other, so its last block may find none. That block repeats the first one's. */
  function forEachTile(visit: (corner: number[], isSpare: boolean) => void): void {
    const [own, all] = [Math.floor(blockIdxX() / cluster), Math.floor(gridDimX() / cluster)];
    // Dealing forwards and backwards in turn evens out uneven work.
    const numberIn = (round: number) => round * all + (order === "triangle" && round % 2 === 1 ? all - 1 - own : own);
    function visitTile(number: number): void {
      const corner = tiles.cornerOf(number);
      if (cluster === 1) return visit(corner, false);
      const top = corner.at(-2)! + (blockIdxX() % cluster) * rows;
      const isSpare = top >= shape.at(-2)!;
      visit([...corner.slice(0, -2), isSpare ? corner.at(-2)! : top, corner.at(-1)!], isSpare);
    }
    if (order === "pairs") {
      for (let round = 0; round < 2 * ceilDiv(tiles.count, 2 * all); round++) {
        // With a block for each tile, pairs would leave half of them idle.
        const number = tiles.count <= all ? numberIn(round) : 2 * numberIn(Math.floor(round / 2)) + (round % 2);
        if (number >= tiles.count) break;
        visitTile(number);
      }
    } else {
      for (let round = 0; numberIn(round) < tiles.count; round++) visitTile(numberIn(round));
    }
  }

  if (group === groups) {
    if (groups > 1) setmaxnreg("dec", plan.registers[1]);
    if (warp === threads / WARP && electOne()) forEachTile((corner) => runBody("produce", corner, plan, rings));
  } else {
    if (groups > 1) setmaxnreg("inc", plan.registers[0]);
    keep("group", group % groups);
    keep("warp", warp % (threads / WARP));
    keep("outboxes", makeOutboxes(plan, kept("warp")));
    keep("turns", plan.takesTurns ? turnsOf(group) : undefined);
    forEachTile((corner, isSpare) => {
      runBody("compute", corner, plan, rings, isSpare);
      settle();
      for (const ring of rings) if (ring.plan.stream < 0) ring.drop();
    });
    kept("turns")?.finish();
    if (plan.defersStore) kept("outboxes")[0].sendAll();
  }
  // The other blocks still arrive at this one's barriers.
  if (cluster > 1) clusterSyncRelaxed();
}

/** Makes a kernel that runs `body` once for each tile. The body's parameters are the kernel's. */
export function tileKernel<const S extends TileSpec, A extends unknown[]>(
  spec: S & NoInfer<TileFormulas<A>>,
  body: (...args: A) => void,
): Kernel<{ readonly name: string }, A>;
export function tileKernel(spec: Spec, body: Body) {
  return kernel(
    {
      name: spec.name,
      specialize: spec.specialize!,
      early: spec.early,
      lists: spec.lists,
      grid: (...parameters) => gridOf(launchOf(spec, body, parameters)),
      expects: spec.expects!,
    },
    (...parameters: Parameters<typeof body>) => {
      const launch = launchOf(spec, body, parameters);
      const { threads, hasProducer, cluster } = launch.plan;
      launchWith({
        block: threads + (hasProducer ? GROUP_THREADS : 0),
        ...(cluster > 1 ? { cluster } : {}),
        ...(spec.minBlocks === undefined || hasProducer ? {} : { minBlocks: spec.minBlocks }),
      });
      // No block has a tile then. Saying so proves that the last row and column exist.
      if (launch.shape.some((size) => size <= 0)) return;
      if (hasProducer) runWithProducer(launch);
      else runAlone(launch);
    },
  );
}
