export * from "./activations.js";
export * from "./dropout.js";
export * from "./embedding.js";
export * from "./entropy.js";
export * from "./residual.js";
export * from "./rotary.js";
