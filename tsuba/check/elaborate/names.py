"""What a name evaluates to. Names outside any running function are evaluated on demand, once."""

from __future__ import annotations

import math
from functools import partial

from tsuba.check.elaborate import classes, members, patterns, slices, slots
from tsuba.check.elaborate.context import Context, NotConstant, Reported, Runaway, not_constant_here
from tsuba.check.elaborate.conversions import constant_integer
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Builtin,
    Closure,
    Identity,
    Namespace,
    Number,
    Record,
    Scope,
    Slot,
    Text,
    Unknown,
    Value,
)
from tsuba.diagnostics import CompileError, Diagnostic, Position, Span
from tsuba.diagnostics.diagnostic import Fix
from tsuba.diagnostics.suggest import nearest
from tsuba.intrinsics import INTRINSICS
from tsuba.ir.vectors import SIMD
from tsuba.parse import tree
from tsuba.resolve import Binding, Broken, Module, Referent
from tsuba.scalars import number_text

_CONSTANTS = {"undefined": UNDEFINED, "NaN": Number(math.nan), "Infinity": Number(math.inf)}
_BUILTINS = {
    "Array", "BigInt", "Boolean", "Math", "Number", "Object", "String", "ceilDiv", "console", "isFinite", "isNaN",
    "Int8Array", "Uint8Array", "Int16Array", "Uint16Array", "Int32Array", "Uint32Array", "BigInt64Array",
    "BigUint64Array", "Float16Array", "Float32Array", "Float64Array",
}  # fmt: skip
_HOST_GLOBALS = {
    "ArrayBuffer", "Atomics", "Buffer", "DataView", "Date", "Error", "Function", "Intl", "JSON", "Map", "Promise",
    "Proxy", "RangeError", "Reflect", "RegExp", "Set", "SharedArrayBuffer", "Symbol", "TextDecoder", "TextEncoder",
    "TypeError", "URL", "Uint8ClampedArray", "WeakMap", "WeakRef", "WeakSet", "arguments", "crypto", "document", "eval",
    "fetch", "globalThis", "navigator", "parseFloat", "parseInt", "performance", "process", "queueMicrotask", "require",
    "setInterval", "setTimeout", "structuredClone", "window",
}  # fmt: skip
_EXPORTED = {
    name.partition(".")[0]: intrinsic.module
    for name, intrinsic in INTRINSICS.items()
    if intrinsic.module and intrinsic.module.startswith("@")
}
"""The module from which each intrinsic is imported."""


def value_of(cx: Context, node: tree.Name) -> Value:
    """The name's value, not copied even if it is storage: see `copying.settle`."""
    referent = cx.program.values.get(node)
    if referent is not None:
        value = value_of_referent(cx, referent, cx.at(node))
        if cx.observer:
            return cx.observer.see_name(cx, node, value)
        return value
    name = node.name
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name in _BUILTINS:
        return Builtin(name)
    if name in _HOST_GLOBALS:
        raise cx.refuse(f"`{name}`, which only the host has", cx.at(node), "compute it on the host, and pass it in")
    raise unknown_name(cx, node)


def _module_names(cx: Context, node: tree.Name) -> set[str]:
    """What the file declares at its top level or imports, as no scope holds those."""
    return {
        name.name
        for name, binding in cx.program.values.items()
        if name.span.source is node.span.source
        and isinstance(binding, Binding)
        and isinstance(binding.scope, tree.Module)
    }


def unknown_name(cx: Context, node: tree.Name) -> CompileError:
    name, fixes = node.name, []
    if name in _EXPORTED:
        line = f'import {{ {name} }} from "{_EXPORTED[name]}";'
        help, fixes = f"add `{line}`", [Fix(f"Import {name}", Span(node.span.source, 0, 0), line + "\n")]
    else:
        visible, scope = [*_EXPORTED, *_module_names(cx, node)], cx.scope
        while scope:
            visible += [binding.name.name for binding in scope.slots]
            scope = scope.parent
        close = nearest(name, visible)
        help = f"did you mean `{close}`?" if close else "declare it, or import it"
        fixes = [Fix(f"Change to {close}", node.span, close)] if close else []
    return CompileError("unknown-name", f"`{name}` is not declared", cx.at(node), help, fixes=fixes)


def value_of_referent(cx: Context, referent: Referent, at: Position) -> Value:
    if isinstance(referent, Binding):
        slot = find_slot(cx, referent, at)
        if slot is None:
            return _outer_value(cx, referent, at)
        if referent.assignments and slot.owner is not cx.first_owner and not cx.static:
            _refuse_later_changes(cx, referent, at)
        return slots.read(cx, slot, at)
    if isinstance(referent, Broken):
        raise Reported
    if isinstance(referent, Module) or referent.name == "*":
        return Namespace(referent)
    if referent.module == SIMD:
        slices.need_native(cx, referent.name, at)
        return Builtin(referent.name)
    if _EXPORTED.get(referent.name) == referent.module:
        return Builtin(referent.name)
    if referent.module.startswith(("@tsuba/", "node:")):
        raise cx.refuse(f"`{referent.name}` of {referent.module}, which is no intrinsic", at, "call it from host code")
    what = "the default export" if referent.name == "default" else f"`{referent.name}`"
    raise cx.refuse(f"{what} of {referent.module}, which is host code", at, _way_to_source(referent.module))


def _way_to_source(module: str) -> str:
    advice = "declare it in a .ts file, or pass its value as a parameter"
    if module.startswith("#"):
        return f"{advice}. If package.json chooses its file by `browser` or `node`, only Tsuba's plugin can follow that"
    if module.startswith("./") and module.endswith((".js", ".mjs")):
        return f"{advice}. If a .ts file lies beside this one, name that in the import, with its suffix"
    return advice


def find_slot(cx: Context, binding: Binding, at: Position) -> Slot | None:
    """The variable's slot, or None if it is declared outside every function that is in scope."""
    scope, is_running = cx.scope, False
    while scope is not None:
        if slot := scope.slots.get(binding):
            return slot
        is_running = is_running or (scope.function is not None and scope.function is binding.function)
        scope = scope.parent
    if not is_running:
        return None
    if binding.kind == "var":
        raise cx.refuse("`var`", at, "use `let` or `const`") if cx.static else Reported()
    raise _too_early(binding, at)


def _too_early(binding: Binding, at: Position) -> CompileError:
    message = f"`{binding.name.name}` is used before its declaration"
    return CompileError("unknown-name", message, at, "declare it first, outside the branch or `case` if it is in one")


def _refuse_later_changes(cx: Context, binding: Binding, at: Position) -> None:
    """A factory's variable is not constant if a function that the host may call later assigns to it."""
    for assignment in binding.assignments:
        function = next((node for node in cx.program.ancestors(assignment) if isinstance(node, tree.Function)), None)
        if function and function not in cx.world.has_run:
            raise not_constant_here(at, _changed(assignment.span))


def _changed(span: Span) -> Diagnostic:
    return Diagnostic("not-constant", "the program changes it here", Position(span))


def _outer_value(cx: Context, binding: Binding, at: Position) -> Value:
    if binding.assignments:
        raise not_constant_here(at, _changed(binding.assignments[0].span))
    if binding.mutation:
        help = "change a copy there, as in `structuredClone(x)`, or pass it to the kernel as a parameter"
        reason = Diagnostic("not-constant", "the program may change it here", Position(binding.mutation))
        raise not_constant_here(at, reason, help)
    if cx.static and cx.world.initialising and binding.kind in ("const", "let", "enum"):
        reader = cx.world.initialising[-1]
        is_later = reader.module is binding.module and reader.name.span.start < binding.name.span.start
        if is_later and reader.function is binding.function:
            raise _too_early(binding, at)
    value = initial_value(cx, binding, at)
    if isinstance(value, Unknown):
        raise not_constant_here(at, value.reason) if value.reason else Reported()
    return value


def initial_value(cx: Context, binding: Binding, at: Position) -> Value:
    world = cx.world
    if binding not in world.constants:
        if binding in world.initialising:
            raise _too_early(binding, at)
        world.initialising.append(binding)
        try:
            own = Context(world)
            world.constants[binding] = own.recover(lambda: _initialise(own, binding))
        except Runaway as error:
            world.report.add(error.diagnostic)
            world.constants[binding] = Unknown()
        finally:
            world.initialising.pop()
    return world.constants[binding]


def _initialise(cx: Context, binding: Binding) -> Value:
    declaration = binding.declaration
    if isinstance(declaration, tree.FunctionDecl | tree.Function):
        function = declaration if isinstance(declaration, tree.Function) else declaration.function
        return Closure(function, None, binding.name.name)
    if isinstance(declaration, tree.Enum):
        return enum_value(cx, declaration)
    if isinstance(declaration, tree.ClassDecl):
        return classes.define(
            cx, declaration.value, binding.name.name, partial(cx.world.constants.__setitem__, binding)
        )
    if binding.kind == "namespace":
        return Namespace(binding)
    if not isinstance(declaration, tree.Declarator) or declaration.value is None:
        raise NotConstant("not-constant", "only the host knows its value", binding.name.span)
    with cx.scoped() as scope:
        patterns.declare(cx, declaration)
    for other, slot in scope.slots.items():
        cx.world.constants[other] = slot.value
    return scope.slots[binding].value


def enum_value(cx: Context, declaration: tree.Enum) -> Record:
    made: dict[str, Slot] = {}
    value: Value = Number(-1)
    with cx.scoped(Scope(cx.scope)) as scope:
        for member in declaration.members:
            if member.value is None:
                value = Number(constant_integer(value, cx.at(member), "the member before this one") + 1)
            else:
                value = cx.evaluate(member.value)
            made[member.name.name] = Slot(value, cx.world.nobody, member.name.name)
            if isinstance(binding := cx.program.values.get(member.name), Binding):
                scope.slots[binding] = made[member.name.name]
    # As in JavaScript, a number also leads back to its member's name, and those keys come first.
    names_by_number = {slot.value.value: name for name, slot in made.items() if isinstance(slot.value, Number)}
    reverse = {
        number_text(number): Slot(Text(name), cx.world.nobody) for number, name in sorted(names_by_number.items())
    }
    return Record(
        {key: slot for key, slot in reverse.items() if key.isdecimal()} | made | reverse,
        Identity(cx.world.nobody),
        named=True,
    )


def type_operand(cx: Context, binding: Binding, node: tree.TypeName) -> Value:
    """The value in `sharedArray<f32, N>` or `<f32, spec.N>`."""
    value = value_of_referent(cx, binding, cx.at(node))
    for name in node.path:
        value = members.get(cx, members.locate(cx, value, name, cx.at(node)), cx.at(node))
    return value
