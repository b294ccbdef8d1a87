export { type Filter, makeFilter } from "./filter.js";
export { sharpen, sharpened } from "./sharpen.js";
export { BINOMIAL, luminance, type Rgb } from "./weights.js";
