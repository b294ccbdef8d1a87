// Finds the npm packages that use Tsuba. Vite must neither bundle those ahead nor leave them to Node.

import { readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";

type Manifest = Partial<Record<"dependencies" | "devDependencies" | "peerDependencies", object>>;

function* upward(folder: string): Generator<string> {
  yield folder;
  if (dirname(folder) !== folder) yield* upward(dirname(folder));
}

/** The first package that is at this path from the folder, or from one above it. */
function nearest(start: string, path: string): { folder: string; manifest: Manifest } | undefined {
  for (const parent of upward(start)) {
    try {
      const folder = realpathSync(join(parent, path));
      return { folder, manifest: JSON.parse(readFileSync(join(folder, "package.json"), "utf8").replace(/^\uFEFF/, "")) };
    } catch {
      continue;
    }
  }
  return undefined;
}

/** Those that the project depends on, directly or through one another, and that themselves depend on `tsuba`. */
export function librariesOf(root: string): string[] {
  const [project, names] = [nearest(root, "."), new Set<string>()];
  const pending = project ? [project] : [];
  for (const { folder, manifest } of pending) {
    for (const name of Object.keys({ ...manifest.dependencies, ...manifest.devDependencies })) {
      const found = names.has(name) ? undefined : nearest(folder, join("node_modules", name));
      if (!found || !("tsuba" in { ...found.manifest.dependencies, ...found.manifest.peerDependencies })) continue;
      names.add(name);
      pending.push(found);
    }
  }
  return [...names];
}
