// Uniform memory for launches' arguments. Each dispatch that has not been submitted needs a part of its own.

import { type NativeBuffer, type NativeDevice, USAGE } from "./native.js";

/** Holds the largest arguments. It is small, since each batch in a user's encoder takes a new one. */
const PAGE_BYTES = 2 ** 14;
/** Every adapter takes offsets that are multiples of this. */
const ALIGNMENT = 256;

export class Parameters {
  private readonly pages: NativeBuffer[] = [];
  private page = 0;
  private used = 0;

  constructor(private readonly device: NativeDevice) {}

  /** Gives the binding of a copy of the words. */
  write(words: Uint32Array): { buffer: NativeBuffer; offset: number; size: number } {
    const size = words.byteLength;
    if (this.used + size > PAGE_BYTES) [this.page, this.used] = [this.page + 1, 0];
    const usage = USAGE.uniform | USAGE.copyTo;
    const buffer = (this.pages[this.page] ??= this.device.createBuffer({ size: PAGE_BYTES, usage }));
    const offset = this.used;
    this.used += Math.ceil(size / ALIGNMENT) * ALIGNMENT;
    this.device.queue.writeBuffer(buffer, offset, words);
    return { buffer, offset, size };
  }

  /** After a submit. The queue makes later writes only when that work has read its own. */
  rewind(): void {
    this.page = this.used = 0;
  }
}
