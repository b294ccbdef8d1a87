"""Writes a kernel as a Python generator for one thread, which yields wherever another thread may have to run.

It keeps only what decides the accesses to the watched arrays, so most arithmetic on floats is left out. The source
holds only numbers and names made here.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Root
from tsuba.ir.operators import LAZY
from tsuba.ir.types import BOOL, Array, Scalar, Struct
from tsuba.races.accesses import COMMITS, WAITS
from tsuba.races.data import Data
from tsuba.races.places import Places
from tsuba.races.replay.arithmetic import UNKNOWN, FaultError, operation, product
from tsuba.races.replay.threads import LocalAddress, moved

PLACES_OF_A_THREAD = (
    *(f"{name}{axis}" for name in ("threadIdx", "blockIdx", "blockDim", "gridDim") for axis in "XYZ"),
    *("laneId", "warpId", "warpgroupId", "clusterRank"),
)
SHUFFLES, VOTES = {"shfl", "shflUp", "shflDown", "shflXor"}, {"ballot", "warpAll", "warpAny", "electOne"}
_INFIX = {"add": "+", "sub": "-", "mul": "*", "bit_and": "&", "bit_or": "|", "bit_xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ORDERS = ("syncwarp", "threadfence", "mbarrier", "namedBarrier", "tmaLoad", "bulkLoad")
_BEYOND_REGISTERS = re.compile(r"\[|bar|fence|wait|commit|wgmma|bra|call|ret|exit|trap")
_CHARACTERS_FOR_A_STEP = 150
_NOT_KNOWN, _LOCAL = "UNKNOWN", "local"
_Jump = tuple[type, ir.Label]
_Lines = list[str]


class Program(NamedTuple):
    start: Callable[..., Iterator[None]]
    """Takes the machine, the thread, the arguments and lengths, and the values of `PLACES_OF_A_THREAD`."""
    loaded: frozenset[Root]
    """The arrays whose contents matter."""


def orders(effect: ir.Effect) -> bool:
    """Whether what other threads may do, or what this one knows, depends on it."""
    if effect.op == "declared":
        return bool(effect.touches or _BEYOND_REGISTERS.search(str(effect.options["ptx"])))
    is_known = effect.op.startswith(_ORDERS) or effect.op in COMMITS or effect.op in WAITS or "order" in effect.options
    return is_known or INTRINSICS[effect.op].effect == "barrier"


def translate(places: Places, data: Data, watched: Collection[Root]) -> Program | None:
    """None if it is nested too deeply for Python."""
    needed: set[object] = set()
    while True:
        count, writer = len(needed), _Writer(places, data, watched, needed)
        lines = writer.body(places.kernel.body)
        if len(needed) == count:
            break
    given = [*places.kernel.arguments, *places.kernel.lengths.values()]
    source = [
        f"def start(machine, thread, {', '.join([*map(writer.name, given), *PLACES_OF_A_THREAD])}):",
        *_indented(["jump = 0", "load, store = machine.load, machine.store", *lines, "yield from ()"]),
    ]
    try:
        exec(compile("\n".join(source), "<tsuba replay>", "exec"), writer.globals)
    except (SyntaxError, RecursionError, MemoryError):
        return None
    return Program(writer.globals["start"], frozenset(root for root in places.roots if root in needed))


def _indented(lines: _Lines) -> _Lines:
    return [f" {line}" for line in lines or ["pass"]]


def _fault() -> None:
    raise FaultError


class _Writer:
    def __init__(self, places: Places, data: Data, watched: Collection[Root], needed: set[object]) -> None:
        """`needed` has the variables, arrays and types in local memory whose values matter. This adds to it."""
        self._places, self._data, self._watched, self._needed = places, data, watched, needed
        self.globals: dict[str, Any] = {"UNKNOWN": UNKNOWN, "fault": _fault, "product": product, "moved": moved}
        self._names: dict[int, str] = {}
        self._loops: list[_Jump] = []
        """What leaves each Python loop around the code."""
        self._escapes: list[set[_Jump]] = []
        self._numbers: dict[_Jump, int] = {}

    def name(self, var: ir.Var) -> str:
        return self._names.setdefault(id(var), f"v{len(self._names)}")

    def _constant(self, value: object) -> str:
        name = self._names.setdefault(id(value), f"k{len(self._names)}")
        self.globals[name] = value
        return name

    # Statements

    def body(self, body: ir.Body) -> _Lines:
        """From the end, as a use comes after its definition."""
        parts = [self._statement(stmt) for stmt in reversed(body)]
        lines = [line for part in reversed(parts) for line in part]
        work = sum(len(line) for line in lines if not line.startswith(" ")) // _CHARACTERS_FOR_A_STEP
        return [f"machine.work -= {work}", *lines] if work else lines

    def _statement(self, stmt: ir.Stmt) -> _Lines:
        match stmt:
            case ir.Let() | ir.Assign() if stmt.var in self._needed:
                return [f"{self.name(stmt.var)} = {self._value(stmt.value) if stmt.value else _NOT_KNOWN}"]
            case ir.Store():
                return self._store(stmt)
            case ir.Effect():
                return self._effect(stmt)
            case ir.Declare() if _LOCAL in self._needed:
                return [f"thread.declare({self._constant(stmt.allocation)}, {stmt.zeroed})"]
            case ir.Return():
                return ["return"]
            case ir.Break() | ir.Continue():
                return self._jump((type(stmt), stmt.label))
            case ir.If():
                return self._branch(stmt)
            case ir.Block():
                return self._once((ir.Break, stmt.label), lambda: self.body(stmt.body))
            case ir.Switch():
                return self._once((ir.Break, stmt.label), lambda: self._cases(stmt))
            case ir.Loop():
                return self._loop(stmt)
        return self._accesses_in(*walk.expressions(stmt))

    def _jump(self, jump: _Jump) -> _Lines:
        for escapes in self._escapes[self._loops.index(jump) :]:
            escapes.add(jump)
        return ["break"] if jump == self._loops[-1] else [f"jump = {self._number(jump)}", "break"]

    def _number(self, jump: _Jump) -> int:
        return self._numbers.setdefault(jump, len(self._numbers) + 1)

    def _inside(self, jump: _Jump, write: Callable[[], _Lines]) -> tuple[_Lines, _Lines, bool]:
        """The body of a Python loop, what passes on the jumps that go further, and whether any jump leaves it."""
        self._loops.append(jump)
        self._escapes.append(set())
        lines = write()
        self._loops.pop()
        if (escapes := self._escapes.pop()) <= {jump}:
            return lines, [], bool(escapes)
        return lines, ["if jump:", f" if jump == {self._number(self._loops[-1])}: jump = 0", " break"], True

    def _once(self, jump: _Jump, write: Callable[[], _Lines]) -> _Lines:
        lines, after, is_left = self._inside(jump, write)
        return ["while True:", *_indented([*lines, "break"]), *after] if is_left else lines

    def _loop(self, loop: ir.Loop) -> _Lines:
        def write() -> _Lines:
            step = self.body(loop.step)
            lines = [*self._once((ir.Continue, loop.label), lambda: self.body(loop.body)), *step]
            if loop.test is None or not (lines or self._accesses_in(loop.test)):
                return lines
            test = [f"test = {self._value(loop.test)}", "if test is not True:"]
            return [*test, *_indented([*self._if_unknown(loop), "if test is UNKNOWN or not test: break"]), *lines]

        lines, after, _ = self._inside((ir.Break, loop.label), write)
        if not lines and loop.test is not None:
            return []
        return ["while True:", *_indented(["if machine.goes_round(): yield", *lines]), *after]

    def _branch(self, stmt: ir.If) -> _Lines:
        then, otherwise = self.body(stmt.then), self.body(stmt.otherwise)
        if not (then or otherwise):
            return self._accesses_in(stmt.test)
        lines = [f"test = {self._value(stmt.test)}", *self._if_unknown(stmt), "elif test:", *_indented(then)]
        return [*lines, "else:", *_indented(otherwise)] if otherwise else lines

    def _cases(self, switch: ir.Switch) -> _Lines:
        starts = {value: at for at, case in enumerate(switch.cases) for value in case.values}
        default = next((at for at, case in enumerate(switch.cases) if case.is_default), len(switch.cases))
        start, cases = f"case{self._number((ir.Break, switch.label))}", []
        for at, case in enumerate(switch.cases):
            cases += [f"if {start} <= {at}:", *_indented(self.body(case.body))]
        known = [f"{start} = {self._constant(starts)}.get(test, {default})", *cases]
        return [f"test = {self._value(switch.value)}", *self._if_unknown(switch), "else:", *_indented(known)]

    def _if_unknown(self, stmt: ir.Stmt) -> _Lines:
        """Forgets all that the statement may change."""
        inner = list(walk.statements([stmt]))
        changed = {self.name(each.var) for each in inner if isinstance(each, ir.Assign) and each.var in self._needed}
        is_needed = any(isinstance(each, ir.Effect) and self._meets_warp(each) for each in inner)
        skip = f"machine.pass_over(thread, {self._constant(stmt)}, {is_needed})"
        return [f"if test is UNKNOWN: {'; '.join([skip, *(f'{name} = UNKNOWN' for name in sorted(changed))])}"]

    def _meets_warp(self, effect: ir.Effect) -> bool:
        is_exchange = effect.op in SHUFFLES or effect.op in VOTES
        return effect.op == "wgmma" or (is_exchange and not self._needed.isdisjoint(effect.results))

    def _store(self, store: ir.Store) -> _Lines:
        address, of = store.address, ir.scalar_of(store.value)
        if address in self._places.found:
            if self._is_followed(address):
                value = self._value(store.value) if self._is_loaded(address) else self._unused(store.value)
                return [f"store(thread, {self._place(address)}, {self._constant(of)}, {value})"]
        elif _LOCAL in self._needed:
            value = self._value(store.value) if of in self._needed else self._unused(store.value)
            return [f"thread.store({self._value(address)}, {self._constant(of)}, {value})"]
        return self._accesses_in(address, store.value)

    def _effect(self, effect: ir.Effect) -> _Lines:
        op, args = effect.op, effect.args
        results = [self.name(var) for var in effect.results if var in self._needed]
        if op in ("require", "assert"):
            return [f"test = {self._value(args[0])}", "if test is not UNKNOWN and not test: fault()"]
        if op == "require.index":
            test = f"(0 <= (test := {self._value(args[0])})) & (test < {self._value(args[1])})"
            return [f"if ({test}) is False: fault()"]
        if results and (op in PLACES_OF_A_THREAD or op == "uniform"):
            return [f"{results[0]} = {self._value(args[0]) if args else op}"]
        found, lines = self._places.found, []
        for touch in effect.touches if _LOCAL in self._needed else ():
            if touch.writes and args[touch.operand] not in found:
                lines.append(f"thread.forget({self._value(args[touch.operand])})")
        reached = [args[touch.operand] for touch in effect.touches if args[touch.operand] in found]
        if (results and op in ("loadVec", "loadCached", "clusterLoad")) or (results and "order" in effect.options):
            self._needed.update(root for place in reached for root in found[place].roots)
        if not (orders(effect) or self._meets_warp(effect) or any(map(self._is_followed, reached))):
            return [*self._accesses_in(*args), *lines, *(f"{name} = UNKNOWN" for name in results)]
        if op in ("loadVec", "storeVec") and args[0] in found and not self._is_loaded(args[0]):
            access = "load(thread, {}, None)" if op == "loadVec" else "store(thread, {}, None, UNKNOWN)"
            return [*self._accesses_in(*args[1:]), access.format(self._place(args[0]))]
        operands = (self._operand(effect, at, bool(results)) for at in range(len(args)))
        lines += [f"if machine.perform(thread, {self._constant(effect)}, [{', '.join(operands)}]): yield"]
        needed = ((at, var) for at, var in enumerate(effect.results) if var in self._needed)
        return [*lines, *(f"{self.name(var)} = thread.result[{at}]" for at, var in needed)]

    def _operand(self, effect: ir.Effect, at: int, is_used: bool) -> str:
        op, arg = effect.op, effect.args[at]
        if arg in self._places.found:
            return f"({self._place(arg)})"
        if op in ("storeVec", "clusterStore") or "order" in effect.options:
            is_needed = self._is_loaded(effect.args[0]) or (op == "clusterStore" and at == 1)
        else:
            is_needed = op not in ("wgmma", "stmatrix", "storeCached", "declared") and (is_used or not effect.results)
        is_needed |= op.startswith(("mbarrier", "cluster")) and op != "clusterStore"
        return self._value(arg) if is_needed else self._unused(arg)

    # Memory

    def _is_loaded(self, place: ir.Expr) -> bool:
        return place in self._places.found and not self._needed.isdisjoint(self._places.found[place].roots)

    def _is_followed(self, place: ir.Expr) -> bool:
        return self._is_loaded(place) or any(root in self._watched for root in self._places.found[place].roots)

    def _place(self, place: ir.Expr) -> str:
        """Itself, the number of its array, and its offset."""
        offset, root, *rows = map(self._value, walk.operands(place)[1:])
        for index, length in zip(rows[::2], rows[1::2], strict=True):
            offset = f"(fault() if ((0 <= (test := {index})) & (test < {length})) is False else {offset})"
        return f"{self._constant(place)}, {root}, {offset}"

    def _accesses_in(self, *exprs: ir.Expr) -> _Lines:
        """Makes their loads from watched arrays, for values that do not matter."""
        return [line for expr in exprs for line in self._loads(expr)]

    def _loads(self, expr: ir.Expr) -> _Lines:
        if isinstance(expr, ir.Load) and expr.address in self._places.found:
            if any(root in self._watched for root in self._places.found[expr.address].roots):
                return [f"load(thread, {self._place(expr.address)}, None)"]
        elif isinstance(expr, ir.Op) and expr.op in LAZY and self._accesses_in(*expr.args[1:]):
            return [self._lazy(expr, self._unused)]
        return self._accesses_in(*walk.operands(expr))

    def _unused(self, expr: ir.Expr) -> str:
        loads = self._loads(expr)
        return f"({', '.join(loads)}, UNKNOWN)[-1]" if loads else _NOT_KNOWN

    # Expressions

    def _value(self, expr: ir.Expr) -> str:
        match expr:
            case ir.Read():
                self._needed.add(expr.var)
                return self.name(expr.var)
            case ir.Const():
                return self._constant(expr.value) if isinstance(expr.value, float) else f"({expr.value!r})"
            case ir.Op():
                return self._lazy(expr, self._value) if expr.op in LAZY else self._operation(expr)
            case ir.Load() if expr.address in self._places.found:
                self._needed.update(self._places.found[expr.address].roots)
                return f"load(thread, {self._place(expr.address)}, {self._constant(expr.type)})"
            case ir.Load():
                self._needed.update((_LOCAL, expr.type))
                return f"thread.load({self._value(expr.address)}, {self._constant(expr.type)})"
            case ir.AddressOf():
                return self._constant(LocalAddress(expr.allocation, 0))
            case ir.Reinterpret():
                return self._value(expr.base)
            case ir.Field():
                record = ir.pointer_of(expr.base).element
                assert isinstance(record, Struct)
                return f"moved({self._value(expr.base)}, 1, {record.offsets[expr.name]}, None)"
        assert isinstance(expr, ir.Offset | ir.Element)
        row, size = ir.pointer_of(expr.base).element, ir.pointer_of(expr).element.size
        length = row.length if isinstance(expr, ir.Element) and isinstance(row, Array) else None
        return f"moved({self._value(expr.base)}, {self._value(expr.index)}, {size}, {length})"

    def _lazy(self, expr: ir.Op, write: Callable[[ir.Expr], str]) -> str:
        first, *rest = self._value(expr.args[0]), *map(write, expr.args[1:])
        then, otherwise = rest if expr.op == "select" else (rest[0], "False") if expr.op == "and" else ("True", rest[0])
        return f"(machine.unsure() if (test := {first}) is UNKNOWN else {then} if test else {otherwise})"

    def _operation(self, expr: ir.Op) -> str:
        op, of = expr.op, expr.type
        if op in PLACES_OF_A_THREAD:
            return op
        if op.startswith("check.") or op == "view.end":
            return self._value(expr.args[0])
        if op == "skew":
            return "0"  # Every array is aligned.
        if not expr.args or not isinstance(of, Scalar) or op == "pointers":
            return self._unused(expr)
        source = expr.args[0].type
        if op in _COMPARISONS and not (isinstance(source, Scalar) and source.is_opaque):
            return f"({self._value(expr.args[0])} {_COMPARISONS[op]} {self._value(expr.args[1])})"
        if not isinstance(source, Scalar):
            return self._unused(expr)
        if (source.is_int or source is BOOL) and (inline := self._on_integers(expr, of)):
            return inline
        if (function := operation(op, source, of, source.is_float and self._data.is_loaded(expr))) is None:
            return self._unused(expr)
        return f"{self._constant(function)}({', '.join(map(self._value, expr.args))})"

    def _on_integers(self, expr: ir.Op, of: Scalar) -> str | None:
        op, args = expr.op, expr.args
        if op == "not":
            return f"({self._value(args[0])} ^ True)"
        if not of.is_int:
            return None
        if op == "mul" and of.is_exact and not any(isinstance(arg, ir.Const) for arg in args):
            return f"product({self._value(args[0])}, {self._value(args[1])})"
        if op in _INFIX:
            text = f"({self._value(args[0])} {_INFIX[op]} {self._value(args[1])})"
        elif op in ("shl", "shr") and not of.is_exact:
            text = f"({self._value(args[0])} {'<<' if op == 'shl' else '>>'} ({self._value(args[1])} & {of.bits - 1}))"
        elif op in ("neg", "bit_not", "convert"):
            text = self._value(args[0]) if op == "convert" else f"({'-' if op == 'neg' else '~'}{self._value(args[0])})"
        else:
            return None
        if of.is_exact:
            return text
        mask = (1 << of.bits) - 1
        return f"(({text} + {-of.min} & {mask}) - {-of.min})" if of.signed else f"({text} & {mask})"
