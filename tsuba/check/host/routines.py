"""Which expressions are routines, and whether a call of one gives a new buffer."""

from __future__ import annotations

from typing import NamedTuple

from tsuba.check.host.known import Known, is_fixed, method_of, parameters, remembered, returned
from tsuba.parse import tree
from tsuba.resolve.names import property_name

_DEEPEST_FACTORY = 8


class _Seen(NamedTuple):
    expr: tree.Expr
    calls: tuple[tree.Call, ...] = ()
    """The calls of the factories that it is in, innermost last. They give their parameters' values."""

    def beside(self, other: tree.Expr) -> _Seen:
        return _Seen(other, self.calls)


class Routines:
    def __init__(self, known: Known) -> None:
        self._known = known

    def specs(self, expr: tree.Expr) -> list[tree.Expr] | None:
        """Those of all the routines that a call of it may go to, if it is surely a routine or overloads."""
        return self._specs(_Seen(expr))

    def gives_one_buffer(self, callee: tree.Expr) -> bool:
        specs = self.specs(callee)
        return specs is not None and all(map(self._has_one_result, specs))

    def _has_one_result(self, spec: tree.Expr) -> bool:
        known = self._known
        written = (known.fields(spec) or {}).get("results")
        results = known.function(written) if written else None
        shapes = returned(results) if results else []
        return bool(shapes) and all(value and len(known.fields(value) or ()) == 1 for value in shapes)

    @remembered
    def _specs(self, seen: _Seen) -> list[tree.Expr] | None:
        found: list[tree.Expr] = []
        for call, place in self._makers(seen) or ():
            if self._known.tsuba_name(call.callee) == "routine":
                found.append(call.args[0])
                continue
            joined = [self._specs(item) for item in self._items(place.beside(call.args[0]))]
            if not joined or not all(joined):
                return None
            found += (spec for specs in joined for spec in specs or ())
        return found or None

    @remembered
    def _makers(self, seen: _Seen) -> list[tuple[tree.Call, _Seen]] | None:
        """The calls of `routine` and `overloads`, one of which gave the expression its value."""
        known, seen = self._known, self._given(seen)
        expr = known.origin(seen.expr)
        options: list[_Seen | None] = []
        if isinstance(expr, tree.Call):
            if known.tsuba_name(expr.callee) in ("routine", "overloads"):
                return [(expr, seen)] if expr.args else None
            factory = known.function(expr.callee)
            if factory and not factory.is_async and expr not in seen.calls and len(seen.calls) < _DEEPEST_FACTORY:
                options = [_Seen(value, (*seen.calls, expr)) if value else None for value in returned(factory)]
        elif isinstance(expr, tree.Member | tree.Index) and (name := property_name(expr)):
            for owner, place in self._makers(seen.beside(expr.object)) or ():
                has_members = known.tsuba_name(owner.callee) == "overloads" and len(owner.args) == 2
                options.append(self._fields(place.beside(owner.args[1])).get(name) if has_members else None)
        found: list[tuple[tree.Call, _Seen]] = []
        for option in options:
            if not (makers := self._makers(option) if option else None):
                return None
            found += makers
        return found

    def _given(self, seen: _Seen) -> _Seen:
        """The argument, if it names a parameter of the innermost factory."""
        known = self._known
        binding = known.binding(known.origin(seen.expr))
        factory = known.function(seen.calls[-1].callee) if seen.calls else None
        if binding and factory and is_fixed(binding) and binding.mutation is None:
            for param, arg in parameters(factory, seen.calls[-1].args):
                if param.target is binding.name:
                    return self._given(_Seen(arg, seen.calls[:-1]))
        return seen

    def _fields(self, seen: _Seen) -> dict[str, _Seen]:
        seen = self._given(seen)
        return {name: seen.beside(value) for name, value in (self._known.fields(seen.expr) or {}).items()}

    def _items(self, seen: _Seen) -> list[_Seen]:
        """Those of an array that is written out, or that `Object.values` gives."""
        known, seen = self._known, self._given(seen)
        if isinstance(call := known.origin(seen.expr), tree.Call) and len(call.args) == 1:
            owner, method = method_of(call)
            if owner and method == "values" and known.is_global(owner, "Object"):
                return list(self._fields(seen.beside(call.args[0])).values())
        return [seen.beside(item) for item in known.items(seen.expr) or ()]
