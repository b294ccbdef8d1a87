// Calls into C. Addresses and handles are plain numbers: they fit in 53 bits, and cost the least to pass.

import { createRequire } from "node:module";
import { join } from "node:path";
import type * as Koffi from "koffi";
import { TsubaError } from "./errors.js";
import { setInteger } from "./hostdata.js";

export type Native = (...values: (number | string | ArrayBufferView)[]) => number;

const TYPES: Record<string, string> = {
  p: "uintptr_t",
  i: "int",
  u: "uint",
  l: "long",
  s: "const char *",
  b: "void *",
  v: "void",
};

let loaded: typeof Koffi | undefined;
let path: string | undefined;

/** Says which koffi to load, where it is not beside the runtime. */
export function useKoffi(file: string): void {
  path = file;
}

/** The entry of an npm package that is beside the runtime, the program or the current folder. */
export function findPackage(name: string): string | undefined {
  for (const from of [import.meta.url, process.argv[1], join(process.cwd(), "_")]) {
    try {
      return createRequire(from ?? "").resolve(name);
    } catch {
      continue;
    }
  }
  return undefined;
}

function koffiPath(): string {
  path ||= findPackage("koffi");
  if (!path) throw new TsubaError("toolchain", "Launching kernels from Node needs koffi. Run `npm install koffi`.");
  return path;
}

export function koffi(): typeof Koffi {
  if (loaded) return loaded;
  const file = koffiPath();
  try {
    return (loaded = createRequire(file)(file) as typeof Koffi);
  } catch (error) {
    const reason = String((error as Error).message).split("\n")[0];
    throw new TsubaError("toolchain", `koffi does not load (${reason}). Remove node_modules, and run \`npm install\`.`);
  }
}

/**
 * A library's functions, each bound when it is first called. A signature is the result's letter, a colon and the
 * parameters' letters: `p` an address or size, `i` int, `u` unsigned, `l` long, `s` a string, `b` a typed array.
 */
export function bind<Name extends string>(
  library: () => Koffi.LibraryHandle,
  signatures: Record<Name, string>,
): Record<Name, Native> {
  const functions = { ...signatures } as unknown as Record<Name, Native>;
  for (const name of Object.keys(signatures) as Name[]) {
    functions[name] = (...values) => (functions[name] = library().func(name, ...typesOf(signatures[name])))(...values);
  }
  return functions;
}

function typesOf(signature: string): [result: string, parameters: string[]] {
  return [TYPES[signature[0]], [...signature.slice(2)].map((letter) => TYPES[letter])];
}

let self: Koffi.LibraryHandle | undefined;
const ownProcess = () => (self ??= koffi().load(null));

export const libc = bind(ownProcess, {
  memmove: "p:ppp",
  memset: "p:pip",
  aligned_alloc: "p:pp",
  free: "v:p",
  dlopen: "p:si",
  memfd_create: "i:su",
  fflush: "i:p",
  syscall: "l:llbl",
  sched_getaffinity: "i:ipb",
});

/** It stays valid for as long as the array is alive. */
export function addressOf(view: ArrayBufferView): number {
  return Number(koffi().address(view));
}

/** Memory that C reads and writes, and that never moves. */
export class Struct extends DataView<ArrayBuffer> {
  readonly address: number;

  constructor(bytes: number) {
    super(new ArrayBuffer(Math.max(bytes, 8)));
    this.address = addressOf(this);
  }

  getAddress(offset: number): number {
    return this.getUint32(offset, true) + this.getUint32(offset + 4, true) * 2 ** 32;
  }

  setAddress(offset: number, value: number): void {
    setInteger(this, offset, value);
  }
}

export function memoryAt(address: number, bytes: number): ArrayBuffer {
  return bytes ? koffi().view(BigInt(address), bytes) : new ArrayBuffer(0);
}

/** Empties every array over the memory. Node refuses to transfer external memory by any means but a byte stream. */
export function detach(memory: ArrayBuffer): void {
  if (!memory.byteLength) return;
  try {
    new ReadableStream({ type: "bytes", start: (stream) => stream.enqueue(new Uint8Array(memory)) });
  } catch {
    // If this fails, the caller notices that the array still has a length.
  }
}
