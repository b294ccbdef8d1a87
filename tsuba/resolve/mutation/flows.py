"""Reads the syntax into the graph: where the value of each expression goes, and what is written to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tsuba.diagnostics import Span
from tsuba.parse import tree
from tsuba.resolve.binder import imported_path
from tsuba.resolve.model import TILES, Binding, External, Module, Referent, takes_kernel_body
from tsuba.resolve.mutation.builtins import Builtins
from tsuba.resolve.mutation.graph import UNKNOWN_KEY, Call, Cell, Kind, Object
from tsuba.resolve.names import Names, constant_key, property_name
from tsuba.resolve.scopes import split_pattern

_LONGEST_TUPLE = 8
"""The elements of a longer array are not told apart, so that a long table costs no more than a short one."""


class _Frame(NamedTuple):
    """The function that an expression is in."""

    function: tree.Function | None
    closure: Object
    outer: _Frame | None
    this: Cell
    arguments: Cell
    result: Cell


class MutationAnalysis:
    def __init__(self, names: Names, targets: Mapping[tree.String, Referent]) -> None:
        self._names = names
        self._targets = targets
        self._builtins = Builtins()
        self._graph = self._builtins.graph
        self._top = _Frame(None, Object("function"), None, Cell(), Cell(), Cell())
        self._pending: list[tuple[tree.Node, _Frame, Cell]] = []
        self._variables: dict[Binding | Module, Cell] = {}
        self._uncalled: dict[Binding, tuple[tree.Node, _Frame, Cell]] = {}
        """Functions that no host code has named so far. Those that only kernels use are never read."""
        self._named: set[Referent] = set()
        self._literals: dict[Cell, dict[Kind, Object]] = defaultdict(dict)
        self._thrown = Cell()
        self._graph.copy(self._graph.foreign.cell, self._thrown)
        self._unused = Cell()
        """Stands for the value of a statement, and of anything else that goes nowhere."""

    def add(self, modules: list[Module]) -> None:
        """Sets `Binding.mutation`, in the modules that were added before too."""
        if not modules:
            return
        for module in modules:
            self._visit(module.syntax.body, self._top)
            self._namespace(module.exports, self._variable(module))
        while self._pending:
            self._read(*self._pending.pop())
        self._graph.solve(Span(modules[0].source, 0, 0))
        self._graph.blame()

    def may_hold_data(self, binding: Binding) -> bool:
        held = self._variable(binding).objects
        return any(found.kind != "function" or found.captured for found in held if found.kind != "builtin")

    def _value(self, node: tree.Node | None, frame: _Frame, target: Cell | None = None) -> Cell:
        """The cell to which the node's value goes."""
        target = target or Cell()
        if node is not None and not isinstance(node, tree.Number | tree.String | tree.Type):
            self._pending.append((node, frame, target))
        return target

    def _visit(self, nodes: Iterable[tree.Node | None], frame: _Frame) -> None:
        for node in nodes:
            if type(node) is not tree.Name:
                self._value(node, frame, self._unused)

    def _read(self, node: tree.Node, frame: _Frame, target: Cell) -> None:
        graph = self._graph
        if target is self._unused and isinstance(node, tree.Expr) and type(node) is not tree.Binary:
            target = Cell()
        match node:
            case tree.Name() | tree.Member() | tree.Index() if referent := self._names.referent(node):
                graph.copy(self._use(referent, frame), target)
            case (
                tree.FunctionDecl(name=name, function=function)
                | tree.Declarator(target=tree.Name() as name, value=tree.Function() as function)
            ):
                self._declare_function(name, function, frame)
            case tree.Name(name="arguments"):
                graph.copy(frame.arguments, target)
            case tree.Name():
                graph.copy(self._builtins.named(node.name).cell if node.name != "undefined" else Cell(), target)
            case tree.Member() | tree.Index():
                graph.load(self._object_of(node, frame), property_name(node), target)
            case tree.Binary(op="&&" | "||" | "??" | ","):
                self._value(node.left, frame, target if node.op in ("||", "??") else self._unused)
                self._value(node.right, frame, target)
            case tree.Call() | tree.New():
                self._call(node, frame, target)
            case tree.Declarator():
                self._assign(node.target, self._value(node.value, frame), frame)
                if not isinstance(node.target, tree.Name):
                    graph.siblings.append([self._declared(name) for name in split_pattern(node.target)[0]])
            case tree.Assign(op="=" | "&&=" | "||=" | "??="):
                value = self._value(node.value, frame)
                self._assign(node.target, value, frame)
                graph.copy(value, target)
                self._value(node.target if node.op != "=" else None, frame, target)
            case tree.Assign(target=place) | tree.Update(target=place) | tree.Unary(op="delete", operand=place):
                self._assign(place, Cell(), frame)
                self._visit([node.value] if isinstance(node, tree.Assign) else [], frame)
            case tree.Cast(value=inner) | tree.Instantiation(value=inner) | tree.Unary(op="await", operand=inner):
                self._value(inner, frame, target)
            case tree.Conditional():
                self._visit([node.test], frame)
                self._value(node.then, frame, target)
                self._value(node.otherwise, frame, target)
            case tree.Keyword(word="this" | "super"):
                graph.copy(self._this(frame), target)
            case tree.ArrayLiteral():
                self._array(node, frame, self._literal("array", target))
            case tree.ObjectLiteral():
                self._members(node.members, frame, self._literal("record", target))
            case tree.Function():
                self._function(node, frame, target)
            case tree.Class():
                self._class(node, frame, target)
            case tree.ClassDecl():
                self._value(node.value, frame, self._declared(node.name))
            case tree.Template(tag=tree.Expr() as tag):
                self._call(tree.Call(node.span, tag, [], [tree.Hole(node.span), *node.values], False), frame, target)
            case tree.Return():
                self._value(node.value, frame, frame.result)
            case tree.Yield():
                # A generator is followed as an array of what it yields, and of what its `next` is given.
                value = self._value(node.value, frame)
                is_delegating = node.span.text.removeprefix("yield").lstrip().startswith("*")
                yielded = graph.array(graph.load(value, None) if is_delegating else value)
                graph.copy(yielded, frame.result)
                graph.load(yielded, None, target)
            case tree.ForEach():
                iterable = self._value(node.iterable, frame)
                self._assign(node.target, Cell() if node.op == "in" else graph.load(iterable, None), frame)
                self._visit([node.body], frame)
            case tree.Throw():
                self._value(node.value, frame, self._thrown)
            case tree.Try(caught=caught) if caught:
                self._assign(caught, self._thrown, frame)
                self._visit((node.body, node.handler, node.finalizer), frame)
            case tree.Namespace() | tree.Enum() if isinstance(binding := self._names.referent(node.name), Binding):
                self._namespace(binding.members, self._variable(binding))
                self._visit(node.children(), frame)
            case tree.Ambient():
                for name in node.names:
                    graph.copy(self._graph.foreign.cell, self._declared(name))
            case tree.Unreadable():
                for name in node.names:
                    self._graph.give_away(self._value(name, frame), name.span)
                graph.copy(self._graph.foreign.cell, target)
            case tree.Import() | tree.ExportList() | tree.TypeDecl():
                pass
            case _:
                self._visit(node.children(), frame)

    # Variables

    def _variable(self, owner: Binding | Module) -> Cell:
        if owner not in self._variables:
            self._variables[owner] = Cell(owner if isinstance(owner, Binding) else None)
        return self._variables[owner]

    def _declared(self, name: tree.Expr) -> Cell:
        binding = self._names.referent(name)
        return self._variable(binding) if isinstance(binding, Binding) else Cell()

    def _use(self, referent: Referent, frame: _Frame) -> Cell:
        """Host code names it. If that is a function, or a namespace of them, its body now counts."""
        if referent not in self._named:
            self._named.add(referent)
            if isinstance(referent, Binding) and referent in self._uncalled:
                self._pending.append(self._uncalled.pop(referent))
            for member in (
                referent.exports if isinstance(referent, Module) else getattr(referent, "members", {})
            ).values():
                self._use(member, self._top)
        return self._cell_of(referent, frame)

    def _cell_of(self, referent: Referent, frame: _Frame) -> Cell:
        if isinstance(referent, Binding) and referent.function not in (None, frame.function) and frame.outer:
            # A closure reads an outer variable through a cell of its own, which tells its writes from its maker's.
            captured = frame.closure.captured
            if referent not in captured:
                captured[referent] = Cell(owner=frame.closure)
                self._graph.copy(self._cell_of(referent, frame.outer), captured[referent])
            return captured[referent]
        if isinstance(referent, Binding | Module):
            return self._variable(referent)
        if not isinstance(referent, External) or not referent.module.startswith(("@tsuba/", "node:")):
            return self._graph.foreign.cell
        module = "@tsuba" if referent.module.startswith("@") else referent.module
        path = module if referent.name in ("*", "default") else f"{module}.{referent.name}"
        return self._builtins.named(path.removeprefix("node:buffer.")).cell

    def _this(self, frame: _Frame) -> Cell:
        """An arrow captures `this` as it does a variable, so one that writes to it is a closure with state."""
        if frame.outer is None or frame.this is not frame.outer.this:
            return frame.this
        captured = frame.closure.captured
        if None not in captured:
            captured[None] = Cell(owner=frame.closure)
            self._graph.copy(self._this(frame.outer), captured[None])
        return captured[None]

    def _namespace(self, members: Mapping[str, Referent], target: Cell) -> None:
        made = self._literal("namespace", target)
        for name, referent in members.items():
            self._graph.copy(self._cell_of(referent, self._top), self._graph.field(made, name))

    def _assign(self, place: tree.Target, value: Cell, frame: _Frame) -> None:
        """Declares or assigns."""
        if isinstance(place, tree.Cast):
            self._assign(place.value, value, frame)
        elif isinstance(place, tree.ArrayPattern | tree.ObjectPattern):
            for position, element in enumerate(place.elements):
                if element is None:
                    continue
                if element.rest:
                    kind: Kind = "array" if isinstance(place, tree.ArrayPattern) else "record"
                    part = self._graph.array(self._graph.load(value, None), kind=kind)
                else:
                    key = str(position) if isinstance(place, tree.ArrayPattern) else constant_key(element.key)
                    part = self._graph.load(value, key)
                self._visit([element.key], frame)
                self._assign(element.target, self._value(element.default, frame, part), frame)
        elif isinstance(binding := self._names.referent(place), Binding):
            self._graph.copy(value, self._variable(binding))
            while binding.function not in (None, frame.function) and frame.outer:
                self._graph.stateful.setdefault(frame.closure, place.span)
                frame = frame.outer
        elif isinstance(place, tree.Member | tree.Index):
            self._graph.store(self._object_of(place, frame), property_name(place), value, place.span)
        else:
            self._graph.give_away(value, place.span)

    # Objects

    def _object_of(self, access: tree.Member | tree.Index, frame: _Frame) -> Cell:
        self._visit([access.index] if isinstance(access, tree.Index) else [], frame)
        return self._value(access.object, frame)

    def _literal(self, kind: Kind, target: Cell) -> Object:
        """Literals that go to one place are one object, as the rows of a table are."""
        if kind not in self._literals[target]:
            self._literals[target][kind] = Object(kind)
            self._graph.copy(self._literals[target][kind].cell, target)
        return self._literals[target][kind]

    def _array(self, node: tree.ArrayLiteral, frame: _Frame, made: Object) -> None:
        is_tuple = len(node.items) <= _LONGEST_TUPLE and not any(isinstance(item, tree.Spread) for item in node.items)
        for position, item in enumerate(node.items):
            element = self._graph.field(made, str(position) if is_tuple else UNKNOWN_KEY)
            if isinstance(item, tree.Spread):
                self._graph.load(self._value(item.value, frame), None, element)
            else:
                self._value(item, frame, element)

    def _members(self, members: Iterable[tree.Property | tree.Spread], frame: _Frame, made: Object) -> None:
        later_keys: set[str | None] = set()
        for member in reversed(list(members)):
            if isinstance(member, tree.Spread):
                self._graph.spread(self._value(member.value, frame), made, frozenset(later_keys))
                continue
            self._visit([member.key], frame)
            key = constant_key(member.key)
            later_keys.add(UNKNOWN_KEY if key is None else key)
            field = self._graph.field(made, UNKNOWN_KEY if key is None else key)
            if key is None and member.key and member.key.span.text.startswith("Symbol."):
                # The language itself calls a method such as `[Symbol.iterator]`, and hands on what that yields.
                yielded = Cell()
                self._graph.call(self._value(member.value, frame), Call(member.span, [], yielded, made.cell))
                self._graph.load(yielded, None, field)
            elif member.kind in ("value", "method"):
                self._value(member.value, frame, field)
            else:
                receiver = Cell()
                self._graph.copy(made.cell, receiver)
                self._graph.getters.update([receiver] * (member.kind == "get"))
                self._graph.call(self._value(member.value, frame), Call(member.span, [field], field, receiver))

    def _class(self, node: tree.Class, frame: _Frame, target: Cell) -> None:
        """One object stands for all of a class's instances. Each goes everywhere with those of its ancestors."""
        graph, selves = self._graph, Cell()
        this = self._value(node.extends, frame)
        constructors = [member.value for member in node.members if constant_key(member.key) == "constructor"]

        def initialise(call: Call) -> None:
            graph.call(graph.field(instance, "constructor"), call)
            for function in constructors:
                for position, param in enumerate(function.params if isinstance(function, tree.Function) else ()):
                    if param.is_field and isinstance(param.target, tree.Name):
                        field = graph.field(instance, param.target.name)
                        graph.copy(call.arg(position), field)
                        graph.copy(self._declared(param.target) if param.default else Cell(), field)

        def construct(call: Call) -> None:
            graph.copy(instance.cell, call.result)
            graph.copy(call.result, selves)
            initialise(call._replace(receiver=call.result, result=Cell()))
            graph.call(graph.field(instance, "constructor"), Call(call.span, [], call.result, Cell()))

        made, prototype, instance = Object("class", construct), Object("record"), Object("record", initialise)
        graph.copy(instance.cell, selves)
        graph.copy(prototype.cell, graph.field(made, "prototype"))
        graph.spread(prototype.cell, instance, ())
        graph.copy(made.cell, this)
        graph.copy(this, target)
        graph.copy(this, self._declared(node.name) if node.name else Cell())
        statics = [member for member in node.members if member.is_static]
        others = [member for member in node.members if not member.is_static]
        methods = [member for member in others if member.kind == "method" and constant_key(member.key) is not None]
        self._members(statics, frame._replace(this=this), made)
        self._members(methods, frame, prototype)
        self._members([member for member in others if member not in methods], frame._replace(this=selves), instance)

    # Functions

    def _declare_function(self, name: tree.Name, function: tree.Function, frame: _Frame) -> None:
        binding = self._names.referent(name)
        if isinstance(binding, Binding) and binding.module.package == TILES and frame is self._top:
            known = "@tsuba.kernel" if takes_kernel_body(binding) else TILES
            self._graph.copy(self._builtins.named(known).cell, self._variable(binding))
        elif isinstance(binding, Binding) and binding.uses and binding not in self._named and frame is self._top:
            self._uncalled[binding] = function, frame, self._variable(binding)
        else:
            self._value(function, frame, self._declared(name))

    def _function(self, node: tree.Function, outer: _Frame, target: Cell) -> None:
        graph = self._graph
        declared = [param for param in node.params if param.target.span.text != "this"]
        params, given = [Cell() for _ in declared], Cell()

        def run(call: Call) -> None:
            for position, (param, cell) in enumerate(zip(declared, params, strict=True)):
                graph.copy(graph.array(*call.rest(position)) if param.rest else call.arg(position), cell)
            if not node.is_arrow:
                graph.copy(call.receiver, frame.this)
                for argument in call.rest():
                    graph.copy(argument, given)
            graph.copy(frame.result, call.result)

        this, arguments = (outer.this, outer.arguments) if node.is_arrow else (Cell(), graph.array(given))
        frame = _Frame(node, Object("function", run), outer, this, arguments, Cell(is_result=True))
        graph.copy(frame.closure.cell, target)
        graph.copy(frame.closure.cell, self._declared(node.name) if node.name else Cell())
        for param, cell in zip(declared, params, strict=True):
            self._assign(param.target, self._value(param.default, frame, cell), frame)
        self._value(node.body, frame, self._unused if isinstance(node.body, tree.Block) else frame.result)

    def _call(self, node: tree.Call | tree.New, frame: _Frame, target: Cell) -> None:
        graph, callee = self._graph, node.callee
        while isinstance(callee, tree.Cast | tree.Instantiation):
            callee = callee.value
        referent = self._names.referent(callee)
        if isinstance(node, tree.Call) and (path := imported_path(node)):
            return graph.copy(self._use(self._targets[path], frame), target)
        call, is_kernel = Call(node.span, [], target, Cell()), takes_kernel_body(referent)
        for argument in node.args:
            if isinstance(argument, tree.Spread):
                call = call._replace(spread=graph.load(self._value(argument.value, frame), None, call.spread))
            elif call.spread:
                self._value(argument, frame, call.spread)
            # The host never runs a kernel's body, and the elaborator refuses its writes to anything outside it.
            elif not is_kernel or argument is node.args[0] or not isinstance(argument, tree.Function | tree.Name):
                call.args.append(self._value(argument, frame))
        if isinstance(node, tree.New) or (isinstance(callee, tree.Keyword) and callee.word == "super"):
            # A constructor's writes are to an object that has no name yet, so they are not held against `target`.
            made, fresh = self._value(callee, frame), Cell()
            graph.watch(
                made, lambda held: graph.copy(held.cell, fresh) if held.kind in ("function", "record") else None
            )
            graph.copy(fresh, target)
            graph.call(made, call._replace(receiver=fresh, result=fresh))
        elif referent is None and isinstance(callee, tree.Member | tree.Index):
            key = "values" if callee.span.text.endswith("[Symbol.iterator]") else property_name(callee)
            self._builtins.call_method(key, call._replace(receiver=self._object_of(callee, frame)))
        else:
            graph.call(self._value(callee, frame), call)
        return None
