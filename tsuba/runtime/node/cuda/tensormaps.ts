// Has the driver encode a kernel's tensor maps, once for each tensor.

import { elementOf } from "../elements.js";
import type { Argument, TensorMap, Variant } from "../manifest.js";
import { bytesOf } from "../hostdata.js";
import { Struct } from "../native.js";
import { check, cu, integer, out } from "./driver.js";

export const MAP_BYTES = 128;
/** What every stride must be a multiple of, in bytes. */
const UNIT = 16;
const [ALIGN, MOST_KEPT, PROMOTE_TO_128_BYTES] = [64, 1024, 2];
/** A copy moves the bits of any type. The type of 4 bytes is f32, since that is what a store may add. */
const TYPES_BY_SIZE: Record<number, number> = { 1: 0, 2: 1, 4: 7, 8: 4 };
const SWIZZLES = [0, 32, 64, 128];
/** Drivers up to CUDA 13.1 may set this bit for a small tensor too, and a Blackwell card then reads outside it. */
const [LARGE_TENSOR_BIT, LARGE_TENSOR_BYTES, LAST_DRIVER_TO_MARK_ALL_LARGE] = [85, 128 * 1024, 13010];

const driverVersion = () => integer(cu.cuDriverGetVersion(out.address), "its version");

export class Encodings {
  private readonly known = new Map<string, Uint8Array>();
  private readonly memory = new Struct(MAP_BYTES + ALIGN);
  private readonly view: Argument[];
  private readonly label: string;

  constructor(
    kernel: string,
    variant: Variant,
    private readonly wanted: TensorMap,
    readonly offset: number,
  ) {
    this.view = variant.arguments.slice(wanted.argument, wanted.argument + 1 + 2 * wanted.box.length);
    this.label = `Parameter \`${this.view[0].path.slice(0, -1).join(".")}\` of kernel \`${kernel}\``;
  }

  /** Writes the map of the view that the parameters hold. */
  complete(parameters: DataView): void {
    const values = this.view.map(({ offset, type, kind }) => {
      const low = parameters.getUint32(offset, true);
      return kind === "scalar" && type === "u32" ? low : low + 2 ** 32 * parameters.getInt32(offset + 4, true);
    });
    const key = values.join();
    let encoded = this.known.get(key);
    if (!encoded) {
      if (this.known.size >= MOST_KEPT) this.known.clear();
      this.known.set(key, (encoded = this.encode(values)));
    }
    bytesOf(parameters).set(encoded, this.offset);
  }

  private encode([address, ...sizes]: number[]): Uint8Array {
    const [{ box, swizzle }, { size }] = [this.wanted, elementOf(this.view[0].type)];
    const [shape, strides] = [sizes.slice(0, box.length), sizes.slice(box.length)];
    // The driver has no map for an empty tensor. A kernel does not use this one.
    if (shape.includes(0)) return new Uint8Array(MAP_BYTES);
    const steps = [0, ...strides.slice(0, -1).map((stride, axis) => (shape[axis] > 1 ? stride * size : UNIT))];
    const start = (ALIGN - (this.memory.address % ALIGN)) % ALIGN;
    const status = cu.cuTensorMapEncodeTiled(
      this.memory.address + start,
      TYPES_BY_SIZE[size],
      box.length,
      address,
      BigUint64Array.from(shape, BigInt).reverse(),
      BigUint64Array.from(steps, BigInt).reverse(),
      Uint32Array.from(box).reverse(),
      new Uint32Array(box.length).fill(1),
      0,
      SWIZZLES.indexOf(swizzle),
      PROMOTE_TO_128_BYTES,
      0,
    );
    check(status, `the tensor map of p${this.label.slice(1)}`);
    const encoded = bytesOf(this.memory).slice(start, start + MAP_BYTES);
    const span = shape.reduce((bytes, length, axis) => bytes + (length - 1) * (steps[axis + 1] ?? size), size);
    if (span < LARGE_TENSOR_BYTES && driverVersion() <= LAST_DRIVER_TO_MARK_ALL_LARGE) {
      encoded[LARGE_TENSOR_BIT >> 3] &= ~(1 << LARGE_TENSOR_BIT % 8);
    }
    return encoded;
  }
}
