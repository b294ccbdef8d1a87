import pytest

from tsuba.diagnostics import CompileError, Position, Source, Span
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, F32, I32, U8, Pointer
from tsuba.ir.verify import verify

AT = Position(Span(Source("a.ts", "a.ts", "x"), 0, 1))
ONE, YES = make.const(1, I32, AT), make.const(True, BOOL, AT)
X, TABLE = ir.Var("x", I32), ir.Var("table", Pointer("global", I32, readonly=True))

INVALID = {
    "mixed operands": [ir.Let(AT, X, ir.Op(I32, AT, "add", (ONE, make.const(1, F32, AT))))],
    "narrow arithmetic": [ir.Let(AT, ir.Var("b", U8), ir.Op(U8, AT, "neg", (make.const(1, U8, AT),)))],
    "constant out of range": [ir.Let(AT, X, ir.Const(I32, AT, 2**31))],
    "out of scope": [ir.If(AT, YES, [ir.Let(AT, X, ONE)], []), ir.Let(AT, ir.Var("y", I32), make.read(X, AT))],
    "immutable assigned": [ir.Let(AT, X, ONE), ir.Assign(AT, X, ONE)],
    "read-only store": [ir.Store(AT, make.read(TABLE, AT), ONE)],
    "stray jump": [ir.Break(AT, ir.Label("nowhere"))],
}


@pytest.mark.parametrize("body", INVALID.values(), ids=INVALID)
def test_invalid_ir_is_an_internal_error(body):
    with pytest.raises(CompileError) as caught:
        verify(ir.Kernel("k", AT, (ir.Param("table", "pointer", TABLE),), body))
    assert caught.value.diagnostic.code == "internal"
