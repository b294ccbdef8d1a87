// Writes a fast launcher for one kernel on one device, which checks a call in a straight line and allocates nothing.
//
// It only ever accepts. It hands any call that it is not sure of to `miss`, the general path, and only that reports
// errors. Users' names enter its source only as JSON strings.

import { DeviceBuffer } from "./buffer.js";
import type { Device, Program } from "./device.js";
import { type Facts, sourceOf, STEPS } from "./formulas.js";
import { setInteger } from "./hostdata.js";
import { decidingFacts } from "./launch-checks.js";
import type { Condition, GeneralForm } from "./manifest.js";
import type { Plan } from "./plan.js";
import type { GroupNode, Node, PointerNode, ScalarNode } from "./signature.js";
import { Stream } from "./streams.js";

export type Launcher = (config: unknown, ...args: unknown[]) => void;

/** A kernel on one device. */
export interface Loaded {
  readonly device: Device;
  readonly plan: Plan;
  readonly program: Program;
}

const [FAST, GENERAL, REFUSED] = [0, 1, 2];

class Source {
  /** What stands before the launcher, and lasts from call to call. */
  readonly declarations: string[] = [];
  /** All the caller's values are read before any is stored, as a getter may launch this kernel too. */
  readonly reads: string[] = [];
  readonly stores: string[] = [];
  /** The variable that holds each pointer's buffer. */
  readonly buffers: string[] = [];
  readonly written = new Set<string>();
  /** An expression for each argument's value and each array's length, by position. */
  readonly argument: string[] = [];
  readonly length: string[] = [];
  readonly constants: Record<string, unknown> = {};
  private count = 0;

  require(condition: string): void {
    this.reads.push(`if (!(${condition})) return miss.apply(undefined, arguments);`);
  }

  local(value: string): string {
    this.reads.push(`const v${this.count} = ${value};`);
    return `v${this.count++}`;
  }

  constant(value: unknown): string {
    this.constants[`c${this.count}`] = value;
    return `c${this.count++}`;
  }

  take(node: Node, name: string): void {
    if (node.kind === "scalar") this.scalar(node, name);
    else if (node.kind === "group") this.group(node, name);
    else this.pointer(node, name);
  }

  private scalar({ type, offset, position }: ScalarNode, name: string): void {
    let stored = name;
    this.argument[position] = `(+${name})`;
    if (type.kind === "bool") {
      this.require(`typeof ${name} === "boolean"`);
      stored = `${name} ? 1 : 0`;
    } else if (type.kind === "integer") {
      const limit = BigInt(Number.MAX_SAFE_INTEGER);
      const [low, high] = [type.low < -limit ? -limit : type.low, type.high > limit ? limit : type.high];
      this.require(`Number.isInteger(${name}) && ${name} >= ${low} && ${name} <= ${high}`);
      if (type.size === 8) return void this.stores.push(`setInteger(parameters, ${offset}, ${name});`);
    } else if (type.narrow) {
      this.require(`typeof ${name} === "number" && Math.abs(${name}) <= ${type.narrow.decode(type.narrow.largest)}`);
      stored = `${this.constant(type.narrow)}.encode(${name})`;
    } else {
      this.require(`typeof ${name} === "number"`);
      if (type.size === 4) this.require(`Number.isFinite(Math.fround(${name})) || !Number.isFinite(${name})`);
    }
    this.stores.push(`parameters.set${type.access}(${offset}, ${stored}, true);`);
  }

  private group({ names, parts }: GroupNode, name: string): void {
    if (!names) this.require(`Array.isArray(${name}) && ${name}.length === ${parts.length}`);
    else this.object(name, names);
    parts.forEach((part, at) => this.take(part, this.local(`${name}[${JSON.stringify(names?.[at] ?? at)}]`)));
  }

  /** An object with no key but these. */
  object(name: string, keys: readonly string[]): void {
    this.require(`typeof ${name} === "object" && ${name} !== null && !Array.isArray(${name})`);
    this.reads.push(`for (const key in ${name})`);
    this.require(keys.map((key) => `key === ${JSON.stringify(key)}`).join(" || ") || "false");
  }

  private pointer(node: PointerNode, name: string): void {
    const { argument, element, position, view } = node;
    const tests = [
      `${name} instanceof DeviceBuffer`,
      `${name}.element === ${this.constant(element)}`,
      `${name}.device === device`,
      `${name}.memory === "device"`,
      ...(view ? [`${name}.shape.length === ${view.shape.length}`] : []),
    ].join(" && ");
    this.require(argument.nullable ? `${name} === null || ${tests}` : tests);
    const read = (key: string) => `(${argument.nullable ? `${name} === null ? 0 : ` : ""}${name}.${key})`;
    [this.argument[position], this.length[position]] = [this.local(read("address")), read("length")];
    this.stores.push(`setInteger(parameters, ${argument.offset}, ${this.argument[position]});`);
    if (argument.length_offset)
      this.stores.push(`setInteger(parameters, ${argument.length_offset}, ${this.length[position]});`);
    view?.shape.forEach((size, axis) => this.scalar(size, this.local(read(`shape[${axis}]`))));
    view?.strides.forEach((stride, axis) => this.scalar(stride, this.local(read(`strides[${axis}]`))));
    this.buffers.push(name);
    if (argument.written) this.written.add(name);
  }

  /** Declares `NAME0` to `NAME2`, the three sizes of a number or an array. `unless` leaves them to be set later. */
  sizes(name: string, value: string, unless = "false"): string[] {
    const given = this.local(value);
    const isList = this.local(`Array.isArray(${given})`);
    const sizes = [0, 1, 2].map((axis) => `${name}${axis}`);
    const values = sizes.map((_, axis) =>
      axis ? `${isList} && ${given}.length > ${axis} ? ${given}[${axis}] : 1` : `${isList} ? ${given}[0] : ${given}`,
    );
    this.reads.push(`let ${sizes.map((size, axis) => `${size} = ${values[axis]}`)};`);
    const areWhole = sizes.map((size) => `Number.isInteger(${size})`).join(" && ");
    this.require(`${unless} || ((!${isList} || ${given}.length <= 3) && ${areWhole})`);
    return sizes;
  }

  /** Adds the launch's checks. `usesSpec` is the condition under which the grid is the spec's. */
  check({ variant }: Plan, facts: Facts<string>, usesSpec: string): void {
    this.reads.push("let passes = false;", "checks: try {");
    for (const { takes_grid, terms = [], holds } of variant.launch_checks) {
      const sizes = takes_grid && variant.grid?.map((size, axis) => `${facts.grid[axis]} = ${sourceOf(size, facts)}`);
      if (sizes) this.reads.push(`if (${usesSpec}) ${sizes};`);
      for (const term of terms) facts.term.push(this.local(sourceOf(term, facts)));
      this.reads.push(`if (!${sourceOf(holds, facts)}) break checks;`);
    }
    this.reads.push("passes = true;", "} catch {}");
    this.require(["passes", ...facts.grid].join(" && "));
  }

  /** Gives the condition under which the general form runs. It is worked out again only if a fact changes. */
  chooseForm(general: GeneralForm, facts: Facts<string>): string {
    const deciding = decidingFacts(general) as [string, number][];
    const values = deciding.map((fact) => this.local(sourceOf(fact, facts)));
    const known: Facts<string> = { ...facts, argument: [], length: [], grid: [], block: [] };
    deciding.forEach(([kind, index], at) => {
      if (kind === "given") known.argument[index] ??= `known[${at}]`;
      else known[kind as "argument"][index] = `known[${at}]`;
    });
    this.declarations.push(
      `const known = new Float64Array(${values.length}).fill(NaN);`,
      `let verdict = ${REFUSED};`,
      verdictSource(general, known),
    );
    const changes = [`verdict === ${REFUSED}`, ...values.map((value, at) => `known[${at}] !== ${value}`)];
    const notes = values.map((value, at) => `known[${at}] = ${value};`);
    this.reads.push(`if (${changes.join(" || ")}) { ${notes.join(" ")} verdict = judge(); }`);
    this.require(`verdict !== ${REFUSED}`);
    return `verdict === ${GENERAL}`;
  }
}

/** The function `judge`. A formula that is unworkable throws, which ends its `try`. */
function verdictSource({ unless, refusals }: GeneralForm, facts: Facts<string>): string {
  const series = (conditions: Condition[], ifFalse: string) => {
    const term: string[] = [];
    const lines = conditions.flatMap(({ terms = [], holds }) => [
      ...terms.map((formula) => {
        const value = sourceOf(formula, { ...facts, term });
        return `const ${term[term.push(`term${term.length}`) - 1]} = ${value};`;
      }),
      `if (!${sourceOf(holds, { ...facts, term })}) ${ifFalse};`,
    ]);
    return lines.join("\n");
  };
  return [
    "function judge() {",
    `fast: try { ${series(unless, "break fast")} return ${FAST}; } catch {}`,
    ...refusals.map((refusal) => `try { ${series([refusal], `return ${REFUSED}`)} } catch {}`),
    `return ${GENERAL}; }`,
  ].join("\n");
}

/** Undefined for a program that has no `direct`, and where Node forbids code from strings. */
export function specialize(
  { plan, device, program: { direct, maxThreads } }: Loaded,
  home: () => Device,
  miss: Launcher,
): Launcher | undefined {
  if (!direct) return undefined;
  const source = new Source();
  const names = plan.parameters.map((_, at) => `a${at}`);
  source.require(`arguments.length === ${names.length + 1}`);
  source.object("config", ["grid", "block", "stream"]);
  const stream = source.local("config.stream === undefined ? device.defaultStream : config.stream");
  source.require(`${stream} instanceof Stream && ${stream}.device === device`);
  const namedGrid = source.local("config.grid");
  const usesSpec = plan.variant.grid ? `${namedGrid} === undefined` : "false";
  const grid = source.sizes("grid", namedGrid, usesSpec);
  const block = source.sizes("block", `config.block ?? ${source.constant(plan.variant.block)}`);
  plan.parameters.forEach((node, at) => source.take(node, names[at]));

  // With no buffer to say where it runs, a launch follows the default device, which can change.
  const placed = source.buffers.map((name) => `${name} !== null`);
  source.require([...placed, `${stream} !== device.defaultStream`, "home() === device"].join(" || "));
  const lent = ["false"];
  const uses = source.buffers.map((name) => {
    const held = source.local(`${name} === null ? null : ${name}.allocation.block`);
    source.require(`${held} !== undefined`);
    if (source.written.has(name)) lent.push(`${held} !== null && ${held}.isLent`);
    return `if (${held} !== null) { if (${held}.stream === ${stream}) ${held}.ticket = ticket; else ${held}.use(${stream}, ticket); }`;
  });
  if (direct.record) {
    const record = `${direct.record} + (${lent.join(" || ")} ? 1 : 0)`;
    source.stores.push(`setInteger(parameters, ${plan.variant.fault_offset}, ${record});`);
  }
  const { argument, length } = source;
  const limits = { multiprocessors: String(plan.multiprocessors), max_threads: String(maxThreads) };
  const facts = { argument, length, grid, block, term: [], ...limits };
  source.check(plan, facts, usesSpec);
  const isGeneral = plan.variant.general ? source.chooseForm(plan.variant.general, facts) : "false";
  const body = [
    ...source.reads,
    ...source.stores,
    `direct.submit(${[...grid, ...block]}, ${stream}.queue.handle, ${isGeneral});`,
    `const ticket = ${stream}.submit();`,
    ...uses,
  ];
  const scope = {
    ...STEPS,
    ...source.constants,
    DeviceBuffer,
    Stream,
    device,
    direct,
    parameters: direct.parameters,
    setInteger,
    home,
    miss,
  };
  const launcher = [`return function launch(${["config", ...names]}) {`, ...body, "};"];
  const text = ['"use strict";', ...source.declarations, ...launcher].join("\n");
  try {
    return new Function(...Object.keys(scope), `${text}\n//# sourceURL=${import.meta.url}`)(...Object.values(scope));
  } catch (error) {
    if (error instanceof EvalError) return undefined;
    throw error;
  }
}
