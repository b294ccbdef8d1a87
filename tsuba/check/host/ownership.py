"""Follows the buffers of one function or module body through its expressions.

`control` walks the statements, `lives` records what happens to each buffer as facts, and `graph` finds which facts can
meet. Code that is not understood is assumed to take over the buffers that it is given and to free none of them, so it
never causes an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tsuba.check.host import effects
from tsuba.check.host.annotations import borrows
from tsuba.check.host.buffers import (
    COPIES,
    COPYING_METHODS,
    DESCRIPTIONS,
    LATE_COPIES,
    SAME_BUFFER,
    Buffers,
    is_element,
)
from tsuba.check.host.conditions import Constant, constant_of, term_of
from tsuba.check.host.control import Control, Exit, Unfollowed
from tsuba.check.host.graph import Block, Change, Event, Store
from tsuba.check.host.known import NEVER_RUN, initial_value, is_fixed, is_opaque, method_of, parameters, uncast
from tsuba.check.host.lives import Held, Life, Lives, Region, Scope
from tsuba.diagnostics import Note, Report, Span
from tsuba.parse import tree
from tsuba.resolve import Binding
from tsuba.resolve.scopes import split_pattern

_USING_METHODS = frozenset({*COPYING_METHODS, *SAME_BUFFER, "subarray", "toGpuAsync"})
_REMOVING_METHODS = frozenset({"pop", "shift", "splice", "clear", "delete", "fill"})


def check_ownership(
    buffers: Buffers, body: tree.Function | tree.Module, report: Report, *, is_region: bool, is_linear: bool
) -> set[tree.Function]:
    """Gives the callbacks of the regions inside the body, which were checked as part of it."""
    found = Report()
    with suppress(Unfollowed):
        walk = _Ownership(buffers, body, found, is_linear)
        if is_region and isinstance(body, tree.Function):
            walk.region_body(body)
        else:
            walk.body(body)
        walk.graph.solve()
        report.extend(found)
        return walk.bodies
    return set()


class _Ownership(Control):
    def __init__(self, buffers: Buffers, root: tree.Function | tree.Module, report: Report, is_linear: bool) -> None:
        super().__init__(buffers.known)
        self.bodies: set[tree.Function] = set()
        self._root = root if isinstance(root, tree.Function) else None
        self._buffers = buffers
        self._is_linear = is_linear
        self._lives = Lives(self.graph, report)
        self._region: Region | None = None
        self._variables: dict[Binding, Held] = {}
        self._contents: dict[Binding, list[Held]] = {}
        """The buffers of regions that were last stored in each local. Any use of it may remove them, so clears this."""

    # Scopes

    def close_scope(self, scope: Scope, exit: Exit, at: Span) -> None:
        for life, name in scope.usings.items():
            self._lives.free(life, Note("`using` frees it when its block ends", name.span))
        if scope.made:
            # Any call may throw. If those exits counted, every buffer that is not declared with `using` would leak.
            if exit.kind != "fault":
                self._lives.require_claimed(scope, at)
            self.graph.add(Change([scope.unclaimed]))

    def region_body(self, function: tree.Function) -> None:
        outer, self._region = self._region, Region(function)
        self.bodies.add(function)
        self.body(function)
        self._lives.end_region(self._region)
        self._region = outer

    def give_away(self, values: list[Held]) -> None:
        for held in values:
            self._lives.hand_on(held.life)

    def give_back(self, values: list[Held]) -> None:
        for held in values:
            if self._region and held.life.region is self._region:
                self._lives.escape(held, "is returned from")
            elif name := next((scope.usings[held.life] for scope in self.scopes() if held.life in scope.usings), None):
                self._lives.returned_from_using(held, name)
        self._use(values)
        self.give_away(values)

    def _use(self, values: list[Held]) -> None:
        for held in values:
            if held.form != "perhaps":
                self._lives.use(held)

    def learn(self, test: tree.Expr, values: list[Held]) -> tuple[list[Event], list[Event]]:
        if isinstance(test, tree.Member) and test.name == "freed" and (binding := self.known.binding(test.object)):
            life = self._variable(binding).life
            return [Change([life.unclaimed])], [Change([life.freed])]
        # If the test is false, the value was null or undefined, so there is nothing to free.
        return [], [Change([held.life.unclaimed]) for held in values]

    # Variables

    def _variable(self, binding: Binding) -> Held:
        if binding not in self._variables:
            self._variables[binding] = Held(Life(names=[binding]), binding.name)
            value = initial_value(binding)
            if value and (other := self.known.binding(uncast(value))) and is_fixed(other):
                self._variables[binding] = self._variable(other)
        return self._variables[binding]

    def _name(self, node: tree.Expr, binding: Binding) -> list[Held]:
        self._lives.seen.add(node)
        inside = [Held(held.life, node, "perhaps") for held in self._contents.pop(binding, ())]
        is_local = binding.function is self._root or binding.function in self.bodies
        if not is_fixed(binding) and not is_local:
            return inside
        return [self._variable(binding)._replace(node=node), *inside]

    def declare(self, target: tree.Target, initial: tree.Expr | None, kind: str, *, is_exported: bool) -> None:
        values = self.value(initial) if initial else []
        binding = self.known.binding(target)
        if binding is None or not isinstance(target, tree.Name):
            self.give_away(values)
            return self.overwrite(target)
        self._lives.seen.add(target)
        same = values[0] if values and values[0].form in ("itself", "slice") else None
        if same and is_fixed(binding) and all(map(is_fixed, same.life.names[:1])):
            same.life.names.append(binding)
            self._variables[binding] = same
            self._contents[binding] = values[1:]
        else:
            self._variables.setdefault(binding, Held(Life(names=[binding]), target))
            self._set(binding, values, constant_of(self.known, initial) if initial else Constant(None))
        life, _, form = self._variables[binding]
        if kind.endswith("using") and form == "itself" and self._buffers.place(target):
            next(self.scopes()).usings[life] = target
        if is_exported:
            self._lives.hand_on(life)
        return None

    def _set(self, binding: Binding, values: list[Held], constant: Constant | None) -> None:
        self.give_away(values)
        self._lives.renew(self._variable(binding).life)
        self.graph.add(Store(binding, None if is_fixed(binding) else constant))
        self._contents[binding] = _of_regions(values)

    def overwrite(self, target: tree.Target) -> None:
        for leaf in split_pattern(target)[0]:
            self._store(leaf, [], None)

    def _store(self, target: tree.Expr, values: list[Held], constant: Constant | None) -> None:
        if isinstance(target, tree.Member) and target.name == "length":
            self._lives.take_back(target.object)
        self._lives.take_back(target)
        if binding := self.known.binding(target):
            self._lives.seen.add(target)
            self._set(binding, values, constant)
        else:
            self.value(target)
            if (term := term_of(self.known, target)) is not None:
                self.graph.add(Store(term, constant))
        self._keep(target, values)

    def _keep(self, where: tree.Expr, values: list[Held]) -> None:
        self.give_away(values)
        root = effects.root_of(where)
        for held in _of_regions(values):
            assert held.life.region
            if effects.outlives(self.known, root, held.life.region.body):
                self._lives.store_outside(held, held.life.region, where)
            elif binding := self.known.binding(root):
                self._contents[binding] = [held]

    def _assign(self, node: tree.Assign) -> list[Held]:
        target = uncast(node.target) if isinstance(node.target, tree.Expr) else None
        if node.op in ("&&=", "||=", "??=") and target:
            with self.sometimes():
                self._store(target, self.value(node.value), None)
        elif node.op == "=" and target:
            values = self.value(node.value)
            self._store(target, values, constant_of(self.known, node.value))
            return [held._replace(form="perhaps") for held in values]
        else:
            self.give_away(self.value(node.value))
            self.overwrite(node.target)
        return []

    # Expressions

    def value(self, expr: tree.Expr) -> list[Held]:
        if binding := self.known.binding(expr):
            return self._name(expr, binding)
        match expr:
            case tree.Call():
                return self._call(expr, awaited=False)
            case tree.Member() | tree.Index():
                self._access(expr)
            case tree.Cast() if not is_opaque(expr):
                return self.value(expr.value)
            case tree.Unary(op="await"):
                operand = uncast(expr.operand)
                values = self._call(operand, awaited=True) if isinstance(operand, tree.Call) else self.value(operand)
                self.may_throw(expr)
                return values
            case tree.Unary(op="delete", operand=target) | tree.Update(target=target):
                self.overwrite(target)
            case tree.Unary():
                self.value(expr.operand)
            case tree.Assign():
                return self._assign(expr)
            case tree.Binary():
                return self._binary(expr)
            case tree.Conditional():
                values = self._choice(expr.test, expr.then, expr.otherwise)
                if not self._buffers.is_new(expr):
                    return values
                self.give_away(values)
                return [self._make(expr)]
            case tree.ArrayLiteral():
                return self._literal(expr.items)
            case tree.ObjectLiteral():
                return self._literal([part for member in expr.members for part in _parts(member)])
            case tree.Template(tag=None):
                self._values(expr.values)
            case tree.Unreadable():
                raise Unfollowed
            case tree.Function() | tree.Class():
                pass
            case _:
                self.give_away(self._values([child for child in expr.children() if isinstance(child, tree.Expr)]))
                if isinstance(expr, tree.Yield) or (isinstance(expr, tree.New) and effects.may_throw(self.known, expr)):
                    self.may_throw(expr)
        return []

    def _values(self, exprs: Sequence[tree.Expr]) -> list[Held]:
        values = []
        for expr in exprs:
            values += self.value(expr)
        return values

    def _literal(self, items: Sequence[tree.Expr]) -> list[Held]:
        return [held if held.form == "perhaps" else held._replace(form="inside") for held in self._values(items)]

    def _access(self, node: tree.Member | tree.Index) -> None:
        values = self.value(node.object)
        if isinstance(node, tree.Index):
            self.value(node.index)
        is_content = is_element(self.known, node) if isinstance(node, tree.Index) else node.name == "array"
        place = self._buffers.place(node.object) if is_content else None
        # On a device this is already the error `host-access`.
        if is_content and not (place and place.memory == "device"):
            self._use([held for held in values if held.form != "inside"])
        is_plain = is_content or (isinstance(node, tree.Member) and node.name in DESCRIPTIONS)
        self.give_away([held for held in values if not is_plain or held.form == "inside"])

    def _binary(self, node: tree.Binary) -> list[Held]:
        if node.op in ("&&", "||"):
            return self._choice(node.left, *((node.right, None) if node.op == "&&" else (None, node.right)))
        left = self.value(node.left)
        if node.op == "??":
            with self.sometimes():
                left += self.value(node.right)
            return _perhaps(left)
        right = self.value(node.right)
        if node.op in ("===", "!==", "==", "!="):
            # As in `if (a !== b) deviceFree(a)`: what is freed may depend on the answer.
            self.give_away(left + right)
        return right if node.op == "," else []

    def _choice(self, test: tree.Expr, then: tree.Expr | None, otherwise: tree.Expr | None) -> list[Held]:
        """A missing branch has the value of the test."""
        yes, no, after = Block(), Block(), Block()
        tested = self.test(test, yes, no)
        values = tested if then is None else []
        for block, branch in ((yes, then), (no, otherwise)):
            self.graph.start(block)
            values += self.value(branch) if branch else []
            self.graph.lead_to(after)
        self.graph.start(after)
        return _perhaps(values)

    # Calls

    def _call(self, call: tree.Call, *, awaited: bool) -> list[Held]:
        name = self.known.tsuba_name(call.callee)
        if name in NEVER_RUN:
            return []
        if name == "region" and call.args and isinstance(body := uncast(call.args[0]), tree.Function):
            if not body.is_generator and (awaited or not body.is_async):
                self.region_body(body)
            return []
        if name == "deviceFree" and len(call.args) == 1:
            self._free(self.value(call.args[0]), call, once=True)
            return []
        if released := effects.released_by(self._buffers, call):
            self._free(self.value(released), call, once=isinstance(call.callee, tree.Member))
            return []
        result = self._apply(call, name)
        if effects.never_returns(self.known, call):
            self.leave(Exit("fault"), call.span)
        elif effects.ends_process(self.known, call):
            self.graph.lead_to()
        elif effects.may_throw(self.known, call):
            self.may_throw(call)
        place = self._buffers.place(call, awaited=awaited)
        return result or ([self._make(call)] if place and place.is_new else [])

    def _make(self, expr: tree.Expr) -> Held:
        life = Life(expr.span, self._region)
        self._lives.renew(life)
        if self._is_linear and self._region is None:
            self._lives.owe(life, next(self.scopes()))
        return Held(life, expr)

    def _free(self, values: list[Held], call: tree.Call, *, once: bool) -> None:
        self.give_away(values)
        for held in values:
            if held.form == "itself" and once:
                self._lives.free_once(held, call)
            elif held.form == "itself":
                self._lives.free(held.life, Note("freed here", call.span))

    def _apply(self, call: tree.Call, name: str | None) -> list[Held]:
        """Passes the arguments. Gives the receiver if the method returns it, as `fill` does."""
        receiver, method = method_of(call)
        if receiver is None or self.known.binding(call.callee):
            owner = []
            self.give_away(self.value(call.callee))
        else:
            owner = self.value(receiver)
        given = {arg: self.value(arg) for arg in call.args}
        values = [held for passed in given.values() for held in passed]
        buffer = [held for held in owner if held.form in ("itself", "slice")]
        if receiver and method in _USING_METHODS:
            self._use(buffer)
            if self._buffers.place(receiver):
                self._use(values)
                if method == "subarray":
                    return [held._replace(form="slice") for held in buffer]
                return buffer if method in SAME_BUFFER else []
        if method not in DESCRIPTIONS:
            self.give_away(owner)
        if name in COPIES or name in LATE_COPIES or self._buffers.is_launch(call):
            self._use(values)
        elif function := self.known.function(call.callee):
            self._pass(function, given)
        elif receiver and effects.stores_arguments(self.known, receiver, method):
            self._keep(receiver, [held for held in owner if held.form == "perhaps"] + values)
        elif effects.is_graph_task(self.known, call):
            self._use(values)
            self.give_away(values)
        elif not (receiver and self.known.is_global(receiver, "console")):
            self.give_away(values)
        if receiver and method in _REMOVING_METHODS:
            self._lives.take_back(receiver)
        return []

    def _pass(self, function: tree.Function, given: dict[tree.Expr, list[Held]]) -> None:
        for param, arg in parameters(function, list(given)):
            if given[arg] and effects.needs_buffer(self.known, param):
                self._use([held for held in given[arg] if held.form != "inside"])
            if borrows(self.known, param.type):
                del given[arg]
        for values in given.values():
            self.give_away(values)


def _parts(member: tree.Property | tree.Spread) -> list[tree.Expr]:
    return [member] if isinstance(member, tree.Spread) else [part for part in (member.key, member.value) if part]


def _of_regions(values: list[Held]) -> list[Held]:
    """The first buffer of each region: one is enough for an error."""
    return list({held.life.region: held for held in reversed(values) if held.life.region}.values())


def _perhaps(values: list[Held]) -> list[Held]:
    """For a value that may be any of these. Only a buffer that was made here can leak or escape, so only those stay."""
    return [held._replace(form="perhaps") for held in values if held.life.made]
