// Tiles of halves as the tensor cores take them, two to a register.

import { bitcast, staticAssert, unroll } from "@tsuba/gpu/lang.js";
import { intrinsic, unpack } from "@tsuba/gpu/tensorcore.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import { isHalf } from "./elements.js";
import { times } from "./layout.js";
import type { Tile } from "./tile.js";
import { kept } from "./tracing.js";

const checkHalves = ({ type }: Tile<any>): void => staticAssert(isHalf(type), `this takes f16 or bf16, not ${type}`);

/** `to<f32>()` from the packed registers, so that the numbers they were made from need not be kept. */
export function widened<Rows extends number, Columns extends number>(
  halves: Tile<any, Rows, Columns>,
): Tile<f32, Rows, Columns> {
  checkHalves(halves);
  const [wide, { packed }] = [halves.to<f32>(), halves];
  if (packed !== undefined) {
    times(packed.length, (pair) => ([wide.values[2 * pair], wide.values[2 * pair + 1]] = unpack(packed[pair])));
  }
  return wide;
}

/** A store that never happens. The assembler moves arithmetic past a barrier, and no store. */
const pretendToStore = intrinsic(
  {
    ptx:
      "{ .reg .pred never; .reg .b32 n; mov.u32 n, %%nctaid.x; setp.eq.u32 never, n, 0; " +
      "@never st.shared.v4.b32 [n], {%0, %1, %2, %3}; }",
  },
  (_a: u32, _b: u32, _c: u32, _d: u32): void => {},
);

/** Has the tile computed before the warpgroup waits for its turn, and not in its turn. It changes only the speed. */
export function computeNow(halves: Tile<any>): void {
  checkHalves(halves);
  if (halves.packed === undefined || kept("turns") === undefined) return;
  const words = unroll(halves.packed.length).map((i) => bitcast<u32>(halves.packed![i] as any));
  for (const i of unroll(0, words.length - 3, 4)) pretendToStore(words[i], words[i + 1], words[i + 2], words[i + 3]);
}
