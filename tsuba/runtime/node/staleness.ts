// Tells whether a generated folder that lies in its package is older than the package's sources.

import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";

/** As `tsuba/workspace/text.py` reads it: the encoding is told by a byte order mark, or by where the zeros are. */
function decode(bytes: Buffer): string {
  const start = bytes.toString("hex", 0, 4);
  const isLittle = /^fffe|^(?!00)..00/.test(start);
  if (/^(0000|fffe0000|..000000)/.test(start)) {
    const read = (index: number) => bytes[isLittle ? "readUInt32LE" : "readUInt32BE"](4 * index);
    return Array.from({ length: bytes.length >> 2 }, (_, index) => String.fromCodePoint(read(index) % 0x110000)).join("");
  }
  return new TextDecoder(isLittle ? "utf-16le" : /^(feff|00)/.test(start) ? "utf-16be" : "utf-8").decode(bytes);
}

function digestOf(path: string): string | undefined {
  try {
    const text = decode(readFileSync(path)).replace(/^\uFEFF+/, "").replace(/\r\n?/g, "\n");
    return createHash("sha256").update(text).digest("hex");
  } catch {
    return undefined;
  }
}

/** The first source that has changed. One that is not there does not count: a deployment may leave them out. */
export function staleSource(folder: string, sources: Record<string, string> = {}): string | undefined {
  if (!existsSync(resolve(folder, "../tsuba.json"))) return undefined;
  const paths = Object.entries(sources).map(([name, digest]) => [resolve(folder, "..", name), digest]);
  return paths.find(([path, digest]) => (digestOf(path) ?? digest) !== digest)?.[0];
}
