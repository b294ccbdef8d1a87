"""What a library can learn, and keep, about the kernel that is being compiled."""

from __future__ import annotations

from tsuba.check.elaborate import aggregates, calls
from tsuba.check.elaborate.agreement import Question, answer_questions
from tsuba.check.elaborate.context import Reported
from tsuba.check.elaborate.conversions import numeric
from tsuba.check.elaborate.forms.spec import read_launch
from tsuba.check.elaborate.forms.tiles import insist
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.typenames import shape_of
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Builtin,
    Number,
    Record,
    Text,
    Typed,
    Value,
    boolean,
    constant_of,
    describe,
)
from tsuba.diagnostics import CompileError
from tsuba.ir import nodes as ir
from tsuba.ir import types, walk
from tsuba.ir.access import accesses


def _start(call: Invocation, least: int, most: int | None = None) -> None:
    """A call that is tried at compile time may be given up and made again, so it must stop before it has an effect."""
    call.takes(least, most)
    call.cx.need_thread(f"`{call.name}`", call.at)


def _remember(call: Invocation) -> Value:
    _start(call, 2)
    call.cx.remembered[call.text(0)] = call.args[1]
    return UNDEFINED


def _recall(call: Invocation) -> Value:
    _start(call, 1)
    return call.cx.remembered.get(call.text(0), UNDEFINED)


def _rehearse(call: Invocation) -> Value:
    _start(call, 1)
    cx = call.cx
    outer, shared, windows = cx.block, len(cx.shared), dict(cx.windows)
    had_failed, known = cx.report.failed, cx.narrowing.known
    dropped = cx.block = []
    try:
        calls.call(cx, call.args[0], [], call.at)
        answer_questions(dropped, cx.windows.values())
    finally:
        cx.block, cx.windows, cx.narrowing.known = outer, windows, known
        del cx.shared[shared:]
    if cx.report.failed and not had_failed:
        raise Reported  # What it remembered is incomplete, and would only lead to further errors.
    return UNDEFINED


def _changed_by(call: Invocation) -> Value:
    _start(call, 1)
    cx = call.cx
    start = len(cx.block)
    calls.call(cx, call.args[0], [], call.at)
    made = cx.block[start:]
    own = {stmt.var for stmt in walk.statements(made) if isinstance(stmt, ir.Let)}
    names = sorted(var.name for var in walk.assigned(made) - own if var.name)
    writes = any(access.writes and ir.pointer_of(access.address).space != "local" for access in accesses(made))
    return Text(f"`{names[0]}`" if names else "memory" if writes else "")


def _ask(call: Invocation) -> Value:
    _start(call, 0, len(call.args))
    cx = call.cx
    given = (numeric(value, place) for value, place in zip(call.args, call.places, strict=True))
    values = [value for value in given if constant_of(value) is None]
    exprs = [value.expr if isinstance(value, Typed) else None for value in values]
    question = Question(call.at, exprs, is_about_loop=call.name == "askIfForeseeable")
    cx.block.append(question)
    cx.questions.append(question)
    return Builtin("ask#answer", Number(len(cx.questions) - 1))


def _answer(call: Invocation) -> Value:
    _start(call, 0)
    answer = call.cx.questions[int(constant_of(call.receiver) or 0)].answer
    if answer is None:
        raise CompileError("not-constant", "this question has an answer only after its rehearsal", call.at)
    return boolean(answer, call.at)


def _flow_path(call: Invocation) -> Value:
    _start(call, 0)
    cx = call.cx
    causes = list(cx.around)
    for frame in cx.frames:
        causes += [(frame, False)] * bool(frame.results)
        for target in frame.targets:
            causes += [(target, False)] * bool(target.breaks) + [(target.next, False)] * bool(target.continues)
    numbers = cx.flow_numbers
    return call.new_array(
        [Number(numbers.setdefault(cause, len(numbers) + 1) * (-1 if is_loop else 1)) for cause, is_loop in causes]
    )


def _type_name(call: Invocation) -> Value:
    call.takes(0, 1)
    shape = shape_of(call.args[0]) if call.args else call.type_arg()
    if not isinstance(shape, types.Scalar):
        return Text("")
    declared = types.declared(shape)
    return Text("integer" if shape.is_exact and declared.bits <= 32 else declared.name)


def _origin_of(call: Invocation) -> Value:
    _start(call, 1)
    view, at = call.args[0], call.places[0]
    if not isinstance(view, Record) or not view.is_view:
        raise CompileError("type-mismatch", f"expected a view, but this is {describe(view)}", at)
    is_parameter = view.identity in call.cx.view_parameters
    fields = {"name": Text(view.view_name.rpartition(" of ")[2]), "isParameter": boolean(is_parameter, at)}
    return aggregates.new_record(call.cx, fields, call.site(), at)


def _target_shared_bytes(call: Invocation) -> Value:
    call.takes(0)
    return Number(call.cx.world.ask_for_target().shared_bytes)


def _insist(call: Invocation) -> Value:
    _start(call, 2)
    insist(call, call.scalar(0, types.BOOL).expr, call.text(1), call.at, "assertion")
    return UNDEFINED


def _launch_with(call: Invocation) -> Value:
    _start(call, 1)
    call.cx.launch = read_launch(call)
    return UNDEFINED


FORMS: dict[str, Handler] = {
    "remember": _remember,
    "recall": _recall,
    "rehearse": _rehearse,
    "changed-by": _changed_by,
    "ask": _ask,
    "flow-path": _flow_path,
    "type-name": _type_name,
    "origin-of": _origin_of,
    "target-shared-bytes": _target_shared_bytes,
    "insist": _insist,
    "launch-with": _launch_with,
}
FUNCTIONS: dict[str, Handler] = {"ask#answer": _answer}
