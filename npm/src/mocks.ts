// vitest replaces a module only as tests run, when the kernels that use it have been compiled with the real one.

import { relative } from "node:path";
import type { Resolve } from "./resolutions.js";

const MOCK = /^(?![ \t]*(?:\/\/|\*)).*?\b(?:vi|vitest)\s*\.\s*(?:mock|doMock)\s*\(\s*(?:import\s*\(\s*)?(["'`])(.+?)\1/gm;

export class Mocks {
  /** The file that mocks it, for each file that is mocked. */
  private readonly mockers = new Map<string, string>();
  private readonly sources = new Map<string, string[]>();
  private readonly told = new Set<string>();

  noteKernels(module: string, sources: string[]): void {
    this.sources.set(module, sources);
  }

  async noteMocks(file: string, text: string, resolve: Resolve): Promise<void> {
    for (const [mocked, mocker] of this.mockers) if (mocker === file) this.mockers.delete(mocked);
    for (const [, , specifier] of text.matchAll(MOCK)) {
      const mocked = await Promise.resolve(resolve(specifier, file)).catch(() => null);
      if (mocked) this.mockers.set(mocked, file);
    }
  }

  /** Each is given once. */
  *warnings(): Generator<string> {
    for (const [mocked, mocker] of this.mockers) {
      for (const [module, sources] of this.sources) {
        if (module === mocked || !sources.includes(mocked)) continue;
        const [test, helper, kernels] = [mocker, mocked, module].map((path) => relative("", path));
        const warning = `${test} mocks ${helper} for host code alone. The kernels of ${kernels} are compiled with the real file.`;
        if (!this.told.has(warning)) yield warning;
        this.told.add(warning);
      }
    }
  }
}
