// Before sm_89 the tensor cores take no 8-bit floats. Each of those is an f16 too, so two products of f16 do the work.

import { bitcast } from "@tsuba/gpu/lang.js";
import { pack, type Packed, packedMul } from "@tsuba/gpu/tensorcore.js";
import type { f16, u32 } from "@tsuba/gpu/types.js";

/** The even or the odd elements of each register, as f16. A sum may take its terms in any order. */
export function widened(registers: readonly Packed<any>[], type: string, half: number): Packed<f16>[] {
  return registers.map((register) => {
    const word = bitcast<u32>(register as any) << (half === 0 ? 8 : 0);
    if (type === "f8e5m2") return bitcast<Packed<f16>>(word & 0xff00ff00);
    const magnitudes = (word >> 1) & 0x3f803f80;
    // Only NaN carries into the exponent's top bit. The others are 256 times too small, subnormals included.
    const bits = (word & 0x80008000) | magnitudes | ((magnitudes + 0x00800080) & 0x40004000);
    return packedMul(bitcast<Packed<f16>>(bits), pack<f16>(256, 256));
  });
}
