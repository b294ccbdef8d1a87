// Routines and overloads as functions, on Node and in a browser.

import type { Device } from "./device.js";
import { shown, TsubaError } from "./errors.js";
import { arrayIn, layoutIn, type Node } from "./signature.js";
import { ownSpan } from "./span.js";
import type { RoutinePlan, Wanted } from "./steps.js";

/** What each runtime gives for a routine. */
export interface Runner {
  readonly name: string;
  /** The device that such a call runs on, and the plan for it. */
  planFor(args: readonly unknown[], stream?: unknown): { readonly device: Device; readonly plan: RoutinePlan };
  /** What a call must allocate. `resultsOf` works that out. */
  resultsFor(inputs: readonly unknown[], stream: unknown): Results;
  allocate(wanted: Wanted, device: Device): { free(): void };
  launch(config: unknown, args: readonly unknown[]): void;
}

export interface Results {
  readonly device: Device;
  readonly plan: RoutinePlan;
  readonly wanted: readonly Wanted[];
}

interface Config {
  readonly stream?: unknown;
}

type Given = "parameters" | "inputs";

/** The routines behind each function. */
const runnersOf = new WeakMap<object, readonly Runner[]>();

export function callable(runner: Runner): object {
  const typeOf = (parameter: unknown) => {
    const { variant, whose } = runner.planFor([]).plan;
    return layoutIn(variant, parameter, whose);
  };
  return functionOf(runner.name, [runner], { typeOf });
}

export function overloads(routines: unknown, members: unknown = {}): object {
  const runners = Array.isArray(routines) ? routines.map((routine) => runnersOf.get(routine)) : [];
  if (!runners.length || runners.includes(undefined)) {
    const message = `\`overloads\` takes an array of one or more routines, and got ${shown(routines)}.`;
    throw new TsubaError("type-mismatch", message);
  }
  const all = runners.flat() as Runner[];
  return functionOf(all.map(({ name }) => name).join(" | "), all, members as object);
}

/** The routine that a launch of `value` goes to. Undefined if that is neither a routine nor overloads. */
export function routineFor(value: unknown, args: readonly unknown[]): Runner | undefined {
  const runners = runnersOf.get(value as object);
  return runners && pick(runners, args, undefined, "parameters");
}

function functionOf(name: string, runners: readonly Runner[], members: object): object {
  const [forCall, forLaunch] = [pickerOf(runners, "inputs"), pickerOf(runners, "parameters")];
  const made = (...inputs: unknown[]) => {
    const config = isConfig(inputs.at(-1)) ? (inputs.pop() as Config) : {};
    return call(forCall(inputs, config.stream), inputs, config);
  };
  const launch = (config: Config | undefined, ...args: unknown[]) =>
    forLaunch(args, config?.stream).launch(config, args);
  runnersOf.set(made, runners);
  Object.defineProperties(made, { name: { value: name }, launch: { value: launch } });
  // An assignment could not make a member that is called `name` or `length`.
  return Object.defineProperties(made, Object.getOwnPropertyDescriptors(members));
}

/** No parameter takes a stream or `undefined`, so this is never a routine's own argument. */
function isConfig(value: unknown): boolean {
  if (typeof value !== "object" || value === null || !Object.hasOwn(value, "stream")) return false;
  const { stream } = value as { stream?: { synchronize?: unknown } };
  return stream === undefined || typeof stream?.synchronize === "function";
}

export function resultsOf(runner: Runner, inputs: readonly unknown[], stream: unknown): Results {
  const { device, plan } = runner.planFor(inputs, stream);
  if (!plan.variant.results.length) {
    const message = `Routine \`${runner.name}\` has no \`results\` in its spec. Pass every array to its \`launch\`.`;
    throw new TsubaError("launch-config", message);
  }
  return { device, plan, wanted: plan.results(plan.read(inputs, device, plan.inputs)) };
}

function call(runner: Runner, inputs: unknown[], config: Config): unknown {
  const { device, plan, wanted } = runner.resultsFor(inputs, config.stream);
  const results: { free(): void }[] = [];
  try {
    for (const result of wanted) results.push(runner.allocate(result, device));
    let [input, result] = [0, 0];
    const args = plan.parameters.map((node) => (node === plan.inputs[input] ? inputs[input++] : results[result++]));
    runner.launch(config, args);
  } catch (error) {
    for (const result of results) result.free();
    throw error;
  }
  return results.length === 1 ? results[0] : results;
}

/** `pick`, which remembers its answers for calls on scalars and buffers. */
function pickerOf(runners: readonly Runner[], which: Given): (args: readonly unknown[], stream: unknown) => Runner {
  if (runners.length === 1) return () => runners[0];
  const picked: { kinds: unknown[]; device: unknown; runner: Runner }[] = [];
  return (args, stream) => {
    const kinds = args.map(kindOf);
    const device = (args.find(isBuffer) as { device?: unknown } | undefined)?.device;
    const isSame = (known: unknown[]) => known.length === kinds.length && known.every((kind, at) => kind === kinds[at]);
    const known = picked.find((earlier) => earlier.device === device && isSame(earlier.kinds));
    const runner = known?.runner ?? pick(runners, args, stream, which);
    if (!known && !kinds.includes(undefined)) picked.push({ kinds, device, runner });
    return runner;
  };
}

const isBuffer = (value: unknown) => typeof value === "object" && value !== null && ownSpan in value;

function kindOf(value: unknown): unknown {
  if (isBuffer(value)) return (value as { element?: unknown }).element;
  return value === null ? null : typeof value === "object" ? undefined : "scalar";
}

/** The first routine that takes as many arguments, and their arrays' types of element. */
function pick(runners: readonly Runner[], args: readonly unknown[], stream: unknown, which: Given) {
  if (runners.length === 1) return runners[0];
  const planOf = (runner: Runner) => runner.planFor(args, stream).plan;
  const first = planOf(runners[0]); // In a browser, buffers describe themselves only after this.
  const elements = args.map((value) => arrayIn(value, "An argument", true)?.element.base);
  const takes = (node: Node, at: number) => {
    if (node.kind !== "pointer") return args[at] !== null && !elements[at];
    return args[at] === null ? node.argument.nullable : elements[at] === node.element.base;
  };
  const suits = (nodes: Node[]) => nodes.length === args.length && nodes.every(takes);
  const found = runners.find((runner, at) => suits((at ? planOf(runner) : first)[which]));
  if (found) return found;
  const forms = runners.map(planOf).map((plan) => {
    const spelt = (node: Node) => plan.nameOf(node) + (node.kind === "pointer" ? `: ${node.element.base.name}[]` : "");
    return `\n  (${plan[which].map(spelt).join(", ")})`;
  });
  const got = args.map((value, at) => elements[at]?.name ?? shown(value)).join(", ");
  throw new TsubaError("type-mismatch", `The call got (${got}), and takes one of these:${forms.join("")}`);
}
