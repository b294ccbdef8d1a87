import { readFileSync } from "node:fs";
import { expectClose, test } from "@tsuba/test/index.js";
import { PNG } from "pngjs";
import { findEdges } from "./edges.js";

test("finds the edges that a plain loop finds", () => {
  const picture = PNG.sync.read(readFileSync(new URL("../spheres.png", import.meta.url)));
  const { data, width, height } = picture;
  function at(x: number, y: number): number {
    const start = 4 * (Math.min(Math.max(y, 0), height - 1) * width + Math.min(Math.max(x, 0), width - 1));
    return 0.299 * data[start] + 0.587 * data[start + 1] + 0.114 * data[start + 2];
  }
  const column = (x: number, y: number) => at(x, y - 1) + 2 * at(x, y) + at(x, y + 1);
  const row = (x: number, y: number) => at(x - 1, y) + 2 * at(x, y) + at(x + 1, y);

  const expected: number[] = [];
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const grey = Math.min(Math.hypot(column(x + 1, y) - column(x - 1, y), row(x, y + 1) - row(x, y - 1)), 255);
      expected.push(grey, grey, grey, 255);
    }
  }
  expectClose(findEdges(picture).data, expected, { atol: 0.501 });
});
