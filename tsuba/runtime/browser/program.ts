// One form of a kernel: a pipeline for each block size, and for each way that its arguments share buffers.

import type { Launch } from "../node/device.js";
import { grouped, TsubaError } from "../node/errors.js";
import { product } from "../node/hostdata.js";
import type { Argument, Checks, Triple, Variant } from "../node/manifest.js";
import { RECORD_BYTES, type Suspect } from "./faults.js";
import { withFeatures } from "./features.js";
import { COMPUTE_STAGE, type NativeBuffer, type NativeDevice } from "./native.js";
import { type Queue, type Resource, roundUp } from "./queue.js";
import { Surface } from "./texture.js";

interface Binding {
  readonly argument: number;
  readonly name: string;
  readonly cell: string;
  readonly writable: boolean;
  readonly texel_bytes?: number;
}

export interface ShaderVariant extends Variant {
  readonly shader: {
    readonly bindings: Binding[];
    readonly shared_bytes: number;
    readonly subgroup_bytes?: number;
    readonly fault_binding?: number;
  };
}

/** What a pipeline depends on. */
interface Arrangement {
  readonly block: Triple;
  readonly shares: number[];
  readonly lodger: number | undefined;
  readonly surfaces: (Surface | undefined)[];
  readonly hasOffsets: boolean;
}

interface Pipeline {
  readonly native: object;
  readonly layout: object;
}

/** What comes before the arguments: the grid, and the first block of this dispatch. */
const HEAD_WORDS = 4;
/** The end of a shader's `Faults`. */
const LODGING = "\n  // If the adapter has no binding to spare";

export class Program implements Suspect {
  private readonly bindings: Binding[];
  private readonly pipelines = new Map<string, Pipeline>();
  private readonly nulls: NativeBuffer[] = [];

  constructor(
    private readonly queue: Queue,
    readonly name: string,
    private readonly variant: ShaderVariant,
    private readonly source: string,
  ) {
    this.bindings = variant.shader.bindings;
  }

  /** The fast form, and then the general one if there is a second source. */
  static formsOf(queue: Queue, name: string, variant: ShaderVariant, sources: readonly string[]): Program[] {
    const forms = [variant, { ...variant, ...variant.general }];
    return sources.map((source, number) => new Program(queue, name, forms[number], source));
  }

  get checks(): Checks {
    return this.variant.checks as Checks;
  }

  /** Checks what WebGPU asks of a launch, and gives the function that queues it. */
  prepare(launch: Launch): () => void {
    const { queue } = this;
    const faultBinding = this.variant.shader.fault_binding;
    const buffers = this.bindings.map((_, number) => {
      const argument = this.argumentOf(number);
      const span = launch.pointers.find((pointer) => pointer.argument === argument)?.span;
      return span ? queue.bufferAt(span.address) : (this.nulls[number] ??= queue.allocate(0));
    });
    const surfaces = buffers.map((given, number) => this.surfaceFor(number, given));
    const shares = this.share(buffers);
    // With no binding to spare for the record of faults, the smallest buffer is copied in behind it.
    const stored = [...new Set(shares)].filter((number) => !surfaces[number]);
    const sizeOf = (number: number) => (buffers[number] as NativeBuffer).size;
    const isCrowded = faultBinding && stored.length === queue.device.limits.maxStorageBuffersPerShaderStage;
    const lodger = isCrowded ? stored.reduce((a, b) => (sizeOf(b) < sizeOf(a) ? b : a)) : undefined;
    for (const number of stored) {
      const needed = sizeOf(number) + (number === lodger ? RECORD_BYTES : 0);
      this.require("maxStorageBufferBindingSize", needed, `bytes in \`${pathOf(this.argumentOf(number))}\``);
    }
    const formats = surfaces.map((surface) => surface?.format);
    const { block, packed } = launch;
    const hasOffsets = launch.pointers.some(({ argument: { offset } }) => packed.subarray(offset, offset + 4).some(Boolean));
    const [task, key] = [`launch kernel \`${this.name}\``, `${block} ${shares} ${lodger} ${formats} ${hasOffsets}`];
    const compile = (device: NativeDevice) => this.compile(device, { block, shares, lodger, surfaces, hasOffsets });
    const pipeline = this.pipelines.get(key) ?? queue.attempt(task, compile);
    this.pipelines.set(key, pipeline);
    const start = () => {
      const bound = new Map(shares.map((number) => [number + 1, buffers[number]]));
      if (lodger !== undefined) bound.delete(lodger + 1);
      if (!faultBinding) return this.dispatch(task, pipeline, bound, launch, []);
      const { faults } = queue;
      queue.joined(faults.buffer, lodger === undefined ? undefined : (buffers[lodger] as NativeBuffer), (record) =>
        this.dispatch(task, pipeline, bound.set(faultBinding, record), launch, faults.number(this)),
      );
    };
    return () => queue.together(task, start);
  }

  /** The words of `tail` follow the arguments, at a multiple of 8 bytes. */
  private dispatch(
    task: string,
    pipeline: Pipeline,
    bound: Map<number, Resource>,
    { grid, packed }: Launch,
    tail: number[],
  ): void {
    const end = HEAD_WORDS + roundUp(packed.length, 8) / 4;
    const words = new Uint32Array(roundUp(end + tail.length, 4));
    new Uint8Array(words.buffer).set(packed, 4 * HEAD_WORDS);
    words.set(tail, end);
    const { device } = this.queue;
    const buffers = [...bound].map(([binding, buffer]) => ({
      binding,
      resource: buffer instanceof Surface ? buffer.view : { buffer },
    }));
    const most = device.limits.maxComputeWorkgroupsPerDimension;
    for (let first = 0; first < grid[0]; first += most) {
      words.set([...grid, first]);
      this.queue.submit(task, bound.values(), (encoder, parameters) => {
        const entries = [{ binding: 0, resource: parameters.write(words) }, ...buffers];
        const group = device.createBindGroup({ layout: pipeline.layout, entries });
        const pass = encoder.beginComputePass();
        pass.setPipeline(pipeline.native);
        pass.setBindGroup(0, group);
        pass.dispatchWorkgroups(Math.min(grid[0] - first, most), grid[1], grid[2]);
        pass.end();
      });
    }
  }

  private argumentOf(binding: number): Argument {
    return this.variant.arguments[this.bindings[binding].argument];
  }

  private require(limit: string, needed: number, what: string): void {
    const has = this.queue.device.limits[limit];
    if (needed <= has) return;
    const message = `Kernel \`${this.name}\` needs ${grouped(needed)} ${what}, and this device has ${grouped(has)}`;
    throw new TsubaError("capability", `${message} (\`${limit}\`). Use less, or another adapter.`);
  }

  private surfaceFor(number: number, given: Resource): Surface | undefined {
    if (!(given instanceof Surface)) return undefined;
    const { texel_bytes: stored = 0 } = this.bindings[number];
    if (stored >= given.texelBytes) return given;
    const whose = `Parameter \`${pathOf(this.argumentOf(number))}\` of kernel \`${this.name}\``;
    const breach = stored ? `stores only ${stored} bytes at once` : "reads it, or stores single 8- or 16-bit elements";
    const rule = `${stored ? "" : "never read it, and "}store ${given.texelBytes} bytes or more at once, as \`storeVec\` does`;
    throw new TsubaError("capability", `${whose} is a texture of ${given.format}, and the kernel ${breach}. It must ${rule}.`);
  }

  /** For each buffer, the binding that reaches it. WebGPU allows only one binding for a buffer that is written. */
  private share(buffers: Resource[]): number[] {
    const { bindings } = this;
    return buffers.map((buffer, number) => {
      const through = buffers.findIndex((other, at) => other === buffer && bindings[at].writable);
      if (through < 0) return number;
      if (bindings[through].cell === bindings[number].cell) return through;
      const [one, other] = [number, through].map((binding) => pathOf(this.argumentOf(binding)));
      const message = `Parameters \`${one}\` and \`${other}\` of kernel \`${this.name}\` are one buffer, which on WebGPU`;
      throw new TsubaError("aliasing", `${message} needs the same kind of access through both. Pass separate buffers.`);
    });
  }

  private compile(device: NativeDevice, { block, shares, lodger, surfaces, hasOffsets }: Arrangement): Pipeline {
    const { variant } = this;
    const textures = [...new Set(shares)].filter((number) => surfaces[number]);
    this.require("maxStorageTexturesPerShaderStage", textures.length, "textures");
    this.require("maxComputeWorkgroupStorageSize", variant.shader.shared_bytes, "bytes of shared memory");
    this.require("maxStorageBuffersPerShaderStage", new Set(shares).size - textures.length, "buffers");
    this.require("maxComputeInvocationsPerWorkgroup", product(block), "threads in a block");
    block.forEach((size, at) =>
      this.require(`maxComputeWorkgroupSize${"XYZ"[at]}`, size, `threads along ${"xyz"[at]}`),
    );
    const { shared_bytes, subgroup_bytes = 0 } = variant.shader;
    const hasRoom = shared_bytes + subgroup_bytes <= device.limits.maxComputeWorkgroupStorageSize;
    // Buffers that share a binding need the cells that the manifest names.
    const areApart = lodger === undefined && new Set(shares).size === shares.length;
    const features = this.queue.features.filter((name) => (name === "subgroups" ? hasRoom : areApart));
    if (!hasOffsets) features.push("no-offsets");
    let code = withFeatures(this.source, features).replace(/^(const block_size = vec3u).*/m, `$1(${block});`);
    const types = new Map([[0, "uniform"]]);
    if (variant.shader.fault_binding) types.set(variant.shader.fault_binding, "storage");
    for (const [number, { name, cell, writable }] of this.bindings.entries()) {
      const through = shares[number];
      if (number === lodger) code = code.replace(LODGING, `\n  lodger: array<${cell}>,${LODGING}`);
      else if (number === through) {
        if (!surfaces[number]) types.set(number + 1, writable ? "storage" : "read-only-storage");
        continue;
      }
      const reached = through === lodger ? "faults.lodger" : this.bindings[through].name;
      code = code.replace(new RegExp(`(?<![\\w.])${name}\\[`, "g"), `${reached}[`);
    }
    const visibility = COMPUTE_STAGE;
    const entries: object[] = [...types].map(([binding, type]) => ({ binding, visibility, buffer: { type } }));
    for (const number of textures) {
      const [surface, { name, cell }] = [surfaces[number] as Surface, this.bindings[number]];
      code = surface.replace(name, cell, code);
      entries.push(surface.layoutAt(number + 1));
    }
    const layout = device.createBindGroupLayout({ entries });
    const compute = { module: device.createShaderModule({ code }), entryPoint: variant.symbol };
    const whole = device.createPipelineLayout({ bindGroupLayouts: [layout] });
    return { layout, native: device.createComputePipeline({ layout: whole, compute }) };
  }
}

function pathOf(argument: Argument): string {
  return argument.path.join(".");
}
