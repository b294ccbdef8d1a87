// Layers. Their variables have the names, the shapes and the first values that PyTorch's have.

import { checkOptions, natural, product, wrong } from "../tensor/checks.js";
import type { Fits, Product, Shape } from "../tensor/shapes.js";
import { Tensor } from "../tensor/tensor.js";
import { Path } from "./store.js";

export interface Module<P extends string = any> {
  forward(input: Tensor<any, P>): Tensor<any, P>;
}

export interface Linear<Inputs extends number = any, Outputs extends number = any, P extends string = any> {
  readonly weight: Tensor<[Outputs, Inputs], P>;
  readonly bias: Tensor<[Outputs], P> | undefined;
  forward<S extends Shape>(
    input: Tensor<S, P> & Fits<Product<S, [Inputs, Outputs]>, S, [Inputs, Outputs]>,
  ): Tensor<Product<S, [Inputs, Outputs]>, P>;
  forward<Rows extends number>(input: Tensor<[Rows, Inputs], P>): Tensor<[Rows, Outputs], P>;
}

export interface Weighted<P extends string = any> extends Module<P> {
  readonly weight: Tensor<any, P>;
  readonly bias?: Tensor<any, P> | undefined;
}

/** A layer that keeps its input's shape. */
export interface Norm<P extends string = any> extends Weighted<P> {
  forward<S extends Shape>(input: Tensor<S, P>): Tensor<S, P>;
}

export interface ConvolutionOptions {
  readonly stride?: number | readonly number[];
  readonly padding?: number | readonly number[];
  readonly dilation?: number | readonly number[];
  readonly groups?: number;
  readonly bias?: boolean;
}

function check(layer: string, path: unknown, sizes: readonly number[], options: object, known: string[]): void {
  if (!(path instanceof Path)) throw wrong(`\`${layer}\``, 'a path, such as `store.root().child("name")`', path);
  for (const size of sizes) natural(size, `A size of \`${layer}\``);
  checkOptions(options, `\`${layer}\``, known);
}

function weightAndBias(path: Path, shape: number[], hasBias = true): { weight: Tensor; bias: Tensor | undefined } {
  const inputs = product(shape.slice(1));
  const bound = inputs ? 1 / Math.sqrt(inputs) : 0;
  return {
    weight: path.uniform("weight", shape, -bound, bound),
    bias: hasBias ? path.uniform("bias", [shape[0]], -bound, bound) : undefined,
  };
}

export function linear<const Inputs extends number, const Outputs extends number, P extends string>(
  path: Path<P>,
  inputs: Inputs,
  outputs: Outputs,
  options: { bias?: boolean } = {},
): Linear<Inputs, Outputs, P> {
  check("linear", path, [inputs, outputs], options, ["bias"]);
  const { weight, bias } = weightAndBias(path, [outputs, inputs], options.bias);
  return { weight, bias, forward: (input: Tensor): Tensor => input.linear(weight, bias) };
}

function convolution(
  rank: 1 | 2,
  path: Path,
  inputs: number,
  outputs: number,
  kernel: number | readonly number[],
  options: ConvolutionOptions,
): Weighted {
  const [name, window] = [`conv${rank}d` as const, Array.isArray(kernel) ? kernel : Array(rank).fill(kernel)];
  check(name, path, [inputs, outputs, ...window], options, ["stride", "padding", "dilation", "groups", "bias"]);
  if (window.length !== rank) throw wrong(`\`kernel\` of \`${name}\``, `one size or ${rank}`, kernel);
  const { bias: hasBias, ...settings } = options;
  const { groups = 1 } = settings;
  if (!(groups > 0) || inputs % groups || outputs % groups)
    throw wrong(`\`groups\` of \`${name}\``, `a divisor of ${inputs} and ${outputs}`, groups);
  const { weight, bias } = weightAndBias(path, [outputs, inputs / groups, ...window], hasBias);
  return { weight, bias, forward: (input) => input[name](weight, bias, settings) };
}

export function conv1d<P extends string>(
  path: Path<P>,
  inputs: number,
  outputs: number,
  kernel: number,
  options: ConvolutionOptions = {},
): Weighted<P> {
  return convolution(1, path, inputs, outputs, kernel, options);
}

export function conv2d<P extends string>(
  path: Path<P>,
  inputs: number,
  outputs: number,
  kernel: number | readonly [number, number],
  options: ConvolutionOptions = {},
): Weighted<P> {
  return convolution(2, path, inputs, outputs, kernel, options);
}

/** A table of `count` vectors, which takes a tensor of indices. */
export function embedding<P extends string>(path: Path<P>, count: number, width: number): Weighted<P> {
  check("embedding", path, [count, width], {}, []);
  const weight = path.normal("weight", [count, width]);
  return { weight, forward: (indices) => Tensor.embedding(weight, indices) };
}

/** `shape` is that of the last dimensions, over which it normalises. */
export function layerNorm<P extends string>(
  path: Path<P>,
  shape: number | Shape,
  options: { eps?: number; bias?: boolean } = {},
): Norm<P> {
  const sizes = [shape].flat();
  check("layerNorm", path, sizes, options, ["eps", "bias"]);
  const [weight, bias] = [path.ones("weight", sizes), (options.bias ?? true) ? path.zeros("bias", sizes) : undefined];
  return { weight, bias, forward: (input) => input.layerNorm(sizes, weight, bias, options.eps) };
}

export function rmsNorm<P extends string>(
  path: Path<P>,
  shape: number | Shape,
  options: { eps?: number } = {},
): Norm<P> {
  const sizes = [shape].flat();
  check("rmsNorm", path, sizes, options, ["eps"]);
  const weight = path.ones("weight", sizes);
  return { weight, forward: (input) => input.rmsNorm(sizes, weight, options.eps) };
}

export function groupNorm<P extends string>(
  path: Path<P>,
  groups: number,
  channels: number,
  options: { eps?: number } = {},
): Norm<P> {
  check("groupNorm", path, [groups, channels], options, ["eps"]);
  const [weight, bias] = [path.ones("weight", [channels]), path.zeros("bias", [channels])];
  return { weight, bias, forward: (input) => input.groupNorm(groups, weight, bias, options.eps) };
}

/** Layers and functions, one after another. */
export function sequential(...steps: readonly (Module | ((input: Tensor) => Tensor))[]): Module {
  const functions = steps.map((step) => {
    if (typeof step === "function") return step;
    if (typeof step?.forward !== "function") throw wrong("`sequential`", "layers and functions", step);
    return (input: Tensor) => step.forward(input);
  });
  return { forward: (input) => functions.reduce((value, step) => step(value), input) };
}
