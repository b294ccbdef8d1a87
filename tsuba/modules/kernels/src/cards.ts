// What a factory may ask about the card. Hosts run factories too, and `targetSharedBytes` has no value there.

import { targetSm } from "@tsuba/gpu/lang.js";

/** What a block can have on the cards below. The others from sm_80 on have at least 163 KiB. */
export const LITTLE_SHARED_BYTES = 99 * 1024;

export const hasLittleSharedMemory = (): boolean => [86, 88, 89, 120, 121].includes(targetSm());
