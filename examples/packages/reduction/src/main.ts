import { summarize } from "./summary.js";

// The sum of 1 / n² approaches π² / 6.
const { sum, least, most } = summarize(Float32Array.from({ length: 100_000 }, (_, i) => 1 / (i + 1) ** 2));
console.log(`terms from ${most} down to ${least.toPrecision(1)} give π ≈ ${Math.sqrt(6 * sum).toFixed(4)}`);
