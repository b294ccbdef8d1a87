import { forward } from "./layer.js";

const [tokens, width, experts, k] = [512, 64, 8, 2];
const noise = (length: number) => Float32Array.from({ length }, () => Math.random() - 0.5);

const layer = { width, experts, k, router: noise(width * experts), matrices: noise(experts * width * width) };
const { loads } = forward(layer, noise(tokens * width));
console.log(`${tokens} tokens made ${loads.reduce((a, b) => a + b)} choices, by expert: ${loads.join(" ")}`);
