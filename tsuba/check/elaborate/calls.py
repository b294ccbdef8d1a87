"""Calls: run at compile time where they can be, and inlined where not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

from tsuba import limits
from tsuba.check.elaborate import (
    aggregates,
    annotated,
    answers,
    chains,
    classes,
    coercion,
    conformance,
    copying,
    exploring,
    members,
    patterns,
    slots,
    statements,
    typenames,
    unions,
)
from tsuba.check.elaborate.context import Attempt, Context, Frame, NotConstant, Reported, Runaway
from tsuba.check.elaborate.conversions import is_float, widens
from tsuba.check.elaborate.invocation import Invocation, check_exists
from tsuba.check.elaborate.merge import Merge
from tsuba.check.elaborate.shapes import VOID, OptionalShape, Shape, find_layout, is_optional
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Array,
    Builtin,
    Choice,
    Class,
    Closure,
    KernelValue,
    Key,
    Nothing,
    Number,
    Record,
    Scope,
    Shifted,
    Site,
    Slot,
    Text,
    Typed,
    Union,
    Unknown,
    Value,
    constant_of,
    describe,
    is_run_time,
    is_scalar,
    is_undefined,
    is_zero,
    slots_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, Scalar
from tsuba.parse import tree
from tsuba.resolve import Binding

_EVALUATE_THEIR_ARGUMENTS = ("assert", "console.assert", "console.log")


def evaluate_call(cx: Context, node: tree.Call) -> Value:
    if not isinstance(node.callee, tree.Member | tree.Index):
        return _evaluate_call(cx, node, members.reach(cx, node.callee), None)
    if cx.given and node.callee in cx.given:
        return _evaluate_call(cx, node, cx.given.pop(node.callee), cx.given.pop(node.callee.object))
    this, at = members.object_of(cx, node.callee, needs_member=not node.optional), cx.at(node.callee)
    since = len(cx.replaced)
    method = members.read_key(cx, this, members.key_in(cx, this, node.callee), node.callee)
    result = _evaluate_call(cx, node, method, this)
    copying.refuse_replaced(cx, this, since, at)
    return result


def _evaluate_call(cx: Context, node: tree.Call, callee: Value, this: Value | None) -> Value:
    if type(callee) is Union:
        callee = callee if node.optional else unions.present(cx, callee, cx.at(node.callee))
        if isinstance(callee, Union):
            given = {node.callee.object: this} if this and isinstance(node.callee, tree.Member | tree.Index) else {}
            raise chains.Forked(node.callee, callee, given)
    if node.optional and isinstance(callee, Nothing):
        raise chains.Ended
    if isinstance(callee, Builtin):
        check_exists(cx, callee, cx.at(node))
        if callee.name in _EVALUATE_THEIR_ARGUMENTS:
            return Invocation(cx, callee, [], [], cx.at(node), (), node).run()
    type_args = [typenames.resolve(cx, written) for written in node.type_args]
    args, places = arguments(cx, node.args, defer=node in cx.world.kernel_calls)
    if isinstance(callee, Builtin):
        return Invocation(cx, callee, args, places, cx.at(node), type_args, node).run()
    closure = _need_closure(callee, cx.at(node.callee))
    params = closure.function.params
    if len(args) > len(params) and not (params and params[-1].rest) and _is_called_by_name(cx, node, closure):
        message = f"`{closure.name or 'this function'}` takes {len(params)} argument(s), not {len(args)}"
        raise CompileError("type-mismatch", message, places[len(params)])
    if len(type_args) > len(wanted := closure.function.type_params) and _is_called_by_name(cx, node, closure):
        message = f"`{closure.name or 'this function'}` takes {len(wanted)} type argument(s), not {len(type_args)}"
        raise CompileError("type-mismatch", message, cx.at(node.type_args[len(wanted)]))
    return Call(cx, closure, args, places, cx.at(node), type_args, this).result()


def _is_called_by_name(cx: Context, node: tree.Call, closure: Closure) -> bool:
    """Only such a call has its arguments counted. A callback may ignore its last ones."""
    declaration = getattr(cx.program.referent(node.callee), "declaration", None)
    if isinstance(declaration, tree.Declarator):
        return declaration.value is closure.function and declaration.type is None
    return isinstance(declaration, tree.FunctionDecl)


def arguments(cx: Context, nodes: Sequence[tree.Expr], *, defer: bool = False) -> tuple[list[Value], list[Position]]:
    """The values and their positions. With `defer`, a value that only the host knows is passed on as `Unknown`."""
    values: list[Value] = []
    places: list[Position] = []
    for node in nodes:
        if isinstance(node, tree.Spread):
            spread = chains.follow(cx, partial(members.reach, cx, node.value), cx.at(node))
            found = aggregates.elements(cx, spread, cx.at(node))
        elif defer or not cx.static:
            found = [cx.recover(partial(cx.evaluate, node))]
        else:
            found = [cx.evaluate(node)]
        values += found
        places += [cx.at(node)] * len(found)
    if defer and cx.static:
        deferred = [
            Unknown(value.reason, is_argument=True) if isinstance(value, Unknown) else value for value in values
        ]
        return deferred, places
    return [cx.known(value, place) for value, place in zip(values, places, strict=True)], places


def call(cx: Context, callee: Value, args: list[Value], at: Position) -> Value:
    """Calls back a function, which may take fewer arguments than it is given."""
    if isinstance(callee, Builtin):
        check_exists(cx, callee, at)
        return Invocation(cx, callee, args, [at] * len(args), at).run()
    return Call(cx, _need_closure(callee, at), args, [at] * len(args), at).result()


def call_method(cx: Context, method: Closure, this: Value, args: list[Value], at: Position) -> Value:
    since = len(cx.replaced)
    result = Call(cx, method, args, [at] * len(args), at, this=this).result()
    copying.refuse_replaced(cx, this, since, at)
    return result


def _need_closure(callee: Value, at: Position) -> Closure:
    if isinstance(callee, Nothing) and callee.missing:
        raise CompileError("type-mismatch", f"there is no method `{callee.missing}`", at)
    if not isinstance(callee, Closure):
        help = "in a routine, write `.launch({}, ...arguments)`" if isinstance(callee, KernelValue) else ""
        raise CompileError("type-mismatch", f"{describe(callee)} cannot be called", at, help)
    return callee


class Call:
    def __init__(
        self,
        cx: Context,
        closure: Closure,
        args: list[Value],
        places: list[Position],
        at: Position,
        type_args: Sequence[Shape] = (),
        this: Value | None = None,
        constructs: Class | None = None,
    ) -> None:
        self.cx, self.closure, self.function = cx, closure, closure.function
        self.args, self.places, self.at = args, places, at
        self.type_args, self.this, self.constructs = type_args or closure.type_args, this, constructs

    def result(self) -> Value:
        cx = self.cx
        if self.function.is_async or self.function.is_generator:
            if exploring.is_searched(cx, self.function):
                cx.recover(self._run_later)
            raise cx.refuse("an async function or a generator", self.at)
        if cx.static:
            return self._run_in_attempt() if type(cx.owner) is Attempt else self._run_now()
        site = cx.site((self.at.span, "call"))
        is_hopeless = cx.hopeless.get(site) is self.function or cx.inference.knows("inline", site)
        if not is_hopeless and not any(map(is_run_time, self.args)):
            if (known := self._attempt(site)) is not None:
                return known
        return self._inline(site)

    def _run_now(self) -> Value:
        if len(self.cx.frames) > limits.MAX_CALL_DEPTH:
            message = f"calls at compile time are more than {limits.MAX_CALL_DEPTH:,} deep"
            raise Runaway(CompileError("limit", message, self.at.span, "look for a recursion that never ends"))
        return self._run(Frame(self.function, self.at, -1))

    def _run_in_attempt(self) -> Value:
        cx, visits, span = self.cx, self.cx.frame.visits, self.at.span
        visit = visits[span] = visits.get(span, 0) + 1
        try:
            return self._recall_or_run()
        except NotConstant:
            cx.failed_calls.append((span, visit, self.function))
            raise

    def _recall_or_run(self) -> Value:
        cx = self.cx
        values = [self.closure, self.this or UNDEFINED, *self.args]
        given = None if cx.observer else answers.key_of(cx, values)
        if given is None:
            return self._run_now()
        key = given, tuple(self.type_args)
        if key in cx.answers:
            return cx.answers[key] or self._fail()
        try:
            result = self._run_now()
        except NotConstant:
            cx.answers[key] = None
            raise
        if answers.key_of(cx, [result]) is not None:
            cx.answers[key] = result
        return result

    def _fail(self) -> NoReturn:
        raise NotConstant("not-constant", "this call has no value at compile time", self.at)

    def _run_later(self) -> Value:
        """Runs an async function or a generator, only to find the kernels that it makes."""
        self.closure = exploring.as_found_later(self.cx, self.closure)
        return self._run_now()

    def _attempt(self, site: Site) -> Value | None:
        """Tries the call at compile time. None if it needs a thread's state."""
        cx = self.cx
        outer_owner, outer_began = cx.owner, cx.began
        began = cx.now()
        cx.static, cx.owner, cx.began = True, Attempt(site), began
        cx.failed_calls.clear()
        try:
            result = self._recall_or_run()
        except NotConstant:
            # Inlining comes to the same calls that were running, and each would fail in the same way.
            while cx.failed_calls:
                span, visit, function = cx.failed_calls.pop()
                site = cx.inference.site(site, (span, "call"), visit)
                cx.hopeless[site] = function
            return None
        finally:
            cx.static, cx.owner, cx.began = False, outer_owner, outer_began
        if closures := _closures_in(result, began, set()):
            # They may share the result's arrays, so those are not adopted. Writing one has the call inlined.
            return None if any(_keeps_state(cx, closure.function) for closure in closures) else result
        return _adopt(cx, result, began, site, self.at, {})

    def _inline(self, site: Site) -> Value:
        cx = self.cx
        self._refuse_recursion()
        label = ir.Label(self.closure.name or "call")
        frame = Frame(self.function, self.at, site, label)
        has_jumped, start = cx.has_jumped, len(cx.block)
        try:
            return self._run(frame)
        except (CompileError, Reported):
            # The search for more errors goes on, so the returns made so far still need a block to leave.
            cx.block[start:] = [ir.Block(self.at, label, cx.block[start:])]
            raise
        except Runaway as error:
            if error.until is not frame:
                raise
            return cx.known(cx.failed(error.diagnostic), self.at)
        finally:
            cx.has_jumped = has_jumped

    def _refuse_recursion(self) -> None:
        frames = self.cx.frames
        same = [frame for frame in frames if frame.function is self.function] if len(frames) > 16 else []
        if len(same) >= limits.MAX_INLINED_RECURSION:
            message = f"`{self.closure.name or 'this function'}` calls itself, and no compile-time condition ends that"
            help = "every call is inlined: write a loop, or count the depth down from a constant"
            raise Runaway(CompileError("recursion", message, same[1].call, help), until=same[0])
        if len(frames) > limits.MAX_CALL_DEPTH:
            raise Runaway(CompileError("limit", f"calls are more than {limits.MAX_CALL_DEPTH:,} deep", self.at.span))

    def _run(self, frame: Frame) -> Value:
        cx, function = self.cx, self.function
        cx.world.has_run.add(function)
        is_later = function.is_async or function.is_generator
        outer = cx.frame, cx.scope, cx.block
        scope = cx.scope = Scope(self.closure.scope, function, this=self.this, began=(len(cx.replaced), cx.loops))
        cx.frames.append(frame)
        cx.frame = frame
        frame.began = cx.now()
        if function in cx.world.factories:
            callers = cx.world.factory_callers.setdefault(function, set())
            callers.update(caller.call.span for caller in cx.frames if caller.call)
        try:
            if self.constructs:
                classes.start_instance(cx, self.constructs, scope)
            self._bind(scope)
            if self.constructs:
                classes.add_fields(cx, self.constructs, scope.this)
            frame.returns = typenames.resolve(cx, function.returns) if function.returns and not is_later else None
            frame.widens_to = self._in_signature(0)
            began, start = cx.now(), len(cx.block)
            if isinstance(function.body, tree.Block):
                if statements.run_body(cx, function.body.body):
                    self._fall_off(frame)
            elif cx.static and function in cx.world.makes_kernels:
                statements.run_one(cx, tree.Return(function.body.span, function.body))
            else:
                statements.leave(cx, function.body, cx.at(function.body))
        finally:
            cx.frames.pop()
            cx.frame, cx.scope, cx.block = outer
        if frame.spoiled:
            return cx.known(frame.spoiled, self.at)
        result = frame.results[0][1] if cx.static else self._merge(frame, began, start)
        if self.constructs and not is_undefined(result):
            raise cx.refuse("a constructor that returns a value", self.at, "write a function that makes it")
        return scope.this if self.constructs and scope.this else result

    def _fall_off(self, frame: Frame) -> None:
        end = self.function.span._replace(start=self.function.span.end - 1)
        if frame.returns is not None and find_layout(frame.returns) and not frame.spoiled:
            message = f"this function can end without returning its {frame.returns}"
            raise CompileError("type-mismatch", message, Position(end, frame.call), "add a `return` or a `default`")
        statements.leave(self.cx, None, Position(end, frame.call))

    def _merge(self, frame: Frame, began: int, start: int) -> Value:
        cx, results = self.cx, frame.results
        assert frame.label is not None
        cx.narrowing.meet(frame.at_returns)
        # A function whose only `return` is its last statement needs no block to jump out of.
        last = cx.block[-2] if len(cx.block) - start >= 2 else None
        if len(results) == 1 and isinstance(last, ir.Block) and last.body is results[0][0]:
            del cx.block[-2:]
            return results[0][1]
        body = cx.block[start:]
        del cx.block[start:]
        merge = Merge(cx, [arm for arm, _, _ in results], began, self.at)
        later = merge.join([value for _, value, _ in results] or [UNDEFINED], cx.inference.site(frame.site, "result"))
        merge.assign()
        cx.emit(ir.Block(self.at, frame.label, body))
        return later()

    def _bind(self, scope: Scope) -> None:
        cx, function, args = self.cx, self.function, self.args
        if function.name and isinstance(binding := cx.program.values.get(function.name), Binding):
            scope.slots[binding] = Slot(self.closure, cx.owner)
        if isinstance(self.this, Record) and not function.is_arrow:
            # `this` is a name for the object, even in `({ ... }).method()`.
            slots.give_name(cx, Slot(self.this, cx.owner), "this", self.at, is_argument=True)
        if function.type_params:
            inferred = typenames.TypeArguments(cx, function.type_params)
            for param, arg in zip(function.params, args, strict=False):
                if param.type and not param.rest:
                    inferred.match(param.type, arg)
            scope.types.update(inferred.found())
            typenames.bind_type_params(cx, scope, function.type_params, self.type_args)
        for index, param in enumerate(function.params):
            place = self.places[index] if index < len(args) else self.at
            shape = typenames.resolve(cx, param.type) if param.type else None
            value = args[index] if index < len(args) else UNDEFINED
            if param.rest:
                value = aggregates.new_array(cx, args[index:], cx.site(param), place)
            elif is_undefined(value) and param.default:
                value, place = cx.evaluate(param.default), cx.at(param.default)
            elif param.default:
                value = patterns.or_else(cx, value, ["undefined"], partial(cx.evaluate, param.default), place)
            elif index >= len(args) and not param.optional:
                raise CompileError("type-mismatch", f"this call lacks the argument `{param.target.span.text}`", place)
            if shape is None and isinstance(value, Record) and index < len(args):
                annotated.check_argument(cx, param, value, place)
            if shape and not (param.optional and is_undefined(value)):
                annotated.check_never(cx, param.type, value, place)
                value, shape = typed_as(cx, value, shape, param.type, place)
            elif shape is None and (expected := self._in_signature(1 + index)):
                value = widened(cx, value, expected, place)
            if shape and param.type and not cx.static and _is_assigned(cx, param):
                declared = typenames.resolve(cx, param.type)
                if param.optional or isinstance(declared, OptionalShape):
                    shape = declared if is_optional(declared) else OptionalShape(declared)
            patterns.bind(cx, param.target, value, shape)

    def _in_signature(self, position: int) -> Scalar | None:
        signature = self.closure.signature
        return signature[position] if position < len(signature) else None


def _is_assigned(cx: Context, param: tree.Element) -> bool:
    binding = cx.program.values.get(param.target) if isinstance(param.target, tree.Name) else None
    return isinstance(binding, Binding) and bool(binding.assignments)


def widened(cx: Context, value: Value, to: Scalar, at: Position) -> Value:
    """For a callback, whose types come from its function type. A value that is wider than that keeps its own type."""
    if isinstance(value, Union):
        return unions.changed(value, lambda option: widened(cx, option, to, at))
    if isinstance(value, Number | Choice | Shifted):
        fits = to is not BOOL and (to.is_float or not is_float(value))
    else:
        fits = isinstance(value, Typed) and isinstance(value.type, Scalar) and widens(value.type, to)
    return coercion.coerce(cx, value, to, at) if fits else value


def typed_as(
    cx: Context, value: Value, shape: Shape, written: tree.Type | None, at: Position
) -> tuple[Value, Shape | None]:
    """Converts an argument or a result to its declared type. Gives it, and the shape for its slot.

    A value from which a type parameter got its type counts as unannotated.
    """
    binding = cx.program.types.get(written.root) if isinstance(written, tree.TypeName) else None
    if isinstance(binding, Binding) and isinstance(binding.declaration, tree.TypeParam):
        if isinstance(value, Typed) and value.type is shape:
            return value, shape if value.type.is_narrow else None
        if isinstance(value, Typed) and isinstance(shape, Scalar) and value.type.is_exact:
            if shape.is_int and types.join_exact([value.type, shape]).declared is shape:
                return replace(value, expr=make.convert(value.expr, types.join_exact([value.type, shape]))), None
        if (constraint := binding.declaration.constraint) and isinstance(value, Text):
            conformance.check(cx, value, typenames.resolve(cx, constraint), at)
    if shape == VOID:
        return UNDEFINED, None
    converted = coercion.coerce(cx, value, shape, at)
    if isinstance(shape, OptionalShape) and not isinstance(value, Nothing):
        return converted, shape.inner
    return converted, shape


def _closures_in(value: Value, since: int, seen: set[Value]) -> list[Closure]:
    if isinstance(value, Closure):
        return [value] * (value.born > since)
    if not isinstance(value, Record | Array) or value.born < since or value in seen:
        return []
    seen.add(value)
    return [found for slot in slots_of(value).values() for found in _closures_in(slot.value, since, seen)]


def _keeps_state(cx: Context, function: tree.Function) -> bool:
    """Whether it assigns to a variable of a function around it, which must then be a variable of the kernel."""
    if function not in cx.world.keeps_state:
        nodes = set(tree.walk(function))
        bindings = (cx.program.values.get(node) for node in nodes if isinstance(node, tree.Name))
        cx.world.keeps_state[function] = any(
            isinstance(binding, Binding) and binding.function not in nodes and not nodes.isdisjoint(binding.assignments)
            for binding in bindings
        )
    return cx.world.keeps_state[function]


def _adopt(cx: Context, value: Value, since: int, site: Site, at: Position, adopted: dict[Value, Value]) -> Value:
    """Gives the kernel its own version of each record and array that a compile-time call made, which it can change."""
    if not isinstance(value, Record | Array) or value.born < since or not isinstance(value.identity.owner, Attempt):
        return value
    if value not in adopted:
        adopted[value] = Unknown(CompileError("unsupported", "this record holds itself", at).diagnostic)

        def own(key: Key, slot: Slot) -> Slot:
            inner = cx.inference.site(site, "adopted", key)
            return slots.new_slot(cx, _adopt(cx, slot.value, since, inner, at, adopted), inner, at, slot.shape)

        result: Value
        if isinstance(value, Array) and isinstance(value.element, types.Scalar) and _is_blank(value):
            result = aggregates.zeros(cx, types.Array(value.element, len(value.slots)), site, at)
        else:
            made = {key: own(key, slot) for key, slot in slots_of(value).items()}
            result = aggregates.like(cx, value, made, cx.new_identity())
        adopted[value] = aggregates.inherit_kind(result, value)
    return adopted[value]


def _is_blank(array: Array) -> bool:
    values = [slot.value for slot in array.slots]
    return bool(values) and all(is_scalar(value) and is_zero(constant_of(value)) for value in values)
