// What the plugin needs in Vite and vitest alone: settings, and word of each change to a file.

import { resolve } from "node:path";
import type { Environment, Plugin, PluginOption, UserConfig, ViteDevServer } from "vite";
import { noteChange, warm } from "./bundling.js";
import { librariesOf } from "./libraries.js";
import { Mocks } from "./mocks.js";
import { type Place, targetFor } from "./modules.js";
import type { Options } from "./options.js";
import { rollupTool, withoutQuery } from "./tools.js";

type CacheKeys = (generator: (module: { id: string }) => false | undefined) => void;

/** Vite 6's default target lacks top-level await, which every browser with WebGPU has. A target that is given stands. */
function allowingAwait({ build, esbuild }: UserConfig): UserConfig {
  return build?.target === undefined && esbuild !== false ? { esbuild: { supported: { "top-level-await": true } } } : {};
}

export class ViteHooks {
  readonly mocks = new Mocks();
  private server: ViteDevServer | undefined;
  private testsInBrowser = false;
  /** The files that each module was last compiled from. */
  private readonly sources = new Map<string, string[]>();
  private readonly failed = new Set<string>();

  /** `place` is filled in once Vite's settings are known. */
  constructor(
    private readonly options: Options,
    private readonly place: Place,
    private readonly anotherInstance: () => PluginOption[],
  ) {}

  /** vitest imitates a browser on Node with the environment of a real one. */
  placeOf(context: { environment?: Environment } | undefined): Place {
    const isClient = context?.environment?.config.consumer === "client";
    return { ...this.place, isBrowser: isClient && (!this.place.isTest || this.testsInBrowser) };
  }

  note(id: string, watched: string[], hasSucceeded: boolean): void {
    if (hasSucceeded) this.sources.set(id, watched);
    this.failed[hasSucceeded ? "delete" : "add"](id);
  }

  hooks(): Partial<Plugin> & { configureVitest(context: Record<string, CacheKeys | undefined>): void } {
    const { anotherInstance, mocks, place } = this;
    return {
      config(given) {
        const libraries = librariesOf(resolve(given.root ?? ""));
        const isVite6 = !this?.meta?.viteVersion;
        return {
          ...(isVite6 && allowingAwait(given)),
          optimizeDeps: { exclude: ["@tsuba", "tsuba/webgpu", ...libraries] },
          ssr: { noExternal: [/^@tsuba\//, "tsuba", ...libraries] },
          worker: { plugins: anotherInstance },
        };
      },
      configResolved: (config) => {
        this.testsInBrowser = Boolean((config as { test?: { browser?: { enabled?: boolean } } }).test?.browser?.enabled);
        this.place.folders = [resolve(config.root, this.options.root ?? "")];
        this.place.isTest = Boolean(process.env.VITEST) && config.command === "serve";
        this.place.staysHere = config.command === "serve";
      },
      configureServer: (server) => {
        this.server = server;
        if (!this.place.isTest) void warm(targetFor(this.options, { ...this.place, isBrowser: true }));
      },
      ...(process.env.VITEST && {
        async transform(text: string, id: string) {
          if (!place.isTest) return;
          await mocks.noteMocks(withoutQuery(id), text, rollupTool(this, mocks).resolve);
          for (const warning of mocks.warnings()) this.warn(warning);
        },
      }),
      watchChange: (file, { event }) => this.changed(file, event === "update" && !file.endsWith(".json")),
      configureVitest: ({ defineCacheKeyGenerator, experimental_defineCacheKeyGenerator }) => {
        // vitest's cache knows a module by its own text, and would miss an edit to a kernel's helper.
        const define = defineCacheKeyGenerator ?? experimental_defineCacheKeyGenerator;
        define?.(({ id }) => (/^\0tsuba:|\.m?ts$/.test(withoutQuery(id)) ? false : undefined));
      },
    };
  }

  /** Vite would keep the code of a module whose import has changed, but a kernel holds its helpers' code. */
  private changed(file: string, isEdit: boolean): void {
    noteChange(isEdit ? file : undefined);
    // Imports may now lead elsewhere, and host code must follow them as the next kernel will.
    const resolved = isEdit ? [] : [...this.sources].flatMap(([id, sources]) => (sources.length ? [id, ...sources] : []));
    const dependents = [...this.sources].filter(([, sources]) => sources.includes(file)).map(([id]) => id);
    for (const { moduleGraph, hot, config } of Object.values(this.server?.environments ?? {})) {
      const modules = [...new Set([...dependents, ...resolved, ...this.failed])].flatMap((id) => moduleGraph.getModuleById(id) ?? []);
      for (const module of modules) moduleGraph.invalidateModule(module);
      // Vite knows nothing of the files of a module that has never loaded, so it would not try again.
      const isStuck = modules.some(({ id }) => id && this.failed.has(id) && !dependents.includes(id));
      if (isStuck && config.consumer === "client" && /\.(m?ts|json)$/.test(file)) hot.send({ type: "full-reload" });
    }
  }
}
