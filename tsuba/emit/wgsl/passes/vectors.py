"""Turns vector accesses into plain ones. Narrow elements go a whole word at a time, so their stores need no atomics."""

from __future__ import annotations

from functools import reduce

from tsuba.emit.wgsl.passes.editing import expand, hold
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, U8, U32, Scalar, integer


def split_vectors(kernel: ir.Kernel) -> None:
    expand(kernel.body, _split)


def _split(stmt: ir.Stmt) -> ir.Body:
    if isinstance(stmt, ir.Effect) and stmt.op == "atomicAddVec":
        return _split_addition(stmt)
    if not isinstance(stmt, ir.Effect) or stmt.op not in ("loadVec", "storeVec"):
        return [stmt]
    body: ir.Body = []
    at, start, pointer = stmt.at, stmt.args[0], ir.pointer_of(stmt.args[0])
    of = pointer.element
    assert isinstance(of, Scalar)
    packed = of.size < 4 <= stmt.touches[0].size and pointer.space in ("global", "shared")
    group = 4 // of.size if packed else 1
    start = hold(make.reinterpret(start, U32, readonly=pointer.readonly) if packed else start, body, "vector")
    values = [hold(value, body) for value in stmt.args[1:]]
    for first in range(0, len(stmt.results or values), group):
        address = ir.Offset(start.type, at, start, make.const(first // group, U32, at))
        if values:
            body.append(ir.Store(at, address, _pack(values[first : first + group]) if packed else values[first]))
            continue
        loaded = hold(make.load(address, at), body, "word") if packed else make.load(address, at)
        for place, result in enumerate(stmt.results[first : first + group]):
            body.append(ir.Let(at, result, _unpack(loaded, place, of) if packed else loaded))
    return body


def _split_addition(stmt: ir.Effect) -> ir.Body:
    body: ir.Body = []
    at, start = stmt.at, hold(stmt.args[0], body, "vector")
    for index, value in enumerate([hold(value, body) for value in stmt.args[1:]]):
        address, of = ir.Offset(start.type, at, start, make.const(index, U32, at)), ir.scalar_of(value)
        touch = ir.Touch(0, of.size, of.size, writes=True)
        body.append(ir.Effect(at, "atomicAdd", (address, value), (ir.Var("", of),), stmt.options, (touch,)))
    return body


def _pack(values: list[ir.Expr]) -> ir.Expr:
    at, of = values[0].at, ir.scalar_of(values[0])
    bits = [value if of is BOOL else make.bitcast(value, integer(of.bits, signed=False)) for value in values]
    placed = [
        make.op("shl", at, make.convert(field, U32), make.const(place * of.bits, U32, at))
        for place, field in enumerate(bits)
    ]
    return reduce(lambda low, high: make.op("bit_or", at, low, high), placed)


def _unpack(word: ir.Expr, place: int, of: Scalar) -> ir.Expr:
    shifted = make.op("shr", word.at, word, make.const(place * of.bits, U32, word.at))
    if of is BOOL:
        return make.convert(make.convert(shifted, U8), BOOL)
    return make.bitcast(make.convert(shifted, integer(of.bits, signed=False)), of)
