"""Makes a kernel that starts early wait for the one before it, as late as is safe."""

from __future__ import annotations

from collections.abc import Callable

from tsuba.emit.c.stopping import has_guard
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Origins, read_early
from tsuba.ir.types import Pointer
from tsuba.target import Target

_FIRST_SM = 90
_HINTS = ("prefetch", "prefetch.run", "startNext")
_WITHOUT_OPERANDS = ("tma.prefetch", "fenceProxyAsync", "setmaxnreg", "warpgroupId")

_MustWait = Callable[[ir.Expr], bool]
"""Whether an access at an address must come after the wait."""


def wait_for_earlier_kernel(kernel: ir.Kernel, target: Target, *, checked: bool) -> None:
    """Every thread waits before it ends, too. Otherwise a kernel's end would not imply that of all earlier ones."""
    if target.sm < _FIRST_SM or checked:
        kernel.early = False
        for body in walk.all_bodies(kernel.body):
            body[:] = [stmt for stmt in body if not (isinstance(stmt, ir.Effect) and stmt.op == "startNext")]
    if not kernel.early:
        return
    starts_next = any(effect.op == "startNext" for effect in walk.effects(kernel.body))

    origins, unchanging = Origins(kernel), read_early(kernel)

    def must_wait(address: ir.Expr) -> bool:
        roots = origins.of(address)
        return ir.pointer_of(address).space == "global" and not (roots and roots <= unchanging)

    def wait() -> ir.Body:
        return [ir.Effect(kernel.at, op, ()) for op in ["early.wait", *["startNext"] * (not starts_next)]]

    def place(body: ir.Body) -> bool:
        """Tells whether the body's end is reached only after a wait."""
        for at, stmt in enumerate(body):
            if _gains_from_waits_inside(stmt, must_wait):
                if all([place(inner) for inner in walk.bodies(stmt)]) and isinstance(stmt, ir.If):  # noqa: C419
                    return True
            elif _reaches_outside(stmt, must_wait) or _may_return(stmt):
                body[at:at] = wait()
                return True
        return False

    if not place(kernel.body):
        kernel.body += wait()


def _may_return(stmt: ir.Stmt) -> bool:
    return any(isinstance(part, ir.Return) for part in walk.statements([stmt]))


def _gains_from_waits_inside(stmt: ir.Stmt, must_wait: _MustWait) -> bool:
    """A wait in each of many branches would keep their loads from overlapping, so most get one in front."""
    if not isinstance(stmt, ir.If | ir.Block):
        return False
    if isinstance(stmt, ir.If) and _reaches_outside(ir.If(stmt.at, stmt.test, [], []), must_wait):
        return False
    return any(effect.op in _HINTS for effect in walk.effects([stmt])) or not _reaches_outside(stmt, must_wait)


def _reaches_outside(stmt: ir.Stmt, must_wait: _MustWait) -> bool:
    """Whether it may touch memory that the kernel before it uses, or stop the thread."""
    addresses = [expr.address for expr in walk.all_expressions([stmt]) if isinstance(expr, ir.Load)]
    addresses += [part.address for part in walk.statements([stmt]) if isinstance(part, ir.Store)]
    effects_stay = all(_stays_inside(effect, must_wait) for effect in walk.effects([stmt]))
    return any(map(must_wait, addresses)) or has_guard([stmt]) or not effects_stay


def _stays_inside(effect: ir.Effect, must_wait: _MustWait) -> bool:
    if effect.op in (*_HINTS, *_WITHOUT_OPERANDS):
        return True
    pointers = [operand for operand in effect.args if isinstance(operand.type, Pointer)]
    is_known = INTRINSICS[effect.op].effect in ("warp", "barrier") or (pointers and effect.op != "declared")
    return bool(is_known) and not any(map(must_wait, pointers))
