// A task graph as a CUDA graph.

import type { Launch, Replay, Tasks, Work } from "../device.js";
import { bytesOf } from "../hostdata.js";
import { Struct } from "../native.js";
import { extent, overlap, type Span, spansWrittenBy } from "../span.js";
import { check, cu, handle, out } from "./driver.js";
import type { Gpu } from "./gpu.js";
import { CLUSTER_DIMENSION, type GpuProgram } from "./program.js";

const UNIFIED_ADDRESS = 4;
/** A CUgraphEdgeData that lets a kernel start while the one that it depends on runs. */
const EARLY_EDGE = Uint8Array.of(1, 0, 1, 0, 0, 0, 0, 0);
const DOING = "a task graph";

/** Undefined if a kernel is checked: the host waits for each checked launch, which a CUDA graph cannot do. */
export function compileGraph(gpu: Gpu, tasks: Tasks): Replay | undefined {
  if (!tasks.length || tasks.some(({ work }) => "program" in work && !work.program.direct)) return undefined;
  gpu.enter();
  const graph = handle(cu.cuGraphCreate(out.address, 0), DOING);
  const [nodes, description] = [[] as number[], new Struct(200)];
  const written: number[][] = [];
  let executable: number;
  try {
    for (const [position, after] of directDependencies(tasks).entries()) {
      const { work } = tasks[position];
      const isEarly = after.length === 1 && "program" in tasks[after[0]].work && canStartEarly(work, written);
      written.push(...writtenBy(work).map(extent));
      const before = BigUint64Array.from(after, (earlier) => BigInt(nodes[earlier]));
      bytesOf(description).fill(0);
      const common = [out.address, graph, before, isEarly ? 0 : before.length, description.address];
      if ("program" in work) {
        const program = work.program as GpuProgram;
        describeLaunch(description, program, work.launch);
        const node = handle(cu.cuGraphAddKernelNode_v2(...common), DOING);
        if (program.cluster) check(cu.cuGraphKernelNodeSetAttribute(node, CLUSTER_DIMENSION, program.cluster), DOING);
        if (isEarly) check(cu.cuGraphAddDependencies_v2(graph, before, BigUint64Array.of(BigInt(node)), EARLY_EDGE, 1), DOING);
        nodes.push(node);
      } else {
        describeCopy(description, work.to.address, work.from.address, work.bytes);
        nodes.push(handle(cu.cuGraphAddMemcpyNode(...common, gpu.context), DOING));
      }
    }
    executable = handle(cu.cuGraphInstantiateWithFlags(out.address, graph, 0), DOING);
  } finally {
    bytesOf(description).fill(0);
    cu.cuGraphDestroy(graph);
  }
  return {
    launch(queue) {
      gpu.enter();
      check(cu.cuGraphLaunch(executable, queue.handle), DOING);
    },
    release() {
      if (executable) cu.cuGraphExecDestroy(executable);
      executable = 0;
    },
  };
}

function writtenBy(work: Work): Span[] {
  return "program" in work ? spansWrittenBy(work.launch) : [work.to];
}

/** All work before the graph has ended when it starts. So only its earlier tasks can change what a kernel reads early. */
function canStartEarly(work: Work, written: readonly number[][]): boolean {
  if (!("program" in work)) return false;
  const { early, early_reads: positions, arguments: all } = (work.program as GpuProgram).variant;
  if (!positions) return Boolean(early);
  const offsets = positions.map((position) => all[position].offset);
  const read = work.launch.pointers.flatMap(({ span, argument }) => (span && offsets.includes(argument.offset) ? span : []));
  return read.map(extent).every((range) => !written.some((other) => overlap(range, other)));
}

/** For each task, those that it waits for and that its others do not imply. */
function directDependencies(tasks: Tasks): number[][] {
  const ancestors: bigint[] = [];
  return tasks.map(({ after }) => {
    const implied = [...after].reduce((all, earlier) => all | ancestors[earlier], 0n);
    const direct = [...after].filter((earlier) => !((implied >> BigInt(earlier)) & 1n));
    ancestors.push(direct.reduce((all, earlier) => all | (1n << BigInt(earlier)), implied));
    return direct;
  });
}

/** As a CUDA_KERNEL_NODE_PARAMS. The driver copies the arguments when the node is added. */
function describeLaunch(to: Struct, program: GpuProgram, launch: Launch): void {
  const { grid, block, isGeneral } = launch;
  program.fill(launch);
  program.complete();
  to.setAddress(0, program.functionOf(isGeneral));
  [...grid, ...block, program.variant.dynamic_shared_bytes].forEach((word, at) => to.setUint32(8 + 4 * at, word, true));
  to.setAddress(48, program.extra);
}

/** As a CUDA_MEMCPY3D of one row. */
function describeCopy(to: Struct, target: number, source: number, bytes: number): void {
  for (const [side, address] of [
    [0, source],
    [88, target],
  ]) {
    to.setUint32(side + 32, UNIFIED_ADDRESS, true);
    to.setAddress(side + 48, address);
  }
  [bytes, 1, 1].forEach((size, axis) => to.setAddress(176 + 8 * axis, size));
}
