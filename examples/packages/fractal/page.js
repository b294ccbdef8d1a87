const canvas = document.querySelector("canvas");
const status = document.querySelector("[role=status]");
const { width, height } = canvas;
const HOME = { x: -0.7, y: 0, step: 2.4 / height };
/** Below this, an f32 cannot tell neighbouring pixels apart. */
const FINEST = 1e-7;

const show = (error) => (status.textContent = error.message);

async function main() {
  const { load, requestGpu } = await import("./generated/fractal.webgpu.js").catch(() => {
    throw new Error("Build the kernel first: tsuba build examples/packages/fractal --device webgpu");
  });
  const gpu = await requestGpu();
  const { render } = load(gpu);
  const pixels = gpu.alloc(4 * width * height, "u8");
  let camera;

  async function draw(next) {
    camera = next;
    const [start, zoom] = [performance.now(), HOME.step / camera.step];
    render.launch({}, pixels, width, height, camera, Math.round(200 + 60 * Math.log2(zoom)));
    const { buffer } = await pixels.toHost();
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(buffer), width), 0, 0);
    status.textContent = `Zoom ${Math.round(zoom)}×, drawn in ${Math.round(performance.now() - start)} ms on ${gpu.name}`;
  }

  canvas.onclick = ({ offsetX, offsetY, shiftKey }) => {
    const scale = (camera.step * width) / canvas.clientWidth;
    draw({
      x: camera.x + (offsetX - canvas.clientWidth / 2) * scale,
      y: camera.y - (offsetY - canvas.clientHeight / 2) * scale,
      step: Math.min(Math.max(camera.step * (shiftKey ? 3 : 1 / 3), FINEST), HOME.step),
    }).catch(show);
  };
  document.querySelector("button").onclick = () => draw(HOME).catch(show);
  await draw(HOME);
}

main().catch(show);
