"""Which expressions are routines, and whether a call of one gives a new buffer."""

from __future__ import annotations

from tsuba.check.host.known import Known, remembered, returned
from tsuba.parse import tree
from tsuba.resolve.names import property_name


class Routines:
    def __init__(self, known: Known) -> None:
        self._known = known

    @remembered
    def specs(self, expr: tree.Expr) -> list[tree.Expr] | None:
        """Those of all the routines that a call of it may go to, if it is surely a routine or overloads."""
        known, found = self._known, list[tree.Expr]()
        for call in self._makers(expr) or ():
            if known.tsuba_name(call.callee) == "routine":
                found.append(call.args[0])
                continue
            joined = [self.specs(item) for item in known.items(call.args[0]) or ()]
            if not joined or not all(joined):
                return None
            found += (spec for specs in joined for spec in specs or ())
        return found or None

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
    def _makers(self, expr: tree.Expr) -> list[tree.Call] | None:
        """The calls of `routine` and `overloads`, one of which gave the expression its value."""
        known = self._known
        expr = known.origin(expr)
        options: list[tree.Expr | None] = []
        if isinstance(expr, tree.Call):
            if known.tsuba_name(expr.callee) in ("routine", "overloads"):
                return [expr] if expr.args else None
            if (factory := known.function(expr.callee)) and not factory.is_async:
                options = returned(factory)
        elif isinstance(expr, tree.Member | tree.Index) and (name := property_name(expr)):
            for owner in self._makers(expr.object) or ():
                has_members = known.tsuba_name(owner.callee) == "overloads" and len(owner.args) == 2
                options.append((known.fields(owner.args[1]) or {}).get(name) if has_members else None)
        found = [option and self._makers(option) for option in options]
        return [call for calls in found for call in calls or ()] if all(found) else None
