// Evaluates what the compiler derived for a launch: the checks that it must pass, and the form that it runs.

import { TsubaError } from "./errors.js";
import { type Facts, factsIn, type Formula, functionOf, Unworkable } from "./formulas.js";
import type { Condition, GeneralForm, LaunchCheck, Message, Variant } from "./manifest.js";

/** A function that runs the variant's checks. If `facts.grid` is empty, it fills in the spec's grid. */
export function checkerOf(variant: Pick<Variant, "grid" | "launch_checks">): (facts: Facts<number>) => void {
  const grid = variant.grid?.map(functionOf) ?? [];
  const checks = variant.launch_checks.map((check) => ({ check, holds: testOf(check) }));
  return (facts) => {
    for (const { check, holds } of checks) {
      try {
        if (!facts.grid.length && check.takes_grid) facts.grid = grid.map((size) => size(facts) + 0);
        if (holds(facts)) continue;
      } catch (error) {
        if (!(error instanceof Unworkable)) throw error;
        throw refusal("launch-config", check.unworkable ?? check.message, check, facts, error.message);
      }
      throw refusal(check.code, check.message, check, facts);
    }
  };
}

/** The facts that decide between a kernel's two forms. */
export function decidingFacts({ unless, refusals }: GeneralForm): Formula[] {
  return factsIn([...unless, ...refusals].flatMap(({ terms = [], holds }) => [...terms, holds]));
}

/** A function that says whether a launch that has passed its checks needs the general form, or throws its refusal. */
export function chooserOf(general: GeneralForm): (facts: Facts<number>) => boolean {
  const conditions = general.unless.map(testOf);
  const refusals = general.refusals.map((check) => ({ check, test: testOf(check) }));
  const deciding = decidingFacts(general).map(functionOf);
  let latest: { values: number[]; isGeneral: boolean } | undefined;
  const choose = (facts: Facts<number>) => {
    facts.term = [];
    if (worked(() => conditions.every((holds) => holds(facts)))) return false;
    for (const { check, test } of refusals) {
      facts.term = [];
      const error = worked(() => !test(facts) && refusal(check.code, check.message, check, facts));
      if (error) throw error;
    }
    return true;
  };
  return (facts) => {
    if (!latest?.values.every((value, at) => value === deciding[at](facts)))
      latest = { values: deciding.map((fact) => fact(facts)), isGeneral: choose(facts) };
    return latest.isGeneral;
  };
}

/** It adds the condition's terms to the facts. */
function testOf(condition: Condition): (facts: Facts<number>) => number {
  const [terms, holds] = [condition.terms?.map(functionOf) ?? [], functionOf(condition.holds)];
  return (facts) => {
    for (const term of terms) facts.term.push(term(facts));
    return holds(facts);
  };
}

/** Undefined if a formula is unworkable. */
function worked<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof Unworkable) return undefined;
    throw error;
  }
}

export function refusal(code: string, message: Message, check: LaunchCheck, facts: Facts<number>, problem = "") {
  const texts = message.map((part) => {
    if (typeof part === "string") return part;
    if (part[0] === "problem") return problem;
    const value = functionOf(part[1])(facts);
    if (part[0] === "size" && value < 0) return "";
    return part[0] === "choice" ? part[value ? 2 : 3] : part[0] === "hex" ? `0x${value.toString(16)}` : value;
  });
  return new TsubaError(code, texts.join(""), check.file, check.line);
}
