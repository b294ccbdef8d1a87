"""Finds where the search for kernels must start.

A call of `kernel` that uses a function's parameters has no value until that function is called. The function is then a
factory, and each call of it is treated like a call of `kernel`. A call that needs no caller of its own is a root.
"""

from __future__ import annotations

from collections.abc import Iterator

from tsuba.diagnostics import Position, Span
from tsuba.intrinsics import LANG
from tsuba.parse import tree
from tsuba.resolve import Binding, External, Program

_MAKERS = tuple(External(LANG, name) for name in ("kernel", "routine", "overloads"))
_MOST_CURRIED_CALLS = 8
_CHOOSES = (tree.Index, tree.Conditional, tree.Binary)
_HOLDS_ITS_PARTS = (
    tree.ArrayLiteral, tree.ObjectLiteral, tree.Property, tree.Spread, tree.Cast, tree.Conditional, tree.Instantiation,
)  # fmt: skip


class KernelSites:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.calls: set[tree.Node] = set()
        self.around_calls: set[tree.Node] = set()
        """The calls, and every node that holds one."""
        self.factories: set[tree.Node] = set()
        self.roots: dict[tree.Node, None] = {}
        self.holders: dict[Binding, None] = {}
        """The constants that may hold kernels."""
        self._named: dict[Binding, tree.Function] = {}
        self._followed: set[tuple[Binding, int]] = set()
        self._pending: list[tuple[tree.Node, int]] = []
        for name, referent in program.values.items():
            if referent in _MAKERS or (isinstance(referent, External) and referent == (LANG, "*")):
                use = name if referent in _MAKERS else program.parent(name)
                if isinstance(use, tree.Expr) and program.referent(use) in _MAKERS:
                    self._pending.append((use, 0))
        while self._pending:
            self._follow_maker(*self._pending.pop())

    def handed_on(self) -> Iterator[tuple[tree.Expr, tree.Function]]:
        """Each use of a factory with parameters that stores it, or passes it to other code."""
        for binding, factory in self._named.items():
            for use in binding.uses if factory.params else ():
                node, outer = self.widest(use)
                is_passed = isinstance(outer, tree.Call | tree.New) and node is not outer.callee
                is_stored = isinstance(outer, tree.Assign | tree.Element | tree.ForEach | tree.Property)
                if (is_passed or is_stored) and not _is_detail(node):
                    yield use, factory

    def chosen_calls(self) -> Iterator[tuple[tree.Call, tree.Function]]:
        """Each call such as `table[key](8)` or `(big ? a : b)(8)`, with each factory that it may run."""
        for named, factory in self._named.items():
            holders = [(named, False)] if factory.params or factory.type_params else []
            for holder, was_chosen in holders:
                for use in holder.uses:
                    node, outer = self.widest(use)
                    is_chosen = was_chosen or any(isinstance(part, _CHOOSES) for part in tree.walk(node))
                    if isinstance(outer, tree.Call) and node is outer.callee and is_chosen:
                        yield outer, factory
                    elif isinstance(outer, tree.Declarator):
                        aliases = ((alias, is_chosen) for alias in self.declared_by(outer.target))
                        holders += [alias for alias in aliases if alias not in holders]

    def _follow_maker(self, use: tree.Node, steps: int) -> None:
        """Follows an expression that makes kernels when it is called. With `steps` of 1, `use()()` does, and so on."""
        node, outer = self.widest(use)
        if isinstance(outer, tree.Call):
            self._add_call(outer, steps)
        elif isinstance(outer, tree.Declarator) and node is outer.value:
            self._follow_uses(outer.target, steps)
        elif (function := self._returned_by(node, outer)) is not None:
            self._make_factory(function, steps + 1)

    def _follow_uses(self, target: tree.Node, steps: int) -> None:
        for binding in self.declared_by(target):
            if (binding, steps) not in self._followed and steps <= _MOST_CURRIED_CALLS:
                self._followed.add((binding, steps))
                self._pending.extend((use, steps) for use in binding.uses)

    def _add_call(self, call: tree.Call, steps: int) -> None:
        if steps:
            self._pending.append((call, steps - 1))
        if call in self.calls:
            return
        self.calls.add(call)
        node: tree.Node | None = call
        while node is not None and node not in self.around_calls:
            self.around_calls.add(node)
            node = self.program.parent(node)
        self._place(call)

    def _place(self, start: tree.Node) -> None:
        """Makes a call a root, or else moves outward to the loop or function that it needs."""
        node, outer = self.widest(start) if isinstance(start, tree.Expr) else (start, None)
        needed = self._innermost_need(node)
        returner = self._returned_by(node, outer)
        if isinstance(needed, tree.Function):
            self._make_factory(needed, 0)
        elif needed is not None:
            self._place(needed)
        elif not (returner and self._make_factory(returner, 0, if_called=True) and self._has_choice(returner)):
            self.roots[node] = None
            if isinstance(outer, tree.Declarator):
                self._hold(outer)

    def _make_factory(self, function: tree.Function, steps: int, *, if_called: bool = False) -> bool:
        """Makes the function a factory, so that its calls are followed. Tells whether anything calls it."""
        node, outer = self.widest(function)
        if isinstance(outer, tree.FunctionDecl | tree.Declarator):
            target = outer.name if isinstance(outer, tree.FunctionDecl) else outer.target
            self.factories.add(function)
            if node is function and not steps:
                self._named |= dict.fromkeys(self.declared_by(target), function)
            self._follow_uses(target, steps)
            uses = (use for binding in self.declared_by(target) for use in binding.uses)
            return any(isinstance(self.widest(use)[1], tree.Call) for use in uses)
        if isinstance(outer, tree.Call) and not (if_called and self.program.referent(outer.callee) is not None):
            self._add_call(outer, steps)
            return True
        if (returner := self._returned_by(node, outer)) is not None:
            self.factories.add(function)
            return self._make_factory(returner, steps + 1, if_called=if_called)
        if not if_called:
            self.roots[function] = None
        return False

    def _hold(self, declarator: tree.Declarator) -> None:
        """Notes the constants that it declares as holders of kernels, and those that are declared from them."""
        pending = [declarator]
        while pending:
            for binding in self.declared_by(pending.pop().target):
                if binding not in self.holders and binding.kind == "const":
                    self.holders[binding] = None
                    outers = (self.widest(use) for use in binding.uses)
                    made = (
                        outer for node, outer in outers if isinstance(outer, tree.Declarator) and not _is_detail(node)
                    )
                    # One that depends on a function's parameters has no value until that is called.
                    pending += [outer for outer in made if self._innermost_need(outer) is None]

    def widest(self, node: tree.Node) -> tuple[tree.Node, tree.Node | None]:
        """The largest expression that only wraps, holds or chooses this one, such as `[x][0]`, and its parent."""
        while True:
            outer = self.program.parent(node)
            looks_into = isinstance(outer, tree.Member | tree.Index) and outer.object is node
            in_class = isinstance(outer, tree.Property) and isinstance(self.program.parent(outer), tree.Class)
            if in_class or (looks_into and getattr(outer, "name", "") in ("launch", "spec")):
                return node, outer
            if not (
                looks_into or isinstance(outer, _HOLDS_ITS_PARTS) or getattr(outer, "op", "") in ("&&", "||", "??")
            ):
                return node, outer
            assert outer is not None
            node = outer

    def _returned_by(self, node: tree.Node, outer: tree.Node | None) -> tree.Function | None:
        if isinstance(outer, tree.Function):
            return outer if outer.body is node else None
        around = self.program.ancestors(outer) if isinstance(outer, tree.Return) else ()
        return next((outer for outer in around if isinstance(outer, tree.Function)), None)

    def _has_choice(self, function: tree.Function) -> bool:
        """Whether running it may leave some of its kernels unmade."""
        body = function.body
        return isinstance(body, tree.Block) and any(
            isinstance(statement, tree.If | tree.Switch) for statement in body.body
        )

    def _innermost_need(self, start: tree.Node) -> tree.Node | None:
        """The function or loop around `start` that must be running for it to have a value."""
        around = [outer for outer in self.program.ancestors(start) if not isinstance(outer, tree.Module)]
        if not any(isinstance(outer, tree.Function | tree.For | tree.ForEach) for outer in around):
            return None
        needs, seen, pending = set(), set(), [start]
        while pending:
            for binding in self.mentioned_in(pending.pop()):
                if binding in seen or binding.scope not in around:
                    continue
                seen.add(binding)
                if (
                    binding.kind in ("param", "type-param")
                    or binding.assignments
                    or binding.mutation
                    or isinstance(binding.scope, tree.ForEach)
                ):
                    needs.add(binding.scope if isinstance(binding.scope, tree.For | tree.ForEach) else binding.function)
                else:
                    pending.append(binding.declaration)
        return next((outer for outer in around if outer in needs), None)

    def mentioned_in(self, node: tree.Node) -> Iterator[Binding]:
        values, types = self.program.values, self.program.types
        for name in tree.walk(node):
            if isinstance(name, tree.Name) and isinstance(binding := values.get(name) or types.get(name), Binding):
                yield binding

    def declared_by(self, target: tree.Node) -> list[Binding]:
        names = set(tree.walk(target))
        return [found for found in self.mentioned_in(target) if found.name in names]


def origin_of(program: Program, at: Position) -> tuple[Span, ...]:
    """The calls that Node's stack will show when the host makes this kernel, innermost first.

    Each span is the part of a call that a stack frame may point to: `build(` in `library.build(32)`. The chain ends at
    a callback, an async function or a generator, as the host may run those after their callers have returned.
    """
    chain = []
    for span in (at.span, *at.callers()):
        if (call := _call_at(program, span)) is None:
            break
        chain.append(frame_span(call))
        function = next((outer for outer in program.ancestors(call) if isinstance(outer, tree.Function)), None)
        if function and (function.is_async or function.is_generator):
            break
    return tuple(chain)


def frame_span(call: tree.Call) -> Span:
    start = call.callee.object.span.end if isinstance(call.callee, tree.Member) else call.span.start
    return Span(call.span.source, start, call.args[0].span.start if call.args else call.span.end)


def _call_at(program: Program, span: Span) -> tree.Call | None:
    around: list[tree.Node] = [module.syntax for module in program.modules if module.source is span.source]
    for node in around:
        if isinstance(node, tree.Call) and node.span == span:
            return node
        around += (child for child in node.children() if child.span.start <= span.start < child.span.end)
    return None


def _is_detail(node: tree.Node) -> bool:
    return isinstance(node, tree.Member) and node.name in ("name", "length")
