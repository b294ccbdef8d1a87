// Arguments: the picture to write, and the one to read. spheres.png comes from the ray tracer.

import { readFileSync, writeFileSync } from "node:fs";
import { PNG } from "pngjs";
import { findEdges } from "./edges.js";

const [output = "edges.png", input = new URL("../spheres.png", import.meta.url)] = process.argv.slice(2);
writeFileSync(output, PNG.sync.write(findEdges(PNG.sync.read(readFileSync(input)))));
console.log(`wrote ${output}`);
