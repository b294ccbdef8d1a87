"""Statements other than loops. Each handler tells whether control can go on to the next."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from tsuba.check.elaborate import annotated, calls, classes, exploring, expressions, marks, names, patterns, slots
from tsuba.check.elaborate.comparisons import compare
from tsuba.check.elaborate.context import Attempt, Context, JumpTarget, NotConstant, Reported, refusing
from tsuba.check.elaborate.conversions import computed, convert, is_float, numeric
from tsuba.check.elaborate.merge import branch
from tsuba.check.elaborate.narrowing import Known
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Aggregate,
    Slot,
    Text,
    Typed,
    Union,
    Unknown,
    Value,
    constant_of,
    is_numeric,
    is_run_time,
    lookup_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, I32, Scalar
from tsuba.parse import tree
from tsuba.resolve import Binding


def run_body(cx: Context, body: Sequence[tree.Stmt]) -> bool:
    for stmt in body:
        if isinstance(stmt, tree.FunctionDecl):
            _declare_name(cx, stmt.name, cx.close_over(stmt.function, stmt.name.name))
    # `all` would put each level of nesting on the C stack, which deep programs would overflow.
    goes_on = True
    for stmt in body:
        goes_on = goes_on and run_one(cx, stmt)
    return goes_on


def run_one(cx: Context, stmt: tree.Stmt) -> bool:
    """Runs a statement. If it fails and evaluation goes on, what it declares or returns is unknown."""
    try:
        if cx.static and stmt in cx.world.host_only:
            raise NotConstant("not-constant", "only the host runs this", cx.at(stmt))
        return cx.run(stmt)
    except (CompileError, Reported) as error:
        if not exploring.goes_on(cx):
            raise
        diagnostic = error.diagnostic if isinstance(error, CompileError) else None
        if diagnostic and cx.static and isinstance(error, NotConstant):
            unknown = Unknown(diagnostic)
            exploring.skip(cx, stmt, diagnostic)
        else:
            unknown = cx.failed(diagnostic)
    for declarator in stmt.declarators if isinstance(stmt, tree.Variables) else ():
        patterns.poison(cx, declarator.target, unknown)
    if isinstance(stmt, tree.ClassDecl | tree.Enum):
        patterns.poison(cx, stmt.name, unknown)
    if _may_leave(stmt, cx.static):
        cx.frame.spoiled = cx.frame.spoiled or unknown
    return not (isinstance(stmt, tree.Return) and (cx.frame.label or cx.static))


def _may_leave(node: tree.Node, is_static: bool) -> bool:
    if isinstance(node, tree.Return) or (isinstance(node, tree.Throw | tree.Unreadable) and not is_static):
        return True
    is_inside = isinstance(node, tree.Stmt | tree.Case)
    return is_inside and any(_may_leave(child, is_static) for child in node.children())


def _declare_name(cx: Context, name: tree.Name, value: Value) -> None:
    binding = cx.program.values[name]
    assert isinstance(binding, Binding) and cx.scope is not None
    cx.scope.slots[binding] = Slot(value, cx.owner, name.name)


def _variables(cx: Context, stmt: tree.Variables) -> bool:
    if stmt.kind not in ("const", "let"):
        raise cx.refuse(f"`{stmt.kind}`", cx.at(stmt), "use `let` or `const`")
    for declarator in stmt.declarators:
        patterns.declare(cx, declarator)
    return True


def _expression(cx: Context, stmt: tree.ExprStmt) -> bool:
    expressions.discard(cx, stmt.value)
    return True


def _enum(cx: Context, stmt: tree.Enum) -> bool:
    _declare_name(cx, stmt.name, names.enum_value(cx, stmt))
    return True


def _class(cx: Context, stmt: tree.ClassDecl) -> bool:
    classes.define(cx, stmt.value, stmt.name.name, partial(_declare_name, cx, stmt.name))
    return True


def test_of(cx: Context, node: tree.Expr) -> ir.Expr:
    """A condition. After an error it is an unknown one, so that both sides are still checked."""
    if cx.static:
        return expressions.condition(cx, node)
    value = cx.recover(lambda: Typed(expressions.condition(cx, node)))
    return value.expr if isinstance(value, Typed) else make.read(ir.Var("", BOOL), cx.at(node))


def _if(cx: Context, stmt: tree.If) -> bool:
    test, if_true, if_false = cx.narrowing.split(test_of(cx, stmt.test))
    if isinstance(test, ir.Const):
        taken = stmt.then if test.value else stmt.otherwise
        return taken is None or run_one(cx, taken)
    ends = []
    with cx.inside([]) as then:
        cx.narrowing.known = if_true
        ends += [cx.narrowing.known] if run_one(cx, stmt.then) else []
    with cx.inside([]) as otherwise:
        cx.narrowing.known = if_false
        ends += [cx.narrowing.known] if stmt.otherwise is None or run_one(cx, stmt.otherwise) else []
    cx.narrowing.meet(ends)
    cx.emit(ir.If(cx.at(stmt), test, then, otherwise))
    return bool(ends)


@contextmanager
def jump_target(cx: Context, stmt: tree.Stmt, kind: str) -> Iterator[JumpTarget]:
    labels, outer = [], cx.program.parent(stmt) if cx.frame.labelled else None
    while isinstance(outer, tree.Labelled):
        labels.append(outer.label)
        outer = cx.program.parent(outer)
    name = labels[0] if labels else kind
    target = JumpTarget(stmt, labels, kind, ir.Label(name), ir.Label(name))
    frame = cx.frame
    frame.targets.append(target)
    try:
        yield target
    finally:
        frame.targets.pop()
        if target.doubt:
            exploring.forget(cx, stmt, target.doubt)


def enclose(cx: Context, start: int, label: ir.Label, jumps: int, at: Position) -> None:
    """Puts what was emitted since `start` in a block for its jumps to leave, if they need one."""
    last = cx.block[-1] if len(cx.block) > start else None
    if jumps and isinstance(last, ir.Break) and last.label is label:
        cx.block.pop()
        jumps -= 1
    if jumps and not cx.static:
        cx.block[start:] = [ir.Block(at, label, cx.block[start:])]


def land(cx: Context, jumps: list[Known], goes_on: bool) -> None:
    """Has the jumps meet the path that `goes_on` to this place."""
    if jumps:
        cx.narrowing.meet([*jumps, cx.narrowing.known] if goes_on else jumps)
        jumps.clear()


def _labelled(cx: Context, stmt: tree.Labelled) -> bool:
    cx.frame.labelled = True
    if isinstance(stmt.body, tree.For | tree.ForEach | tree.While | tree.Labelled | tree.Switch):
        return cx.run(stmt.body)
    with jump_target(cx, stmt.body, "block") as target:
        start = len(cx.block)
        goes_on = run_one(cx, stmt.body)
    enclose(cx, start, target.after, target.breaks, cx.at(stmt))
    land(cx, target.at_breaks, goes_on)
    return goes_on or target.breaks > 0


def _jump(cx: Context, stmt: tree.Jump) -> bool:
    kinds = ("loop", "switch") if stmt.kind == "break" else ("loop",)
    for target in reversed(cx.frame.targets):
        if stmt.label in target.labels if stmt.label else target.kind in kinds:
            break
    else:
        raise cx.refuse(f"this `{stmt.kind}`", cx.at(stmt))
    if stmt.kind == "break":
        target.breaks += 1
        jump: ir.Stmt = ir.Break(cx.at(stmt), target.after)
    else:
        target.continues += 1
        # In an unrolled loop, `continue` leaves the block of its round.
        is_unrolled = target.next is not target.after
        jump = ir.Break(cx.at(stmt), target.next) if is_unrolled else ir.Continue(cx.at(stmt), target.next)
    if not cx.static:
        cx.emit(jump)
        (target.at_breaks if stmt.kind == "break" else target.at_continues).append(cx.narrowing.known)
    return False


def leave(cx: Context, node: tree.Expr | None, at: Position) -> None:
    """Returns from the running function."""
    frame = cx.frame
    value = UNDEFINED if node is None else cx.evaluate(node)
    if frame.returns and node is not None:
        written = frame.function.returns if frame.function else None
        value, _ = calls.typed_as(cx, value, frame.returns, written, cx.at(node))
    elif frame.widens_to:
        value = calls.widened(cx, value, frame.widens_to, at)
    arm: ir.Body = []
    frame.results.append((arm, slots.kept(value), at))
    if cx.static:
        return
    frame.at_returns.append(cx.narrowing.known)
    if frame.label is None:
        if node and cx.planning and isinstance(value, Aggregate):
            help = "name a `view` parameter in the spec's `results`, and launch a kernel that writes it"
            raise CompileError("type-mismatch", "a routine's body returns nothing", cx.at(node), help)
        is_for_effect = isinstance(node, tree.Assign | tree.Update | tree.Call)
        if node and not is_for_effect and (is_numeric(value) or is_run_time(value)):
            help = "store the result through a pointer"
            raise CompileError("type-mismatch", "a kernel returns nothing", cx.at(node), help)
        cx.emit(ir.Return(at))
    else:
        # The caller fills this in, once it knows all the results.
        cx.emit(ir.Block(at, ir.Label(""), arm))
        cx.emit(ir.Break(at, frame.label))


def _return(cx: Context, stmt: tree.Return) -> bool:
    leave(cx, stmt.value, cx.at(stmt))
    return False


def _throw(cx: Context, stmt: tree.Throw) -> bool:
    args = stmt.value.args if isinstance(stmt.value, tree.New | tree.Call) else [stmt.value]
    if cx.static and args and isinstance(text := cx.deferring(lambda: cx.evaluate(args[0])), Text):
        if not isinstance(cx.owner, Attempt):
            message = f"this is thrown at compile time: {text.value}"
            raise CompileError("unsupported", message, cx.at(stmt), "use other arguments")
    raise cx.refuse("exceptions", cx.at(stmt), "use `assert(condition, message)`, or store a flag")


def _switch(cx: Context, stmt: tree.Switch) -> bool:
    at = cx.at(stmt)
    value = cx.evaluate(stmt.value)
    for test in (case.test for case in stmt.cases if case.test and isinstance(value, Text | Union)):
        annotated.check_comparison(cx, stmt.value, test)
    with jump_target(cx, stmt, "switch") as target:
        selector, keys = _dispatch(cx, stmt, value)
        if isinstance(selector, ir.Const):
            known = [index for index, key in enumerate(keys) if key == selector.value]
            default = [index for index, case in enumerate(stmt.cases) if case.test is None]
            start = len(cx.block)
            first = [*known, *default, len(keys)][0]
            goes_on = run_body(cx, [inner for case in stmt.cases[first:] for inner in case.body])
            enclose(cx, start, target.after, target.breaks, at)
            land(cx, target.at_breaks, goes_on)
            return goes_on or target.breaks > 0
        return _emit_switch(cx, stmt, target, selector, keys)


def _emit_switch(cx: Context, stmt: tree.Switch, target: JumpTarget, selector: ir.Expr, keys: list[int | None]) -> bool:
    """A case that the tags rule out is left out."""
    narrowing, cases = cx.narrowing, list[ir.Case]()
    keys = [None if key in keys[:index] else key for index, key in enumerate(keys)]
    unmatched = narrowing.where(selector, lambda value: value not in keys)
    matched = [narrowing.where(selector, partial(operator.eq, key)) for key in keys]
    fallen: list[Known] = []
    for case, key, entry in zip(stmt.cases, keys, matched, strict=True):
        entry = entry if case.test else unmatched
        if entry is None and not fallen:
            continue
        with cx.inside([]) as body, cx.scoped():
            narrowing.meet([*fallen, entry] if entry else fallen)
            fallen = [narrowing.known] if run_body(cx, case.body) else []
        made = ir.Case(() if key is None else (key,), case.test is None, body)
        if cases and not cases[-1].body:
            empty = cases.pop()
            made = ir.Case(empty.values + made.values, empty.is_default or made.is_default, body)
        cases.append(made)
    ends = [*fallen, *target.at_breaks]
    if not any(case.is_default for case in cases):
        if unmatched or not cases:
            ends.append(unmatched or narrowing.known)
        else:
            cases[-1].is_default = True  # So that later passes see too that some case is always taken.
    narrowing.meet(ends)
    cx.emit(ir.Switch(cx.at(stmt), target.after, selector, cases))
    return bool(ends) or target.breaks > 0


def _dispatch(cx: Context, stmt: tree.Switch, value: Value) -> tuple[ir.Expr, list[int | None]]:
    """An integer to switch on, and the value of it that selects each case.

    That is the switch's own value if it is an integer and the cases are constants. Otherwise it is the number of the
    first case that matches.
    """
    at = cx.at(stmt.value)
    if isinstance(value, Union) and all(isinstance(case.test, tree.String | None) for case in stmt.cases):
        words = {option.value: number for number, option in value.options.items() if isinstance(option, Text)}
        if not any(map(lookup_of, value.options.values())):
            return value.tag, [
                words.get(case.test.value) if isinstance(case.test, tree.String) else None for case in stmt.cases
            ]
    if is_run_time(value) and is_numeric(value) and not is_float(numeric(value, at)):
        with cx.inside([]) as effects:
            tests = [cx.evaluate(case.test) if case.test else None for case in stmt.cases]
        are_integers = all(is_numeric(test) and isinstance(constant_of(test), int) for test in tests if test)
        if are_integers and not marks.code_of(effects):
            cx.block += effects
            whole = computed(cx, value, at)
            for test, case in zip(tests, stmt.cases, strict=True):
                if test and case.test:
                    compare(cx, "===", whole, test, cx.at(case.test))  # For its errors.
            return whole.expr, [_case_key(cx, test, whole.type, at) if test else None for test in tests]

    def first_match(index: int) -> Value:
        if index == len(stmt.cases):
            return Typed(make.const(-1, I32, at))
        test = stmt.cases[index].test
        if test is None:
            return first_match(index + 1)
        matches = compare(cx, "===", value, cx.evaluate(test), cx.at(test)).expr
        number = Typed(make.const(index, I32, at))
        return branch(cx, matches, lambda: number, lambda: first_match(index + 1), cx.at(test))

    numbered = [None if case.test is None else index for index, case in enumerate(stmt.cases)]
    return convert(cx, first_match(0), I32, at).expr, numbered


def _case_key(cx: Context, test: Value, to: Scalar, at: Position) -> int | None:
    """None for a constant that `to` cannot hold, which never matches."""
    key = convert(cx, test, to, at, "cast").constant
    return None if key is None or key != constant_of(test) else int(key)


HANDLERS: dict[type, Callable[..., bool]] = {
    tree.Block: lambda cx, stmt: run_body(cx, stmt.body),
    tree.ExprStmt: _expression,
    tree.Variables: _variables,
    tree.FunctionDecl: lambda cx, stmt: True,
    tree.TypeDecl: lambda cx, stmt: True,
    tree.Enum: _enum,
    tree.If: _if,
    tree.Switch: _switch,
    tree.Labelled: _labelled,
    tree.Jump: _jump,
    tree.Return: _return,
    tree.Throw: _throw,
    tree.Try: refusing("exceptions", "use `assert(condition, message)`, or store a flag"),
    tree.ClassDecl: _class,
    **dict.fromkeys(
        (tree.Namespace, tree.Ambient, tree.Import, tree.Export, tree.ExportList, tree.ExportAll),
        refusing("this declaration"),
    ),
}
