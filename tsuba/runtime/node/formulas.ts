// Turns the formulas of a launch plan into functions, or into source. Doubles hold their integers exactly.

export type Formula = number | Operation;
interface Operation extends Array<string | Formula> {
  0: string;
}

/** What a formula can read, by kind and position. `given` follows from `argument`. */
export type Facts<Value> = Record<"argument" | "length" | "grid" | "block" | "term", Value[]> &
  Record<"multiprocessors" | "max_threads", Value>;

/** The facts of a device that is no CUDA GPU. They are fixed, so that results do not vary between machines. */
export const STAND_IN = { multiprocessors: 8, maxThreads: 1024 };

const DEEPEST = 64;
const VARYING = ["argument", "length", "given", "grid", "block"];

/** A formula has no result. The message says why. */
export class Unworkable extends Error {}

function fail(problem: string): never {
  throw new Unworkable(problem);
}

const div = (a: number, b: number) => (b === 0 ? fail("divides by zero") : a / b);

/** Whether two indices of a view, given by its shape and then its strides, have one address. */
function overlaps(...layout: number[]): boolean {
  const shape = layout.slice(0, layout.length / 2);
  // `reach` is how far the axes with shorter strides can move, together. An axis is tried no further than that.
  const axes = shape
    .map((size, axis) => ({ stride: Math.abs(layout[shape.length + axis]), most: size - 1, reach: 0 }))
    .filter(({ most }) => most > 0)
    .sort((a, b) => a.stride - b.stride);
  const canMove = (count: number, distance: number): boolean => {
    if (!count) return distance === 0;
    const { stride, most, reach } = axes[count - 1];
    const last = Math.min((distance + reach) / stride, most);
    for (let step = Math.max(Math.ceil((distance - reach) / stride), -most); step <= last; step++) {
      if (canMove(count - 1, distance - step * stride)) return true;
    }
    return false;
  };
  if (shape.includes(0)) return false;
  let reach = 0;
  return axes.some((axis, count) => {
    for (let step = 1; step <= axis.most && step * axis.stride <= reach; step++) {
      if (canMove(count, step * axis.stride)) return true;
    }
    axis.reach = reach;
    reach += axis.stride * axis.most;
    return false;
  });
}

/** Every step but `and`, `or` and `select`, which evaluate only the operands that decide. */
export const STEPS: Record<string, (...operands: number[]) => number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div,
  floor_div: (a, b) => Math.floor(div(a, b)),
  mod: (a, b) => (b === 0 ? div(a, b) : a % b !== 0 && a < 0 !== b < 0 ? (a % b) + b : a % b),
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  bit_and: (a, b) => (b >= 0 && b < 2 ** 31 ? a & b : Number(BigInt(a) & BigInt(b))),
  bit_or: (a, b) => Number(BigInt(a) | BigInt(b)),
  bit_xor: (a, b) => Number(BigInt(a) ^ BigInt(b)),
  eq: (a, b) => +(a === b),
  ne: (a, b) => +(a !== b),
  lt: (a, b) => +(a < b),
  le: (a, b) => +(a <= b),
  gt: (a, b) => +(a > b),
  ge: (a, b) => +(a >= b),
  not: (a) => +!a,
  floor: (a) => (Math.abs(a) <= Number.MAX_SAFE_INTEGER ? Math.floor(a) : fail("needs more than 53 bits")),
  float: (a) => a + 0, // An integer has no negative zero.
  fround: (a) => Math.fround(a),
  pow2: (a) => 2 ** (a & 63),
  clz32: (a) => Math.clz32(a),
  infinity: () => Infinity,
  overlaps: (...layout) => +overlaps(...layout),
};

const LAZY_OPERANDS = new Map(Object.entries({ and: 2, or: 2, select: 3 }));

function factOf<Value>(fact: Operation, facts: Facts<Value>): Value | undefined {
  const found = facts[fact[0] as keyof Facts<Value>];
  return Array.isArray(found) ? found[fact[1] as number] : found;
}

export type Computation = (facts: Facts<number>) => number;

/** It is made of closures, as a page may forbid code from strings. */
export function functionOf(formula: Formula): Computation {
  if (typeof formula === "number") return () => formula;
  const [step, index] = formula as [string, number];
  if (step === "argument") return (facts) => facts.argument[index];
  // It may be a float, which keeps its negative zero.
  if (step === "float" && (formula[1] as Operation)[0] === "argument") return functionOf(formula[1] as Formula);
  if (step === "given") return (facts) => +(facts.argument[index] !== 0);
  if (!(step in STEPS) && !LAZY_OPERANDS.has(step)) return (facts) => factOf(formula, facts) as number;
  const operands = (formula.slice(1) as Formula[]).map(functionOf);
  const [[a, b, c], operation] = [operands, STEPS[step]];
  if (step === "and") return (facts) => a(facts) && b(facts);
  if (step === "or") return (facts) => a(facts) || b(facts);
  if (step === "select") return (facts) => (a(facts) ? b(facts) : c(facts));
  if (operands.length === 1) return (facts) => operation(a(facts));
  if (operands.length === 2) return (facts) => operation(a(facts), b(facts));
  return (facts) => operation(...operands.map((operand) => operand(facts)));
}

/** An expression that calls `STEPS` by their names, given one for each fact. */
export function sourceOf(formula: Formula, facts: Facts<string>): string {
  if (typeof formula === "number") return `(${formula})`;
  const [step, ...operands] = formula as [string, ...Formula[]];
  if (step === "given") return `(+(${facts.argument[operands[0] as number]} !== 0))`;
  if (Object.hasOwn(facts, step)) return factOf(formula, facts) as string;
  const parts = operands.map((operand) => sourceOf(operand, facts));
  if (step === "select") return `(${parts[0]} ? ${parts[1]} : ${parts[2]})`;
  return step in STEPS ? `${step}(${parts})` : `(${parts.join(step === "and" ? " && " : " || ")})`;
}

/** The facts that the formulas read and that may differ from launch to launch, each once. */
export function factsIn(formulas: readonly Formula[]): Formula[] {
  const found = new Map<string, Formula>();
  const visit = (formula: Formula): void => {
    if (typeof formula === "number") return;
    if (VARYING.includes(formula[0])) found.set(String(formula), formula);
    else (formula.slice(1) as Formula[]).forEach(visit);
  };
  formulas.forEach(visit);
  return [...found.values()];
}

/** Whether it holds only numbers, known steps, and facts that exist. */
export function isFormula(formula: unknown, facts: Facts<number>, depth = 0): boolean {
  if (!Array.isArray(formula) || depth > DEEPEST) return typeof formula === "number";
  const [step, ...operands] = formula;
  if (typeof step !== "string") return false;
  if (step === "given") return isFormula(["argument", ...operands], facts);
  if (Object.hasOwn(facts, step)) return operands.every(Number.isInteger) && factOf(formula as Operation, facts) === 0;
  const wanted = Object.hasOwn(STEPS, step) ? STEPS[step].length : LAZY_OPERANDS.get(step);
  const fits = step === "overlaps" ? operands.length % 2 === 0 : operands.length === wanted;
  return fits && operands.every((operand) => isFormula(operand, facts, depth + 1));
}
