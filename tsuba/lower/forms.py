"""Makes the forms of a kernel that a back end compiles.

The fast form leaves to the launch whatever a formula can check, and takes 32 bits wherever ordinary launches allow. If
that needs any conditions there is also a general form, for the launches that fail one. It relies only on the
conditions that no launch can fail without being refused. If all are such, the fast form is the general form too.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tsuba import manifest
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import align_local_arrays
from tsuba.ir.types import I64
from tsuba.lower.block import use_known_block
from tsuba.lower.bounds import add_checks
from tsuba.lower.conditions import Conditions
from tsuba.lower.copies import guard_edges, list_tensor_maps
from tsuba.lower.debug import drop_checks
from tsuba.lower.fences import place_fences
from tsuba.lower.fitting import Fitting
from tsuba.lower.loops import mark_counted_loops
from tsuba.lower.refusals import refusals_for
from tsuba.lower.safety import Safety
from tsuba.lower.sites import Sites
from tsuba.lower.widths import Widths
from tsuba.ranges import Analysis
from tsuba.ranges.formulas import Writer


@dataclass
class Forms:
    fast: ir.Kernel
    sites: Sites
    measured: set[ir.Var]
    general: ir.Kernel | None = None
    """None if the fast form serves every launch that is not refused."""
    unless: list[manifest.Condition] = field(default_factory=list)
    refusals: list[manifest.LaunchCheck] = field(default_factory=list)


class Lowering:
    """What both forms start from. The kernel given is left as it was."""

    def __init__(self, kernel: ir.Kernel, *, checked: bool = False, has_128_bits: bool = True) -> None:
        self.kernel = kernel = replace(kernel, body=walk.copy_body(kernel.body))
        self._is_checked, self._has_128_bits = checked, has_128_bits
        # These two know the copies by their names in the source, so they come before `guard_edges` adds its own.
        list_tensor_maps(kernel)
        place_fences(kernel)
        guard_edges(kernel)
        if not checked:
            drop_checks(kernel)
            use_known_block(kernel)  # It gives more loops a constant length.
        mark_counted_loops(kernel)
        align_local_arrays(kernel)
        self.checks = add_checks(kernel, on_memory=not checked)
        self.analysis = Analysis(kernel)
        self.sites = Sites(has_float_indices=any(map(_is_float_as_index, walk.all_expressions(kernel.body))))

    def form(
        self, conditions: Conditions | None, granted: Conditions | None = None
    ) -> tuple[ir.Kernel, Safety, Widths]:
        """With `conditions` it is the fast form, which adds to them."""
        safety = Safety(self.analysis, self.checks, self.sites, conditions, granted or Conditions())
        fitting = Fitting(self.analysis, conditions, has_128_bits=self._has_128_bits)
        widths = Widths(self.kernel, fitting, safety, is_checked=self._is_checked)
        made = replace(self.kernel, body=widths.run())
        if conditions is not None:
            self._assume_unit_strides(made, conditions)
        made.has_guards = any(verdict.how == "guarded" for verdict in safety.verdicts)
        return made, safety, widths

    def _assume_unit_strides(self, made: ir.Kernel, conditions: Conditions) -> None:
        launch, strides = self.analysis.launch, self.kernel.unit_strides
        for var, at in strides.items():
            stride = launch.argument(launch.positions[var])
            assert stride is not None
            conditions.add(frozenset({frozenset({self.analysis.algebra.is_zero(stride - 1) - 1})}), at)

        def assume(expr: ir.Expr) -> ir.Expr:
            return ir.Const(I64, expr.at, 1) if isinstance(expr, ir.Read) and expr.var in strides else expr

        if strides:
            walk.rewrite_body(made.body, assume)


def _is_float_as_index(expr: ir.Expr) -> bool:
    """Whether it converts a float in the way that an index such as `Math.floor(x)` does."""
    return expr.type is I64 and isinstance(expr, ir.Op) and expr.op == "convert" and ir.scalar_of(expr.args[0]).is_float


def forms_of(kernel: ir.Kernel, *, checked: bool = False, has_128_bits: bool = True) -> Forms:
    """A checked build has one form, which assumes nothing, and then goes through `guards.guard`."""
    lowering, collected = Lowering(kernel, checked=checked, has_128_bits=has_128_bits), Conditions()
    fast, safety, _ = lowering.form(None if checked else collected)
    forms = Forms(fast, lowering.sites, lowering.checks.measured)
    if conditions := collected.all():
        writer = Writer()
        for condition in conditions:
            known = len(writer.terms)
            forms.unless.append({"holds": writer.clause(condition.clause)})
            if writer.terms[known:]:
                forms.unless[-1]["terms"] = writer.terms[known:]
        refusals, granted = refusals_for(fast, lowering.analysis, conditions, safety.verdicts), Conditions()
        forms.refusals = [refusal.check for refusal in refusals.values()]
        for condition in conditions:
            refusal = refusals.get(condition.claim) if condition.claim else None
            if refusal and refusal.enforces(condition, lowering.analysis):
                granted.add(frozenset({condition.clause}), condition.at)
        if not granted.imply(frozenset(condition.clause for condition in conditions)):
            forms.general, _, _ = lowering.form(None, granted)
    _share_parameters([fast, forms.general] if forms.general else [fast])
    return forms


def _share_parameters(kernels: list[ir.Kernel]) -> None:
    reads = {var for kernel in kernels for var in walk.count_reads(kernel.body)}
    lengths = {pointer: length for pointer, length in kernels[0].lengths.items() if length in reads}
    has_guards = any(kernel.has_guards for kernel in kernels)
    for kernel in kernels:
        kernel.lengths, kernel.has_guards = lengths, has_guards
