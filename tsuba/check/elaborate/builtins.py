"""The table of handlers: one for each intrinsic, and for each JavaScript function that Tsuba knows."""

from __future__ import annotations

from tsuba.check.elaborate.forms import (
    arrays,
    bits,
    copies,
    debugging,
    declared,
    derivatives,
    library,
    matrices,
    numbers,
    packed,
    pipelines,
    pointers,
    routines,
    spec,
    threads,
    tiles,
    tracing,
    tuning,
    vectors,
    views,
)
from tsuba.check.elaborate.invocation import Handler
from tsuba.intrinsics import INTRINSICS

_FORMS = (
    bits.FORMS | copies.FORMS | debugging.FORMS | declared.FORMS | derivatives.FORMS | matrices.FORMS
    | numbers.FORMS | packed.FORMS | pipelines.FORMS | pointers.FORMS | routines.FORMS | spec.FORMS
    | threads.FORMS | tiles.FORMS | tracing.FORMS | tuning.FORMS
)  # fmt: skip

HANDLERS: dict[str, Handler] = {name: _FORMS[record.form] for name, record in INTRINSICS.items() if record.module}
HANDLERS |= vectors.FUNCTIONS | arrays.FUNCTIONS | library.FUNCTIONS | views.FUNCTIONS | declared.FUNCTIONS
HANDLERS |= debugging.FUNCTIONS | derivatives.FUNCTIONS | routines.FUNCTIONS | tracing.FUNCTIONS
