import { deviceMalloc } from "@tsuba/gpu/host.js";
import { batch, gpuBuffer, gpuDevice } from "tsuba/webgpu";
import { type Camera, Renderer } from "./renderer.ts";
import { advanceCores, galaxiesOf, type Scene, SCENES } from "./scenes.ts";
import { advance, type Core, scatter, type Star } from "./stars.ts";

const LONGEST_STEP = 0.025;

const canvas = document.querySelector("canvas")!;
const status = document.querySelector("[role=status]")!;
const form = document.querySelector("form")!;
const controls = form.elements as unknown as Record<string, HTMLInputElement>;
const address = new URLSearchParams(location.search);
const show = (error: Error) => (status.textContent = error.message);
const clamped = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

class Simulation {
  readonly stars;
  time = 0;
  private cores: [Core, Core];

  constructor(private readonly scene: Scene, count: number) {
    const [first, second] = galaxiesOf(scene);
    const split = Math.round(count / (1 + scene.mass));
    this.stars = deviceMalloc<Star>(count);
    this.cores = [first.core, second.core];
    scatter.launch({}, this.stars.subarray(0, split), first, 1);
    scatter.launch({}, this.stars.subarray(split), second, 2);
  }

  run(duration: number): void {
    const steps = Math.ceil(duration / LONGEST_STEP);
    for (let done = 0; done < steps; done++) {
      advance.launch({}, this.stars, this.cores, duration / steps);
      this.cores = advanceCores(this.cores, this.scene.friction, duration / steps);
    }
    this.time += duration;
  }
}

async function main(): Promise<void> {
  for (const name of ["scene", "stars", "speed", "light"]) {
    const { value } = controls[name];
    controls[name].value = address.get(name) ?? value;
    controls[name].value ||= value;
  }
  controls.paused.checked = address.has("paused");

  const device = gpuDevice();
  const renderer = new Renderer(device, canvas);
  const camera: Camera = { yaw: 0, pitch: 0.6, distance: 7.5 };
  const start = () => new Simulation(SCENES[controls.scene.value], Number(controls.stars.value));
  let simulation = start();
  let isStale = true;
  batch(() => simulation.run(clamped(Number(address.get("time")) || 0, 0, 100)));

  controls.scene.onchange = controls.stars.onchange = controls.restart.onclick = () => {
    simulation.stars.free();
    simulation = start();
  };
  canvas.onpointerdown = ({ pointerId }) => canvas.setPointerCapture(pointerId);
  canvas.onpointermove = ({ buttons, movementX, movementY }) => {
    if (!buttons) return;
    camera.yaw += movementX / 200;
    camera.pitch = clamped(camera.pitch - movementY / 200, 0, Math.PI);
  };
  canvas.onwheel = ({ deltaY }) => void (camera.distance = clamped(camera.distance * 1.001 ** deltaY, 2, 30));
  for (const type of ["change", "click", "input", "pointermove", "resize", "wheel"]) addEventListener(type, () => (isStale = true));

  let drawn = Promise.resolve();
  for (let before = performance.now(), average = 1 / 60; ; ) {
    await new Promise(requestAnimationFrame);
    const seconds = (performance.now() - before) / 1000;
    before += 1000 * seconds;
    const isPaused = controls.paused.checked;
    if (isPaused && !isStale) continue;
    isStale = false;

    // The launches and the passes that draw their result go into one submit.
    const { stars } = simulation, encoder = device.createCommandEncoder();
    if (!isPaused) batch(() => simulation.run(Math.min(seconds, 0.05) * Number(controls.speed.value)), { encoder });
    renderer.draw(encoder, gpuBuffer(stars).buffer, stars.length, camera, 2 ** Number(controls.light.value));
    device.queue.submit([encoder.finish()]);

    average += 0.1 * (seconds - average);
    const rate = isPaused ? "paused" : `${Math.round(1 / average)} frames a second`;
    const report = `${stars.length.toLocaleString("en")} stars · time ${simulation.time.toFixed(1)} · ${rate} · ${stars.device.name}`;
    // A wait throws a kernel's fault. Waiting for the frame before keeps a slow GPU from falling behind.
    const previous = drawn;
    drawn = stars.device.synchronize().then(() => void (status.textContent = report));
    drawn.catch(show);
    await previous;
  }
}

main().catch(show);
