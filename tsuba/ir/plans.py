"""Turns the IR of a routine's body into the steps of its plan: formulas, and launches that each have a condition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from tsuba.diagnostics import CompileError, Position
from tsuba.ir import nodes as ir
from tsuba.ir.described import described
from tsuba.ir.formulas import HELP, ONE, ZERO, Reader, State, Term, both, integer, is_so, number, select, step
from tsuba.ir.types import Array, Pointer, Scalar
from tsuba.manifest import Formula, LaunchCheck, Part, Result, Scratch, SizedChoice, Step, Steps

_LONGEST_UNNAMED, _MOST_TERMS, _LONGEST_TABLE = 2, 8192, 256
_NULL = number(-1)


@dataclass(eq=False)
class Routine:
    head: ir.Kernel
    """Its name, parameters and `expects`."""
    steps: Steps
    results: list[Result]
    padded: list[int]


def plan_of(head: ir.Kernel, multiprocessors: ir.Var, kernels: Sequence[str], results: Sequence[Result]) -> Steps:
    """`kernels` has the name for each launch's number."""
    planner = _Planner(head, multiprocessors, kernels)
    planner.run(head.body, State({}, ONE))
    for result in results:
        planner.require_launch_for(result["argument"])
    if len(planner.steps["terms"]) > _MOST_TERMS:
        message = f"this routine works out more than {_MOST_TERMS:,} values"
        raise CompileError("limit", message, head.at, "unroll less, or compute some on the host and pass them in")
    return planner.steps


class _Planner(Reader):
    """A pointer's value is its offset in bytes. Which array that is in goes with it, as a variable of its own."""

    def __init__(self, head: ir.Kernel, multiprocessors: ir.Var, kernels: Sequence[str]) -> None:
        super().__init__(head.arguments, multiprocessors)
        self._head, self._kernels = head, kernels
        self._nullable = {leaf.var for param in head.params for leaf in _leaves(param) if leaf.nullable}
        self._arrays: dict[ir.Var, ir.Var] = {}
        self._handed_on: list[tuple[Term, Term]] = []
        """For each writable pointer that a launch gets: its array, and whether the launch is made."""
        self._positions_of_terms: dict[str, int] = {}
        self.steps = Steps(terms=[], assertions=[], scratch=[], launches=[])

    def refusal(self, what: str, at: Position) -> CompileError:
        return CompileError(
            "unsupported", f"a routine runs on the host, at the launch, and cannot use {what}", at, HELP
        )

    def _named(self, term: Term, reached: Term = ONE) -> Term:
        """A host works out every term, so one that is not reached must not fail."""
        if term.steps <= _LONGEST_UNNAMED:
            return term
        formula = select(reached, term, ZERO).formula if _may_fail(term.formula) else term.formula
        if (position := self._positions_of_terms.setdefault(repr(formula), len(self.steps["terms"]))) == len(
            self.steps["terms"]
        ):
            self.steps["terms"].append(formula)
        return Term(["term", position], term.low, term.high)

    def after(self, stmt: ir.Stmt, state: State) -> State | None:
        state = state._replace(reached=self._named(state.reached))
        if isinstance(stmt, ir.Return):
            self.exits += 1
            return None
        if isinstance(stmt, ir.Effect):
            return self._effect(stmt, state)
        if isinstance(stmt, ir.Let | ir.Assign) and stmt.value and isinstance(stmt.var.type, Pointer):
            array, offset = self._place(stmt.value, state)
            after: State | None = state._replace(
                values=state.values | {stmt.var: offset, self._array_of(stmt.var): array}
            )
        else:
            after = super().after(stmt, state)
        if after is None:
            return None
        changed = ((var, term) for var, term in after.values.items() if term.steps > _LONGEST_UNNAMED)
        return after._replace(values=after.values | {var: self._named(term, state.reached) for var, term in changed})

    def require_launch_for(self, position: int) -> None:
        """A result that no kernel gets would be returned with whatever its memory held."""
        holds = is_so("not", Term(["length", position]))
        for array, is_made in self._handed_on:
            if array.low <= position <= array.high:
                holds = self._named(is_so("or", holds, both(is_made, is_so("eq", array, number(position)))))
        head, span = self._head, self._head.at.span
        name = next(param.name for param in head.params if head.arguments[position] in param.leaves())
        text = f"With these arguments, routine `{head.name}` launches no kernel that writes its result `{name}`."
        check = LaunchCheck(
            code="uninitialized", holds=holds.formula, message=[text], file=span.source.name, line=span.line
        )
        self.steps["assertions"].append(check)

    def _array_of(self, pointer: ir.Var) -> ir.Var:
        return self._arrays.setdefault(pointer, ir.Var("", pointer.type))

    def _effect(self, effect: ir.Effect, state: State) -> State:
        if effect.op == "launch":
            self.steps["launches"].append(self._launch(effect, state))
            return state
        if effect.op == "tuned":
            sizes = [self.term(size, state.values).formula for size in effect.args]
            choice = SizedChoice(name=str(effect.options["name"]), when=state.reached.formula, sizes=sizes)
            self.steps.setdefault("choices", []).append(choice)
            return state
        if effect.op not in ("scratch", "require", "assert", "require.index"):
            raise self.refusal("memory" if effect.touches or "code" in effect.options else f"`{effect.op}`", effect.at)
        first, last = (self.term(effect.args[end], state.values) for end in (0, -1))
        if effect.op == "scratch":
            (array,), position = effect.results, len(self._head.arguments) + len(self.steps["scratch"])
            assert isinstance(array.type, Pointer)
            length = select(state.reached, first, ZERO).formula
            self.steps["scratch"].append(Scratch(type=described(array.type.element), length=length))
            return state._replace(values=state.values | {array: ZERO, self._array_of(array): number(position)})
        code, message = str(effect.options.get("code", "assertion")), str(effect.options["message"])
        if effect.op == "require.index":
            first = both(is_so("ge", first, ZERO), is_so("lt", first, last))
            code, message = "out-of-bounds", f"an index is outside {message}"
        span = [effect.at.span, *effect.at.callers()][-1]
        text = f"In routine `{self._head.name}`, {message or 'an assertion failed'}."
        holds = is_so("or", is_so("not", state.reached), first).formula
        check = LaunchCheck(code=code, holds=holds, message=[text], file=span.source.name, line=span.line)
        self.steps["assertions"].append(check)
        self.exits += 1
        return state._replace(reached=both(state.reached, first))

    def _launch(self, effect: ir.Effect, state: State) -> Step:
        given: list[Formula | Part] = []
        for arg in effect.args:
            if isinstance(arg.type, Pointer):
                array, offset = self._place(arg, state)
                given.append(Part(array=array.formula, offset=offset.formula))
                self._handed_on += [] if arg.type.readonly else [(array, state.reached)]
            else:
                given.append(_as_given(self.term(arg, state.values).formula))
        launch = Step(when=state.reached.formula, kernel=self._kernels[int(effect.options["kernel"])], arguments=given)
        for key in ("block", "grid"):
            if effect.options[key]:
                launch[key] = [size for size in given[-3:] if not isinstance(size, dict)]
                del given[-3:]
        return launch

    def _place(self, pointer: ir.Expr, state: State) -> tuple[Term, Term]:
        """The position of its array among the arguments and the scratch, and the offset in it."""
        match pointer:
            case ir.Const():
                return _NULL, ZERO
            case ir.Read(var=var) if var in state.values:
                return state.values[self._arrays[var]], state.values[var]
            case ir.Read(var=var):
                position = number(self._head.arguments.index(var))
                is_given = Term(["given", position.formula], 0, 1) if var in self._nullable else ONE
                return select(is_given, position, _NULL), ZERO
            case ir.Reinterpret(base=base) if ir.pointer_of(base).element == ir.pointer_of(pointer).element:
                return self._place(base, state)
            case ir.Offset(base=base, index=index):
                array, offset = self._place(base, state)
                moved = integer("mul", self.term(index, state.values), number(ir.pointer_of(base).element.size))
                return array, moved if offset is ZERO else integer("add", offset, moved)
            case ir.Op(op="select", args=(holds, then, otherwise)):
                sides = zip(self._place(then, state), self._place(otherwise, state), strict=True)
                array, offset = (select(self.term(holds, state.values), *both_sides) for both_sides in sides)
                return array, offset
        raise self.refusal("memory, or an array as another type", pointer.at)

    def term(self, expr: ir.Expr, values: dict[ir.Var, Term]) -> Term:
        match expr:
            case ir.Load(address=ir.Element(base=ir.AddressOf(allocation=table), index=index)) if _is_short_table(
                table
            ):
                chosen = self.term(index, values)
                entries = [
                    super(_Planner, self).term(ir.Const(expr.type, expr.at, each), values) for each in table.contents
                ]
                return _entry(chosen, entries, 0)
            case ir.Op(op=op, args=(pointer, *others)) if isinstance(pointer.type, Pointer):
                array, offset = self._place(pointer, State(values, ONE))
                if op in ("eq", "ne") and isinstance(others[0], ir.Const):
                    return is_so(op, array, _NULL)
                if op == "isAligned":
                    address = step("add", self._of_array("argument", array), offset)
                    return is_so("not", step("bit_and", address, integer("sub", self.term(others[0], values), ONE)))
                if op == "length" and offset is ZERO:
                    return self._of_array("length", array)
                raise self.refusal("this comparison or length of a pointer", expr.at)
        return super().term(expr, values)

    def _of_array(self, fact: str, array: Term) -> Term:
        """An address or a length. Scratch is aligned for anything, as 0 is."""
        known = {
            at: Term([fact, at], 0, 2**53 - 1)
            for at, var in enumerate(self._head.arguments)
            if isinstance(var.type, Pointer)
        }
        if fact == "length":
            known |= {
                at: Term(each["length"], 0, 2**53 - 1)
                for at, each in enumerate(self.steps["scratch"], len(self._head.arguments))
            }
        if isinstance(array.formula, int):
            return known.get(array.formula, ZERO)
        return reduce(lambda rest, at: select(is_so("eq", array, number(at)), known[at], rest), known, ZERO)


def _may_fail(formula: Formula) -> bool:
    match formula:
        case ["floor_div" | "mod" | "div", operand, int() | float() as divisor] if divisor:
            return _may_fail(operand)
        case [step, *operands]:
            return step in ("floor", "floor_div", "mod", "div", "pow2") or any(map(_may_fail, operands))
    return False


def _leaves(param: ir.Param) -> list[ir.Param]:
    return [param] if param.var else [leaf for part in param.parts for leaf in _leaves(part)]


def _is_short_table(table: ir.Allocation) -> bool:
    layout: Array = table.layout
    return table.space == "table" and isinstance(layout.element, Scalar) and layout.length <= _LONGEST_TABLE


def _entry(index: Term, entries: list[Term], first: int) -> Term:
    """An index outside the table divides by zero."""
    if len(entries) == 1:
        is_there = select(is_so("eq", index, number(first)), ONE, ZERO)
        return select(step("floor_div", ONE, is_there), entries[0], entries[0]._replace())
    half = len(entries) // 2
    lower, upper = _entry(index, entries[:half], first), _entry(index, entries[half:], first + half)
    return select(is_so("lt", index, number(first + half)), lower, upper)


def _as_given(formula: Formula) -> Formula:
    """An argument that is only handed on keeps all its bits. The kernel's parameter rounds it, or checks its range."""
    match formula:
        case ["floor" | "float" | "fround", ["argument", _] as argument]:
            return list(argument)
    return formula
