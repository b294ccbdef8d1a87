// A storage texture in the place of a buffer. A kernel stores words as ever, and its shader turns them into texels.

import type { Device } from "../node/device.js";
import { type Element, elementOf } from "../node/elements.js";
import { shown, TsubaError } from "../node/errors.js";
import { product } from "../node/hostdata.js";
import { denseStrides, ownSpan, type Span } from "../node/span.js";
import { requireLaunchOn } from "./buffer.js";
import { COMPUTE_STAGE, type NativeTexture } from "./native.js";
import type { Queue } from "./queue.js";

const STORAGE_BINDING = 8;
const UNORM = "unpack4x8unorm(ts_words.x)";
const [FLOATS, UNSIGNED, SIGNED] = ["bitcast<vec4f>(ts_words)", "ts_words", "bitcast<vec4i>(ts_words)"];

/** The bytes of a texel, the value that its words stand for, and the types of element that fit it. */
type Format = [bytes: number, value: string, types: string[]];

const FORMATS = new Map<string, Format>([
  ["rgba8unorm", [4, UNORM, ["u8", "u32"]]],
  ["bgra8unorm", [4, UNORM, ["u8", "u32"]]],
  ["rgba16float", [8, "vec4f(unpack2x16float(ts_words.x), unpack2x16float(ts_words.y))", ["f16"]]],
  ...Object.entries({ r32: 4, rg32: 8, rgba32: 16 }).flatMap(([channels, bytes]): [string, Format][] => [
    [`${channels}float`, [bytes, FLOATS, ["f32"]]],
    [`${channels}uint`, [bytes, UNSIGNED, ["u32"]]],
    [`${channels}sint`, [bytes, SIGNED, ["i32"]]],
  ]),
]);

/** What a launch binds: the first layer of a texture, at its largest size. */
export class Surface {
  readonly format: string;
  readonly texelBytes: number;
  readonly types: readonly string[];
  readonly view: object;

  constructor(
    queue: Queue,
    readonly texture: NativeTexture,
  ) {
    const { format, dimension, usage } = texture;
    const [known, formats] = [FORMATS.get(format), [...FORMATS.keys()].join(", ")];
    if (!known) throw new TsubaError("type-mismatch", `Kernels cannot write the format ${format}. They can ${formats}.`);
    if (dimension !== "2d" || !(usage & STORAGE_BINDING))
      throw new TsubaError("type-mismatch", "A GPUTexture for kernels needs 2 dimensions, and the usage STORAGE_BINDING.");
    [this.format, [this.texelBytes, , this.types]] = [format, known];
    const first = { dimension, mipLevelCount: 1, arrayLayerCount: 1 };
    this.view = queue.attempt("view a texture", () => texture.createView(first));
  }

  layoutAt(binding: number): object {
    return { binding, visibility: COMPUTE_STAGE, storageTexture: { access: "write-only", format: this.format } };
  }

  /** The words of a texel are stored by one thread, in their order, so its last word completes it. */
  replace(name: string, cell: string, code: string): string {
    const [words, type] = [this.texelBytes / 4, `texture_storage_2d<${this.format}, write>`];
    const store = `
var<private> ts_texel_${name}: vec4u;

fn ts_paint_${name}(ts_at: u32, ts_word: ${cell}) {
  ts_texel_${name}[ts_at % ${words}u] = bitcast<u32>(ts_word);
  if ts_at % ${words}u != ${words - 1}u { return; }
  let ts_words = ts_texel_${name};
  let ts_width = textureDimensions(${name}).x;
  let ts_place = vec2u(ts_at / ${words}u % ts_width, ts_at / ${words}u / ts_width);
  textureStore(${name}, ts_place, ${FORMATS.get(this.format)?.[1]});
}
`;
    const declared = code.replace(`var<storage, read_write> ${name}: array<${cell}>;`, `var ${name}: ${type};`);
    return declared.replace(new RegExp(`^( *)${name}\\[(.*?)\\] = (.*?);`, "gm"), `$1ts_paint_${name}(($2), $3);`) + store;
  }
}

const surfaces = new WeakMap<NativeTexture, Surface>();

/** A texture as a kernel's array, with a row for each of its rows. */
export class Pixels {
  readonly shape: readonly number[];
  readonly length: number;
  readonly element: Element;
  private readonly surface: Surface;

  constructor(
    private readonly queue: Queue,
    readonly native: NativeTexture,
    type: unknown,
  ) {
    this.surface = surfaces.get(native) ?? new Surface(queue, native);
    surfaces.set(native, this.surface);
    const { texelBytes, format, types } = this.surface;
    if (!types.includes(type as string)) {
      const message = `A texture of ${format} takes the type "${types.join('" or "')}", and got ${shown(type)}.`;
      throw new TsubaError("type-mismatch", `${message} Nothing is converted: a kernel stores the texels' own bits.`);
    }
    const element = (this.element = elementOf(type));
    this.shape = Object.freeze([native.height, (native.width * texelBytes) / element.size]);
    this.length = product(this.shape);
    if (this.length * element.size > queue.largest)
      throw new TsubaError("out-of-bounds", "The texture has more bytes than a buffer may have (`maxBufferSize`).");
  }

  toHost(): never {
    throw new TsubaError("host-access", "Tsuba cannot read a texture. Copy it with WebGPU's `copyTextureToBuffer`.");
  }

  toHostAsync(): never {
    return this.toHost();
  }

  [ownSpan](label: string): Span {
    const { queue, element, shape } = this;
    requireLaunchOn(queue, label);
    const [device, address] = [queue as unknown as Device, queue.addressOf(this.surface)];
    return { device, memory: "device", address, element, shape, strides: denseStrides(shape) };
  }
}
