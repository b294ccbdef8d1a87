// Plain WebGPU. Each star adds its light to one pixel of a sharp picture, and to one of a coarse picture for the glow.

import code from "./draw.wgsl?raw";

const LIGHT = "rgba16float";
const COARSENESS = [1, 6];
/** The layout of a `Star`. */
const STARS: GPUVertexBufferLayout = {
  arrayStride: 36,
  attributes: [0, 1].map((at) => ({ shaderLocation: at, offset: 12 * at, format: "float32x3" })),
};

export interface Camera { yaw: number; pitch: number; distance: number }

export class Renderer {
  private readonly context: GPUCanvasContext;
  private readonly view: GPUBuffer;
  private readonly shining: GPURenderPipeline;
  private readonly developing: GPURenderPipeline;
  private pictures: GPUTexture[] = [];

  constructor(private readonly device: GPUDevice, private readonly canvas: HTMLCanvasElement) {
    const [format, module] = [navigator.gpu.getPreferredCanvasFormat(), device.createShaderModule({ code })];
    const adding: GPUBlendComponent = { srcFactor: "one", dstFactor: "one" };
    this.context = canvas.getContext("webgpu")!;
    this.context.configure({ device, format });
    this.view = device.createBuffer({ size: 32, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
    this.shining = device.createRenderPipeline({
      layout: "auto",
      primitive: { topology: "point-list" },
      vertex: { module, entryPoint: "star", buffers: [STARS] },
      fragment: { module, entryPoint: "shine", targets: [{ format: LIGHT, blend: { color: adding, alpha: adding } }] },
    });
    this.developing = device.createRenderPipeline({
      layout: "auto",
      vertex: { module, entryPoint: "screen" },
      fragment: { module, entryPoint: "develop", targets: [{ format }] },
    });
  }

  draw(encoder: GPUCommandEncoder, stars: GPUBuffer, count: number, camera: Camera, brightness: number): void {
    const { device, view } = this;
    const [width, height] = this.fit();
    const side = Math.min(width, height);
    // The galaxies keep their brightness whatever the number of stars, the size of the screen and the zoom.
    const exposure = (220 * brightness * (side / camera.distance) ** 2) / count;
    const lens = [(2.4 * side) / width, (2.4 * side) / height];
    device.queue.writeBuffer(view, 0, Float32Array.of(camera.yaw, camera.pitch, camera.distance, exposure, ...lens));

    const pictures = this.pictures.map((picture) => picture.createView());
    for (const picture of pictures) {
      const pass = this.begin(encoder, picture, this.shining, [{ buffer: view }]);
      pass.setVertexBuffer(0, stars);
      pass.draw(count);
      pass.end();
    }
    const resources = [{ buffer: view }, ...pictures, device.createSampler({ magFilter: "linear", minFilter: "linear" })];
    const pass = this.begin(encoder, this.context.getCurrentTexture().createView(), this.developing, resources);
    pass.draw(3);
    pass.end();
  }

  private begin(encoder: GPUCommandEncoder, view: GPUTextureView, pipeline: GPURenderPipeline, resources: GPUBindingResource[]) {
    const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, this.device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    return pass;
  }

  /** Gives the canvas and the pictures the size that the page has now. */
  private fit(): number[] {
    const { canvas, device } = this;
    const size = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.max(side, 1));
    if (this.pictures[0]?.width === size[0] && this.pictures[0].height === size[1]) return size;
    [canvas.width, canvas.height] = size;
    for (const picture of this.pictures) picture.destroy();
    const usage = GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.TEXTURE_BINDING;
    this.pictures = COARSENESS.map((factor) =>
      device.createTexture({ format: LIGHT, usage, size: size.map((side) => Math.ceil(side / factor)) }),
    );
    return size;
  }
}
