// A model's variables, by name.

import { adopt, region, regionEnd, TsubaError } from "@tsuba/gpu/host.js";
import { checkOptions, shown, wrong } from "../tensor/checks.js";
import { checkDevice, Device } from "../tensor/device.js";
import { checkDType, type DType, isFloat } from "../tensor/dtypes.js";
import { handleOf, held, requireDevice } from "../tensor/handle.js";
import { noGrad } from "../tensor/recording.js";
import { loadSafetensors, saveSafetensors } from "../tensor/safetensors.js";
import type { Shape, Sizes } from "../tensor/shapes.js";
import { Tensor } from "../tensor/tensor.js";

const add = Symbol("add");

/** It owns its variables. A region in which it was made frees them, and one in which they were added does not. */
export class VarStore<P extends string = any> implements Disposable {
  readonly device: Device<P>;
  /** The type of the variables that layers make. */
  readonly dtype: DType;
  readonly #variables = new Map<string, Tensor<any, P>>();
  readonly #trainable: Tensor<any, P>[] = [];
  #frozen = false;
  #freedBy: "call" | "region" | undefined;

  constructor(device: Device<P>, options: { dtype?: DType } = {}) {
    checkOptions(options, "`VarStore.new`", ["dtype"]);
    this.device = checkDevice(device, "`VarStore.new`");
    this.dtype = checkDType(options.dtype ?? "f32", "`dtype`");
    adopt(this);
  }

  static new<P extends string>(device: Device<P>, options?: { dtype?: DType }): VarStore<P> {
    return new VarStore(device, options);
  }

  root(): Path<P> {
    return new Path(this, "");
  }

  /** By their dotted names, as in a PyTorch `state_dict`. They remain the store's. */
  variables(): Map<string, Tensor<any, P>> {
    this.#requireLive();
    return new Map(this.#variables);
  }

  trainableVariables(): Tensor<any, P>[] {
    this.#requireLive();
    return [...this.#trainable];
  }

  /** Its variables get no gradients until `unfreeze`. */
  freeze(): void {
    this.#setFrozen(true);
  }

  unfreeze(): void {
    this.#setFrozen(false);
  }

  #setFrozen(frozen: boolean): void {
    for (const variable of this.trainableVariables()) variable.setRequiresGrad(!frozen).zeroGrad();
    this.#frozen = frozen;
  }

  /** Writes a safetensors file. */
  save(path: string | URL): void {
    saveSafetensors(path, this.variables());
  }

  /** Copies in a safetensors file of the same names and shapes, or changes nothing. With `partial`, either may have more. */
  load(path: string | URL, options: { partial?: boolean } = {}): void {
    checkOptions(options, "`load`", ["partial"]);
    const variables = this.variables();
    region(() => {
      const stored = new Map(Object.entries(loadSafetensors(path, Device.cpu())));
      const missing = [...variables.keys()].filter((name) => !stored.has(name));
      const extra = [...stored.keys()].filter((name) => !variables.has(name));
      if (options.partial ? missing.length === variables.size : missing.length || extra.length) {
        const differences = [
          missing.length && `lacks ${shown(missing)}`,
          extra.length && `also has ${shown(extra)}`,
        ].filter(Boolean);
        const way = options.partial ? "No name is in both." : "`{ partial: true }` loads the names that are in both.";
        throw new TsubaError("safetensors", `${path} ${differences.join(", and ") || "is empty"}. ${way}`);
      }
      const pairs = [...variables].flatMap(([name, variable]) =>
        stored.has(name) ? { name, variable, value: stored.get(name) as Tensor } : [],
      );
      for (const { name, variable, value } of pairs) {
        const code =
          String(value.shape) !== String(variable.shape)
            ? "shape-mismatch"
            : isFloat(value.dtype) !== isFloat(variable.dtype) && "type-mismatch";
        if (code)
          throw new TsubaError(
            code,
            `${shown(name)} is ${value.dtype}[${value.shape.join(", ")}] in ${path}, and ${variable} in the store.`,
          );
      }
      noGrad(() => pairs.forEach(({ variable, value }) => variable.copy_(value)));
    });
  }

  [add](name: string, initial: Tensor, trainable: boolean): Tensor {
    this.#requireLive();
    if (this.#variables.has(name)) {
      throw new TsubaError(
        "duplicate-variable",
        `The store has a variable called ${shown(name)} already. Give each layer a path of its own.`,
      );
    }
    const label = `The variable ${shown(name)}`;
    requireDevice(handleOf(initial, label), this.device, label);
    using copy = Tensor.empty(initial.shape, this.device, { dtype: initial.dtype });
    noGrad(() => copy.copy_(initial));
    const variable = copy
      .setRequiresGrad(trainable)
      .setRequiresGrad(trainable && !this.#frozen)
      .keep();
    this.#variables.set(name, variable);
    if (trainable) this.#trainable.push(variable);
    return variable;
  }

  #requireLive(): void {
    if (this.#freedBy === "call")
      throw new TsubaError("use-after-free", "The store has been freed. Free it only after its last use.");
    if (this.#freedBy)
      throw new TsubaError("region-escape", "The store was made in a region that has ended. Make it outside.");
  }

  #free(by: "call" | "region"): void {
    this.#freedBy ??= by;
    for (const variable of this.#variables.values()) variable[held].free(by);
  }

  [Symbol.dispose](): void {
    this.#free("call");
  }

  [regionEnd](): void {
    this.#free("region");
  }
}

/** A place in a store's tree of names. */
export class Path<P extends string = any> {
  readonly store: VarStore<P>;
  readonly #prefix: string;

  constructor(store: VarStore<P>, prefix: string) {
    this.store = store;
    this.#prefix = prefix;
  }

  #named(name: string | number): string {
    if (Number.isInteger(name) || (typeof name === "string" && name)) return `${this.#prefix}${name}`;
    throw wrong("A name in a store", "a string that is not empty, or an integer", name);
  }

  child(name: string | number): Path<P> {
    return new Path(this.store, `${this.#named(name)}.`);
  }

  /** A variable that starts as a copy of `initial`. One that is not trainable is only saved and loaded. */
  variable<S extends Shape>(name: string, initial: Tensor<S, P>, options: { trainable?: boolean } = {}): Tensor<S, P> {
    checkOptions(options, "`variable`", ["trainable"]);
    return this.store[add](this.#named(name), initial, options.trainable ?? true);
  }

  zeros<const S extends Shape>(name: string, shape: S): Tensor<Sizes<S>, P> {
    return this.#filled(name, shape, (tensor) => tensor.zero_());
  }

  ones<const S extends Shape>(name: string, shape: S): Tensor<Sizes<S>, P> {
    return this.#filled(name, shape, (tensor) => tensor.fill_(1));
  }

  normal<const S extends Shape>(name: string, shape: S, mean = 0, deviation = 1): Tensor<Sizes<S>, P> {
    return this.#filled(name, shape, (tensor) => tensor.normal_(mean, deviation));
  }

  uniform<const S extends Shape>(name: string, shape: S, low: number, high: number): Tensor<Sizes<S>, P> {
    return this.#filled(name, shape, (tensor) => tensor.uniform_(low, high));
  }

  #filled(name: string, shape: Shape, fill: (tensor: Tensor) => Tensor): Tensor {
    using initial = Tensor.empty(shape, this.store.device, { dtype: this.store.dtype });
    return this.variable(name, fill(initial));
  }
}
