// Calls the driver, and turns its failures into Tsuba's errors.

import type { LibraryHandle } from "koffi";
import { TsubaError } from "../errors.js";
import { bind, koffi, Struct } from "../native.js";

export const OUT_OF_MEMORY = 2;
export const NOT_READY = 600;
const NO_DEVICE = 100;
const CRASHES = [700, 702, 710, 714, 715, 716, 717, 718, 719];
const [REQUIRED_VERSION, CUDA_13] = [12080, 13000];

let library: LibraryHandle;
let version = 0;

export const cu = bind(() => library, {
  cuInit: "i:u",
  cuDriverGetVersion: "i:p",
  cuGetErrorName: "i:ip",
  cuDeviceGetCount: "i:p",
  cuDeviceGet: "i:pi",
  cuDeviceGetName: "i:bii",
  cuDeviceGetPCIBusId: "i:bii",
  cuDeviceTotalMem_v2: "i:pi",
  cuDeviceGetAttribute: "i:pii",
  cuDevicePrimaryCtxRetain: "i:pi",
  cuCtxGetCurrent: "i:p",
  cuCtxSetCurrent: "i:p",
  cuCtxSynchronize: "i:",
  cuMemGetInfo_v2: "i:pp",
  cuMemAlloc_v2: "i:pp",
  cuMemAllocManaged: "i:ppu",
  cuMemHostAlloc: "i:ppu",
  cuMemFree_v2: "i:p",
  cuMemFreeHost: "i:p",
  cuMemcpyAsync: "i:pppp",
  cuMemsetD8Async: "i:pupp",
  cuMemsetD16Async: "i:pupp",
  cuMemsetD32Async: "i:pupp",
  cuStreamCreate: "i:pu",
  cuStreamDestroy_v2: "i:p",
  cuStreamSynchronize: "i:p",
  cuStreamWaitEvent: "i:ppu",
  cuEventCreate: "i:pu",
  cuEventDestroy_v2: "i:p",
  cuEventRecord: "i:pp",
  cuEventQuery: "i:p",
  cuEventSynchronize: "i:p",
  cuEventElapsedTime_v2: "i:ppp",
  cuModuleLoadData: "i:pb",
  cuModuleGetFunction: "i:pps",
  cuModuleGetGlobal_v2: "i:ppps",
  cuFuncGetAttribute: "i:pip",
  cuFuncSetAttribute: "i:pii",
  cuFuncGetParamInfo: "i:pppp",
  cuTensorMapEncodeTiled: "i:piupbbbbiiii",
  cuLaunchKernelEx: "i:pppp",
  cuGraphCreate: "i:pu",
  cuGraphDestroy: "i:p",
  cuGraphAddKernelNode_v2: "i:ppbpp",
  cuGraphAddMemcpyNode: "i:ppbppp",
  cuGraphAddDependencies_v2: "i:pbbbp",
  cuGraphKernelNodeSetAttribute: "i:pip",
  cuGraphInstantiateWithFlags: "i:ppp",
  cuGraphLaunch: "i:pp",
  cuGraphExecDestroy: "i:p",
});

/** Where the driver writes its results. */
export let out: Struct;

/** Gives the reason, if there is no usable driver. */
export function start(): string | undefined {
  const { load } = koffi();
  try {
    library = load("libcuda.so.1");
  } catch {
    return "no NVIDIA driver is installed.";
  }
  out = new Struct(16);
  const status = cu.cuInit(0);
  if (status === NO_DEVICE) return "the NVIDIA driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.";
  if (status) return `the NVIDIA driver does not start (${nameOf(status)}). Check \`nvidia-smi\`.`;
  version = integer(cu.cuDriverGetVersion(out.address), "its version");
  if (version >= REQUIRED_VERSION) return undefined;
  return `the NVIDIA driver is for CUDA ${Math.floor(version / 1000)}.${(version % 1000) / 10}. Install driver 570 or later.`;
}

/** A driver runs only the code of its own major release, and of earlier ones. */
export function requireLoadable(cubin: Uint8Array, doing: string): void {
  if (version >= CUDA_13 || !Buffer.from(cubin).includes("release 13.")) return;
  const way = 'Set "nvrtc" to "12.9" in tsuba.workspace.json and build again, or install driver 580 or later.';
  throw new TsubaError("capability", `The NVIDIA driver is for CUDA 12, and NVRTC 13 compiled ${doing}. ${way}`);
}

function nameOf(status: number): string {
  return cu.cuGetErrorName(status, out.address) ? `error ${status}` : koffi().decode.string(BigInt(out.getAddress(0)));
}

/** Whether the status says that a kernel has ended its context. */
export const isCrash = (status: number) => CRASHES.includes(status);

let explanation: () => TsubaError | undefined = () => undefined;

/** Takes a function that may know why a kernel crashed. */
export function explainCrashes(given: typeof explanation): void {
  explanation = given;
}

export function check(status: number, doing: string): void {
  if (!status) return;
  if (status === OUT_OF_MEMORY)
    throw new TsubaError("out-of-memory", `There is not enough memory for ${doing}. Free some buffers.`);
  if (!isCrash(status)) throw new TsubaError("driver", `The NVIDIA driver refused ${doing}: ${nameOf(status)}.`);
  const message = `A kernel crashed on the GPU (${nameOf(status)}), and CUDA stays unusable until this process ends.`;
  throw explanation() ?? new TsubaError("device-fault", `${message} Run it with \`--checked\` to find the line.`);
}

/** The `int` that a call left in `out`. */
export function integer(status: number, doing: string): number {
  check(status, doing);
  return out.getInt32(0, true);
}

/** The handle, address or size that a call left in `out`. */
export function handle(status: number, doing: string): number {
  check(status, doing);
  return out.getAddress(0);
}

export function text(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
}
