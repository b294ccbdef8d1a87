/** Up to three sizes: x, y and z. */
export type Dimensions = number | readonly number[];

/** What is fixed when a kernel is compiled. Every field is evaluated at compile time. */
export interface KernelSpec {
  /** Unique in its package. */
  readonly name: string;
  /** The threads of a block. Without it, each launch gives them. */
  readonly block?: Dimensions;
  /** Named constants, which the manifest records. */
  readonly specialize?: { readonly [name: string]: unknown };
  /** The least GPU generation that the kernel may be built for, such as 90 or "90a". */
  readonly requires?: { readonly sm: number | string };
  /** How many blocks should fit on a multiprocessor at once, which limits registers. It needs `block`. */
  readonly minBlocks?: number;
  /** The blocks of a cluster, from sm_90. */
  readonly cluster?: Dimensions;
}

export interface Kernel<S extends KernelSpec = KernelSpec, A extends unknown[] = unknown[]> {
  readonly spec: S;
  launch(config: { readonly grid: Dimensions; readonly block?: Dimensions }, ...args: A): void;
}
