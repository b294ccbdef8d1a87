// Arguments: the picture to write, its width and its height.

import { writeFileSync } from "node:fs";
import { PNG } from "pngjs";
import { render } from "./render.js";

const [output = "spheres.png", width = 960, height = 540] = process.argv.slice(2);
const picture = new PNG({ width: Number(width), height: Number(height) });
picture.data.set(render(picture.width, picture.height));
writeFileSync(output, PNG.sync.write(picture));
console.log(`wrote ${output}`);
