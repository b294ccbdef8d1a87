export interface Options {
  /**
   * The device for code that runs on Node. TSUBA_DEVICE overrides it. By default, `cpu` in tests, and otherwise the
   * workspace's backend. Code for a browser always uses `webgpu`.
   */
  device?: "cuda" | `cuda:${number}` | "cpu" | `cpu:${number}` | "webgpu" | undefined;
  /** Whether to look for races and unwritten memory as kernels run. By default, only in tests. */
  checked?: boolean | undefined;
  /** A folder of the workspace. By default, the tool's own root, or the current folder. */
  root?: string | undefined;
}
