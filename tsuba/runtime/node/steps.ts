// Follows a routine's plan for one call: which scratch it takes, and what each of its launches gets.

import { type Element, elementOf } from "./elements.js";
import { TsubaError } from "./errors.js";
import { type Computation, type Facts, factsIn, type Formula, functionOf, Unworkable } from "./formulas.js";
import { checkerOf, refusal } from "./launch-checks.js";
import type { RoutineVariant, Step } from "./manifest.js";
import { type Node, type Reading, type ScalarNode, Signature } from "./signature.js";

const MOST_REMEMBERED = 1024;
const ANY_SIZES = [1, 1, 1];

/** Where a pointer leads. `array` is a position among the arguments and the scratch, or -1 for null. */
interface Place {
  readonly array: number;
  /** In bytes. */
  readonly offset: number;
}

export interface Call {
  readonly kernel: string;
  /** A node is a scalar of the routine's, which the launch gets as it is. */
  readonly arguments: readonly (number | ScalarNode | Place)[];
  readonly grid: number[] | undefined;
  readonly block: number[] | undefined;
}

/** An array to allocate. */
export interface Wanted {
  readonly element: Element;
  readonly shape: number[];
}

export interface Course {
  readonly scratch: readonly Wanted[];
  readonly calls: readonly Call[];
  /** In tuning: the choices by sizes that it reaches. */
  readonly choices: readonly { name: string; sizes: number[] }[];
}

export class RoutinePlan extends Signature<RoutineVariant> {
  /** The parameters that are no results. */
  readonly inputs: Node[];
  private readonly check: ReturnType<typeof checkerOf>;
  /** What a course depends on. A scalar that is only handed on is not among them. */
  private readonly deciding: Computation[];
  private readonly courses = new Map<string, Course>();
  private readonly computations = new Map<Formula, Computation>();

  constructor(
    name: string,
    variant: RoutineVariant,
    private readonly multiprocessors: number,
  ) {
    super(`routine \`${name}\``, variant, (variant.arguments.at(-1)?.offset ?? 0) + 8, variant.padded);
    const results = variant.results.map((result) => result.argument);
    this.inputs = this.parameters.filter((node) => node.kind !== "pointer" || !results.includes(node.position));
    this.check = checkerOf(variant);
    this.deciding = factsIn(formulasOf(variant)).map((fact) => {
      const [kind, position] = fact as [string, number];
      return functionOf(kind === "argument" && !this.scalars[position] ? ["mod", fact, 16] : fact);
    });
  }

  /** The arrays that a call must allocate, given its inputs. */
  results(read: Reading): Wanted[] {
    const facts = this.factsOf(read);
    return this.variant.results.map(({ argument: position, shape: sizes }) => {
      const { path, type } = this.variant.arguments[position];
      const shape = sizes.map((size) => this.value(size, facts));
      if (shape.some((size) => size < 0))
        throw new TsubaError("out-of-range", `The result \`${path[0]}\` of ${this.whose} has the shape [${shape}].`);
      const least = this.variant.padded.includes(position) ? read.paddedRank : shape.length;
      while (shape.length > least && shape[0] === 1) shape.shift();
      return { element: elementOf(type), shape };
    });
  }

  /** Makes the routine's own checks. Its launches have theirs still to pass. */
  follow(read: Reading): Course {
    const facts = this.factsOf(read);
    this.check(facts);
    let key = "";
    for (const fact of this.deciding) {
      const value = fact(facts);
      key += Object.is(value, -0) ? "-0 " : `${value} `;
    }
    let course = this.courses.get(key);
    if (!course) {
      if (this.courses.size === MOST_REMEMBERED) this.courses.clear();
      this.courses.set(key, (course = this.workOut({ ...facts, term: [] })));
    }
    return course;
  }

  private factsOf({ argument, length }: Reading): Facts<number> {
    const { multiprocessors } = this;
    return { argument, length, grid: ANY_SIZES, block: ANY_SIZES, term: [], multiprocessors, max_threads: 0 };
  }

  private workOut(facts: Facts<number>): Course {
    const { terms, assertions, scratch, launches, choices = [] } = this.variant.steps;
    const value = (formula: Formula) => this.value(formula, facts);
    for (const term of terms) facts.term.push(value(term));
    const failed = assertions.find((check) => !value(check.holds));
    if (failed) throw refusal(failed.code, failed.message, failed, facts);
    const passed = (given: Step["arguments"][number]) => {
      if (isPart(given)) return { array: value(given.array), offset: value(given.offset) };
      return isHandedOn(given) ? this.scalars[given[1]] : value(given);
    };
    return {
      scratch: scratch.map(({ type, length }) => ({ element: elementOf(type), shape: [value(length)] })),
      calls: launches
        .filter((step) => value(step.when))
        .map((step) => ({
          kernel: step.kernel,
          arguments: step.arguments.map(passed),
          grid: step.grid?.map(value),
          block: step.block?.map(value),
        })),
      choices: choices.filter(({ when }) => value(when)).map(({ name, sizes }) => ({ name, sizes: sizes.map(value) })),
    };
  }

  private value(formula: Formula, facts: Facts<number>): number {
    let computation = this.computations.get(formula);
    if (!computation) this.computations.set(formula, (computation = functionOf(formula)));
    try {
      return computation(facts);
    } catch (error) {
      if (!(error instanceof Unworkable)) throw error;
      throw new TsubaError("launch-config", `The plan of ${this.whose} ${error.message} with these arguments.`);
    }
  }
}

type Given = Step["arguments"][number];
const isPart = (given: Given): given is Exclude<Given, Formula> => typeof given === "object" && !Array.isArray(given);
const isHandedOn = (given: Formula): given is ["argument", number] => Array.isArray(given) && given[0] === "argument";

/** All that its steps work out. */
function formulasOf({ steps: { terms, assertions, scratch, launches, choices = [] } }: RoutineVariant): Formula[] {
  const workedOut = (given: Given) => (isPart(given) ? [given.array, given.offset] : isHandedOn(given) ? [] : [given]);
  return [
    ...terms,
    ...choices.flatMap(({ when, sizes }) => [when, ...sizes]),
    ...assertions.map((check) => check.holds),
    ...scratch.map(({ length }) => length),
    ...launches.flatMap(({ when, grid = [], block = [], arguments: given }) => [
      when,
      ...grid,
      ...block,
      ...given.flatMap(workedOut),
    ]),
  ];
}
