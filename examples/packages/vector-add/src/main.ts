import { addArrays } from "./add.js";

console.log(addArrays(Float32Array.of(1, 2, 3), Float32Array.of(10, 20, 30)).join(" "));
