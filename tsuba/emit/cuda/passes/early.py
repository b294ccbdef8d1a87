"""Makes a kernel that starts early wait for the one before it, as late as is safe."""

from __future__ import annotations

from tsuba.emit.c.stopping import has_guard
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.types import Pointer
from tsuba.target import Target

_FIRST_SM = 90
_HINTS = ("prefetch", "prefetch.run", "startNext")
_WITHOUT_OPERANDS = ("tma.prefetch", "fenceProxyAsync", "setmaxnreg", "warpgroupId")


def wait_for_earlier_kernel(kernel: ir.Kernel, target: Target, *, checked: bool) -> None:
    """Every thread waits before it ends, too. Otherwise a kernel's end would not imply that of all earlier ones."""
    if target.sm < _FIRST_SM or checked:
        kernel.early = False
        for body in walk.all_bodies(kernel.body):
            body[:] = [stmt for stmt in body if not (isinstance(stmt, ir.Effect) and stmt.op == "startNext")]
    if not kernel.early:
        return
    starts_next = any(effect.op == "startNext" for effect in walk.effects(kernel.body))

    def wait() -> ir.Body:
        return [ir.Effect(kernel.at, op, ()) for op in ["early.wait", *["startNext"] * (not starts_next)]]

    def place(body: ir.Body) -> bool:
        """Tells whether the body's end is reached only after a wait."""
        for at, stmt in enumerate(body):
            if _gains_from_waits_inside(stmt):
                if all([place(inner) for inner in walk.bodies(stmt)]) and isinstance(stmt, ir.If):  # noqa: C419
                    return True
            elif _reaches_outside(stmt) or any(isinstance(part, ir.Return) for part in walk.statements([stmt])):
                body[at:at] = wait()
                return True
        return False

    if not place(kernel.body):
        kernel.body += wait()


def _gains_from_waits_inside(stmt: ir.Stmt) -> bool:
    """A wait in each of many branches would keep their loads from overlapping, so most get one in front."""
    if not isinstance(stmt, ir.If | ir.Block):
        return False
    if isinstance(stmt, ir.If) and _reaches_outside(ir.If(stmt.at, stmt.test, [], [])):
        return False
    return any(effect.op in _HINTS for effect in walk.effects([stmt])) or not _reaches_outside(stmt)


def _reaches_outside(stmt: ir.Stmt) -> bool:
    """Whether it may touch global memory, or stop the thread."""
    addresses = [expr.address for expr in walk.all_expressions([stmt]) if isinstance(expr, ir.Load)]
    addresses += [part.address for part in walk.statements([stmt]) if isinstance(part, ir.Store)]
    return any(map(_is_global, addresses)) or has_guard([stmt]) or not all(map(_stays_inside, walk.effects([stmt])))


def _stays_inside(effect: ir.Effect) -> bool:
    if effect.op in (*_HINTS, *_WITHOUT_OPERANDS):
        return True
    pointers = [operand for operand in effect.args if isinstance(operand.type, Pointer)]
    is_known = INTRINSICS[effect.op].effect in ("warp", "barrier") or (pointers and effect.op != "declared")
    return bool(is_known) and not any(map(_is_global, pointers))


def _is_global(address: ir.Expr) -> bool:
    return ir.pointer_of(address).space == "global"
