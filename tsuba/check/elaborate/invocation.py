"""One call of an intrinsic or of a JavaScript function, as its handler sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tsuba.check.elaborate import aggregates, merge, unions
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import constant_integer, convert, numeric, truth
from tsuba.check.elaborate.shapes import Shape
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Builtin,
    Numeric,
    Site,
    Text,
    Typed,
    Union,
    Value,
    describe,
    is_undefined,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.diagnostics.suggest import nearest
from tsuba.intrinsics import INTRINSICS, Intrinsic
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, Scalar
from tsuba.parse import tree

_TAKES_UNIONS = frozenset({
    "Array.of", "Array#concat", "Array#fill", "Array#includes", "Array#indexOf", "Array#reduce", "Array#reduceRight",
    "Boolean", "Object.freeze", "assert", "console.assert", "console.log", "remember",
})  # fmt: skip
_TAKES_NOTHING = frozenset({
    "Array", "new Array", "Array.isArray", "String", "isFinite", "isNaN", "Number.isFinite", "Number.isInteger",
    "Number.isNaN", "Number.isSafeInteger", "kernel#launch",
})  # fmt: skip
"""They have an answer for `undefined` and `null`. Any other function stops the kernel if it is given one."""


@dataclass(eq=False, repr=False)
class Invocation:
    cx: Context
    callee: Builtin
    args: list[Value]
    places: list[Position]
    at: Position
    type_args: Sequence[Shape] = ()
    node: tree.Call | tree.New | None = None
    """None for a callback, as in `xs.map(Math.abs)`, which may be given more arguments than it takes."""

    def run(self) -> Value:
        cx, name = self.cx, self.callee.name
        if cx.narrowing.has_unions and name not in _TAKES_UNIONS:
            for index, (value, at) in enumerate(zip(self.args, self.places, strict=True)):
                if isinstance(value, Union):
                    value = value if name in _TAKES_NOTHING else unions.present(cx, value, at)
                    return merge.for_each_alternative(cx, value, partial(self._run_with, index), self.at)
        return cx.builtin_handlers[name](self)

    def _run_with(self, index: int, option: Value) -> Value:
        args = [*self.args[:index], option, *self.args[index + 1 :]]
        return replace(self, args=args, places=list(self.places)).run()

    @property
    def name(self) -> str:
        return self.callee.name.rpartition("#")[2]

    @property
    def intrinsic(self) -> Intrinsic:
        return INTRINSICS[self.callee.name]

    @property
    def receiver(self) -> Value:
        return self.callee.receiver or UNDEFINED

    def site(self) -> Site:
        return self.cx.site((self.at.span, "result"))

    def takes(self, least: int, most: int | None = None) -> None:
        """Checks the number of arguments."""
        most = least if most is None else most
        if len(self.args) > most and self._is_callback():
            del self.args[most:], self.places[most:]
        if not least <= len(self.args) <= most:
            wanted = str(least) if least == most else f"{least} to {most}"
            signature = getattr(INTRINSICS.get(self.callee.name), "signature", "").split("\n")[-1]
            message = f"`{self.name}` takes {wanted} argument(s), not {len(self.args)}"
            raise CompileError("type-mismatch", message, self.at, signature and f"it is `{self.name}{signature}`")

    def _is_callback(self) -> bool:
        """As `Math.sqrt` is in `xs.map(Math.sqrt)`, or where a helper calls its parameter."""
        return self.node is None or getattr(self.cx.program.referent(self.node.callee), "kind", None) == "param"

    def has(self, index: int) -> bool:
        return index < len(self.args) and not is_undefined(self.args[index])

    def numbers(self) -> list[Numeric]:
        return [numeric(value, place) for value, place in zip(self.args, self.places, strict=True)]

    def scalar(self, index: int, to: Scalar) -> Typed:
        if to is BOOL:
            return Typed(truth(self.cx, self.args[index], self.places[index]))
        return convert(self.cx, self.args[index], to, self.places[index])

    def constant(self, index: int, what: str) -> int:
        return constant_integer(self.args[index], self.places[index], what)

    def text(self, index: int) -> str:
        return self.need_text(self.args[index], self.places[index])

    def need_text(self, value: Value, at: Position) -> str:
        if not isinstance(value, Text):
            raise CompileError("type-mismatch", f"expected a string, but this is {describe(value)}", at)
        return value.value

    def options(self, index: int, *known: str) -> dict[str, Value]:
        """The fields of an optional last argument."""
        if not self.has(index):
            return {}
        given = aggregates.fields(self.cx, self.args[index], self.places[index])
        for key in given:
            if key not in known:
                message = f"`{self.name}` has no option `{key}`"
                raise CompileError("unknown-name", message, self.places[index], f"it has {', '.join(known)}")
        return {key: value for key, value in given.items() if not is_undefined(value)}

    def type_arg(self) -> Shape:
        if not self.type_args:
            help = f"write `{self.name}<f32>(...)`"
            raise CompileError("type-mismatch", f"`{self.name}` needs a type", self.at, help)
        return self.type_args[0]

    def new_array(self, values: Sequence[Value], element: Shape | None = None) -> Value:
        return aggregates.new_array(self.cx, values, self.site(), self.at, element)

    def emit(
        self,
        args: Sequence[ir.Expr],
        results: Sequence[Scalar] = (),
        options: Mapping[str, str | int] | None = None,
        touches: Sequence[ir.Touch] = (),
        op: str = "",
    ) -> list[Typed]:
        """Emits this intrinsic, or `op`, as an effect. Gives its results."""
        self.cx.need_thread(f"`{self.name}`", self.at)
        made = tuple(ir.Var("", of) for of in results)
        self.cx.emit(ir.Effect(self.at, op or self.callee.name, tuple(args), made, dict(options or {}), tuple(touches)))
        return [Typed(make.read(var, self.at)) for var in made]


Handler = Callable[[Invocation], Value]


def check_exists(cx: Context, callee: Builtin, at: Position) -> None:
    name = callee.name
    if name in cx.builtin_handlers:
        return
    if name == "Math.random":
        raise cx.refuse("`Math.random`", at, "hash the thread's index with a seed, or pass random numbers in")
    group, separator, member = name.rpartition("#" if "#" in name else ".")
    prefix = group + separator
    siblings = [known.removeprefix(prefix) for known in cx.builtin_handlers if group and known.startswith(prefix)]
    close = nearest(member, siblings)
    help = f"did you mean `{close}`?" if close else ""
    if group in ("Math", "fast") and member not in ("f16round", "sumPrecise"):
        raise CompileError("unknown-name", f"there is no `{name}`", at, help)
    raise cx.refuse(f"`{name.replace('#', '.prototype.')}`", at, help)
