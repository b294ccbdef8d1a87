"""Checks where buffers are: the host may not touch a device's memory, and a launch may not mix devices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tsuba.check.host.annotations import buffer_type
from tsuba.check.host.buffers import Buffers, Device, Place, is_element
from tsuba.check.host.expected import expected_type
from tsuba.check.host.known import NEVER_RUN, method_of, remembered, shown, uncast
from tsuba.diagnostics import CompileError, Note, Report
from tsuba.diagnostics.diagnostic import Fix
from tsuba.parse import tree

_HOST_SIDES = {"memcpyHtoD": 1, "memcpyHtoDAsync": 1, "memcpyDtoH": 0, "memcpyDtoHAsync": 0}


class Places:
    def __init__(self, buffers: Buffers, report: Report) -> None:
        self._buffers = buffers
        self._known = buffers.known
        self._report = report

    def check(self, node: tree.Node, function: tree.Function | None) -> None:
        """`function` is the one that the node is in."""
        match node:
            case tree.Index() if is_element(self._known, node):
                self._host_access(node.object, node, function)
            case tree.Member(name="array" | "set"):
                self._host_access(node.object, node, function)
            case tree.ForEach(op="of" | "await of"):
                self._host_access(node.iterable, node.iterable, function)
            case tree.ArrayLiteral():
                self._spread(node.items, function)
                self._expect_at_destination(node.items)
            case tree.Declarator(target=tree.ArrayPattern(), value=tree.Expr() as value):
                self._host_access(value, value, function)
            case tree.Declarator(value=tree.Expr() as value) | tree.Element(default=tree.Expr() as value):
                self._expect(value, node.type)
            case tree.Assign(op="=" | "??=" | "||=", value=value) | tree.Property(value=tree.Expr() as value):
                self._expect_at_destination([value])
            case tree.Cast(satisfies=True):
                self._expect(node.value, node.type)
            case tree.Return(value=tree.Expr() as value) if function:
                self._expect(value, function.returns, awaited=function.is_async)
            case tree.Function(body=tree.Expr() as value):
                self._expect(value, node.returns, awaited=node.is_async)
            case tree.Call() | tree.New():
                self._call(node, function)

    def _call(self, call: tree.Call | tree.New, function: tree.Function | None) -> None:
        known = self._known
        self._spread(call.args, function)
        if call.args and self._iterates(call):
            self._host_access(call.args[0], call.args[0], function)
        self._expect_at_destination(call.args)
        name = known.tsuba_name(call.callee)
        if name in _HOST_SIDES and len(call.args) > 1:
            arg = call.args[_HOST_SIDES[name]]
            if (place := self._buffers.place(arg)) and place.memory == "device":
                message = f"{shown(arg)} is on {place.device or 'a device'}, and `{name}` takes host memory here"
                help = "a copy's target comes first; between two buffers, use `memcpyDtoD`"
                self._report.error("device-mismatch", message, arg.span, help, [_note(place)])

    def _iterates(self, call: tree.Call | tree.New) -> bool:
        """`Array.from(x)`, `new Float32Array(x)` and their kin."""
        owner, method = method_of(call)
        from_owner = owner if method == "from" else None
        maker = call.callee if isinstance(call, tree.New) else from_owner
        if not isinstance(maker, tree.Name) or not self._known.is_global(maker, maker.name):
            return False
        return maker.name.endswith("Array") and (maker.name != "Array" or method == "from")

    # The host

    def _spread(self, items: list[tree.Expr], function: tree.Function | None) -> None:
        for item in items:
            if isinstance(item, tree.Spread):
                self._host_access(item.value, item, function)

    def _host_access(self, buffer: tree.Expr, access: tree.Node, function: tree.Function | None) -> None:
        place = self._buffers.place(buffer)
        if place is None or place.memory != "device" or (place.is_declared and self._may_be_helper(function)):
            return
        name = buffer.span.text if isinstance(buffer, tree.Name | tree.Member) else "buffer"
        message = f"the host cannot read or write {shown(buffer)}, which is on {place.device or 'a device'}"
        help = f"read a copy from `{name}.toHost()`, write with `memcpyHtoD`, or make it with `unifiedMalloc`"
        self._report.error("host-access", message, access.span, help, [_note(place)])

    @remembered
    def _may_be_helper(self, function: tree.Function | None) -> bool:
        """Whether a kernel may call it, so that its `Gpu` parameters are plain pointers."""
        return bool(
            function and (self._is_used_by_kernel(function) or self._may_be_helper(self._known.enclosing(function)))
        )

    def _is_used_by_kernel(self, function: tree.Function) -> bool:
        known = self._known
        parent = known.program.parent(function)
        if function.is_async or function.is_generator:
            return False
        if isinstance(parent, tree.Property):
            return not isinstance(known.program.parent(parent), tree.Class)
        if (binding := known.name_of(function)) is None:
            return bool(function.params)
        for use in binding.uses:
            taker = known.program.parent(use)
            if isinstance(taker, tree.Specifier):
                continue
            if not isinstance(taker, tree.Call) or taker.callee is not use or self._may_be_helper(known.enclosing(use)):
                return True
            if any(
                isinstance(outer, tree.Call) and known.tsuba_name(outer.callee) in NEVER_RUN
                for outer in known.program.ancestors(use)
            ):
                return True
        return False

    # Devices

    def _expect_at_destination(self, values: Sequence[tree.Expr]) -> None:
        for value in values:
            if any(map(self._buffers.place, _options(value))):
                self._expect(value, expected_type(self._known, value))

    def _expect(self, value: tree.Expr, annotation: tree.Type | None, *, awaited: bool = False) -> None:
        wanted = buffer_type(self._known, annotation, awaited=awaited)
        if wanted is None or wanted.memory is None:
            return
        for option in _options(value):
            place = self._buffers.place(option, awaited=awaited)
            if place is None or place.memory in (None, "unified"):
                continue
            device = None if wanted.device is None else Device(wanted.device)
            where = f"on {place.device or 'a device'}" if place.memory == "device" else "in pinned host memory"
            message = f"{shown(option)} is {where}, and `{wanted.node.span.text}` is expected"
            notes = [_note(place), Note("expected because of this", wanted.node.span)]
            if wanted.memory != "device" and place.memory != wanted.memory:
                maker = "hostMalloc" if wanted.memory == "pinned" else "unifiedMalloc"
                help = f"make a buffer with `{maker}`, and copy into it with its `set`"
                self._report.error("device-mismatch", message, option.span, help, notes)
            elif place.memory != wanted.memory or (device and place.device and device.differs(place.device)):
                self._needs_transfer(option, message, device, notes)

    def check_together(self, args: Sequence[tree.Expr]) -> None:
        """The buffers among one launch's arguments must be on one device."""
        first: tuple[tree.Expr, Place, Device] | None = None
        for leaf in (leaf for arg in args for leaf in _leaves(arg)):
            place = self._buffers.place(leaf)
            if place is None or place.memory != "device" or place.device is None:
                continue
            first = other, other_place, device = first or (leaf, place, place.device)
            if device.differs(place.device):
                message = f"{shown(leaf)} is on {place.device}, and this launch runs on {device}, with {shown(other)}"
                self._needs_transfer(leaf, message, device, [_note(place), _note(other_place)])

    def _needs_transfer(self, value: tree.Expr, message: str, device: Device | None, notes: list[Note]) -> None:
        is_simple = isinstance(value, tree.Name | tree.Member | tree.Index | tree.Call)
        call = f".toGpu({device.argument if device else ''})"
        copied = f"{value.span.text}{call}" if is_simple else f"({value.span.text}){call}"
        help = (
            f"copy it there with `{copied if len(copied) < 60 and chr(10) not in copied else call}`, or make it there"
        )
        fix = Fix("Copy it to that device", value.span, copied)
        self._report.add(CompileError("device-mismatch", message, value.span, help, notes, [fix]).diagnostic)


def _note(place: Place) -> Note:
    verb = "declared" if place.is_declared else "made"
    return Note(f"{verb} on {place.device} here" if place.device else f"{verb} here", place.source)


def _options(value: tree.Expr) -> list[tree.Expr]:
    options, pending = [], [value]
    while pending:
        if isinstance(option := pending.pop(), tree.Conditional):
            pending += option.otherwise, option.then
        else:
            options.append(option)
    return options


def _leaves(arg: tree.Expr) -> Iterator[tree.Expr]:
    """The argument itself, or the values inside it if it is an array or object literal."""
    pending = [arg]
    while pending:
        node = pending.pop()
        if isinstance(plain := uncast(node), tree.ArrayLiteral):
            pending += reversed(plain.items)
        elif isinstance(plain, tree.ObjectLiteral):
            pending += (
                member.value for member in reversed(plain.members) if isinstance(member, tree.Property) and member.value
            )
        else:
            yield node
