"""The state of one evaluation: of a kernel's body, or of something that must be constant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from tsuba import limits
from tsuba.check.elaborate.inference import Inference
from tsuba.check.elaborate.narrowing import Known, Narrowing
from tsuba.check.elaborate.readings import Readings
from tsuba.check.elaborate.shapes import Shape
from tsuba.check.elaborate.values import (
    Class,
    Closure,
    Identity,
    KernelValue,
    Key,
    Lookup,
    Owner,
    RoutineValue,
    Scope,
    Site,
    Unknown,
    Value,
)
from tsuba.check.result import Tunable
from tsuba.diagnostics import CompileError, Diagnostic, Note, Position, Report, Span
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar
from tsuba.parse import tree
from tsuba.resolve import Program
from tsuba.resolve.model import Binding, Module
from tsuba.target import Target

if TYPE_CHECKING:
    from tsuba.check.elaborate.agreement import Question
    from tsuba.check.elaborate.doubts import Doubt
    from tsuba.check.elaborate.windows import Window
    from tsuba.check.observer import Observer


class NotConstant(CompileError):
    """Compile-time evaluation reached something that only the host or a thread can do."""


class Reported(Exception):
    """Evaluation needs a value whose error has already been reported."""


class Runaway(Exception):
    """An error that ends evaluation, because going on would take too long."""

    def __init__(self, error: CompileError, until: Frame | None = None) -> None:
        self.diagnostic = error.diagnostic
        self.until = until
        """The call to abandon. Without one, the whole evaluation is."""


class World:
    """What all evaluations for one target share."""

    def __init__(self, program: Program, target: Target, report: Report) -> None:
        self.program = program
        self.target = target
        self.report = report
        self.observer: Observer | None = None
        self.questions: set[tuple[int, bool] | None] = set()
        """Each `(sm, specific)` that `target_has` was asked about. None records a call of `ask_for_target`."""
        self.choices: dict[str, Tunable] = {}
        self.is_native = False
        """It evaluates SIMD functions, and no kernels."""
        self.constants: dict[Binding, Value] = {}
        """The lazily evaluated names outside any running function."""
        self.initialising: list[Binding] = []
        self.shapes: dict[tree.Node, Shape] = {}
        self.annotations: dict[tree.Type, Shape] = {}
        self.uses_of_scope = 0
        """How often a type has depended on a type parameter or on a value."""
        self.makes_kernels: set[tree.Node] = set()
        """Each node that holds a call of `kernel` or of a factory."""
        self.kernel_calls: set[tree.Node] = set()
        self.factories: set[tree.Node] = set()
        """The named functions whose kernels are made by their callers."""
        self.factory_callers: dict[tree.Function, set[Span]] = {}
        """For each factory, the calls that were on the stack when it ran."""
        self.kernels: list[KernelValue] = []
        self.routines: list[RoutineValue] = []
        self.host_only: set[tree.Stmt] = set()
        """The statements of factories that no kernel depends on."""
        self.exploring: Module | None = None
        self.has_run: set[tree.Function] = set()
        self.kept_for_spec: dict[KernelValue, dict[str, Value]] = {}
        """What each kernel's body has remembered for its `grid` and `expects`."""
        self.keeps_state: dict[tree.Function, bool] = {}
        self.clock = count(1)
        self.nobody = Owner()
        """Owns what can never change."""
        self.host = Owner()
        """Owns the objects that the host passes to a SIMD function."""

    def target_has(self, sm: int, *, specific: bool = False) -> bool:
        self.questions.add((sm, specific))
        return self.target.has(sm, specific=specific)

    def ask_for_target(self) -> Target:
        """After this, the kernels' IR is not reused for any other target."""
        self.questions.add(None)
        return self.target

    def holds_for(self, other: Target) -> bool:
        """Whether the other target would have answered every question alike, and so would have got the same IR."""
        return other.backend == self.target.backend and all(
            asked and other.has(asked[0], specific=asked[1]) == self.target.has(asked[0], specific=asked[1])
            for asked in self.questions
        )


@dataclass(eq=False)
class Planning:
    """What the body of a routine has beside that of a kernel."""

    params_of: Callable[[KernelValue], tuple[ir.Param, ...]]
    launched: list[KernelValue] = field(default_factory=list)


@dataclass(eq=False)
class JumpTarget:
    stmt: tree.Stmt
    labels: Sequence[str]
    kind: str
    """`loop`, `switch` or `block`."""
    after: ir.Label
    next: ir.Label
    breaks: int = 0
    continues: int = 0
    at_breaks: list[Known] = field(default_factory=list)
    at_continues: list[Known] = field(default_factory=list)
    doubt: Unknown | None = None
    """Set in a factory if only the host knows whether a jump to it is taken."""


@dataclass(eq=False, slots=True)
class Frame:
    """One call."""

    function: tree.Function | None
    call: Position | None
    site: Site
    label: ir.Label | None = None
    """None in the kernel's own body."""
    returns: Shape | None = None
    widens_to: Scalar | None = None
    """The result's type by the closure's signature."""
    results: list[tuple[ir.Body, Value, Position]] = field(default_factory=list)
    at_returns: list[Known] = field(default_factory=list)
    targets: list[JumpTarget] = field(default_factory=list)
    labelled: bool = False
    building: tuple[Value, int] | None = None
    """In a constructor with no `return`: the new object, and how many branches were open when it was made."""
    spoiled: Unknown | None = None
    """Stands for the result, if a failed statement may have returned."""
    began: int = 0
    visits: dict[Span, int] = field(default_factory=dict)
    """In an attempt: how often it has made each call."""


class Attempt(Owner):
    """A call in a kernel that is tried at compile time."""

    __slots__ = ("site",)

    def __init__(self, site: Site) -> None:
        self.site = site


class Context:
    # `kernels.py` fills these three tables, since the handlers import this file.
    builtin_handlers: ClassVar[dict[str, Callable[[Any], Value]]] = {}
    expression_handlers: ClassVar[dict[type, Callable[[Context, Any], Value]]] = {}
    statement_handlers: ClassVar[dict[type, Callable[[Context, Any], bool]]] = {}

    def __init__(self, world: World, inference: Inference | None = None) -> None:
        """With an `inference` it emits a kernel's IR. Without one it is `static`: all values must be constant."""
        self.world = world
        self.program = world.program
        self.observer = world.observer
        self.static = inference is None
        self.inference = inference or Inference()
        self.report = world.report if self.static else Report()
        self.owner = self.first_owner = Owner()
        self.began = self.now()
        """Compile-time evaluation can add fields only to the records made since."""
        self.scope: Scope | None = None
        self.frames = [Frame(None, None, -1)]
        self.frame = self.frames[0]
        self.block: ir.Body = []
        self.closures = 0
        """How many closures have been made."""
        self.loops = 0
        self.branches = 0
        self.has_jumped = False
        self.shared: list[ir.Allocation] = []
        self.tables: dict[Hashable, ir.Allocation] = {}
        self.windows: dict[Hashable, Window] = {}
        self.placed: dict[ir.Var | ir.Allocation, ir.Expr] = {}
        """Once the windows are placed: the address of each variable that has moved to memory."""
        self.answers: dict[Hashable, Value | None] = {}
        """See `answers.py`. None stands for a call that needed a thread."""
        self.failed_calls: list[tuple[Span, int, tree.Function]] = []
        """The calls that a failing attempt has left so far, each with the number of its visit."""
        self.hopeless: dict[Site, tree.Function] = {}
        """The calls that are known to need a thread."""
        self.conforming: dict[tuple[Value, int], Shape] = {}
        """The records and arrays that have a shape already, by its `id`. Hashing a large shape is slow."""
        self.has_derivatives = False
        self.open_derivatives = 0
        self.open_variants = 0
        """How many assignments to unions are under way, one inside another."""
        self.is_copying = False
        self.unseen: set[ir.Expr] = set()
        """The addresses of loads and stores that the source does not have, such as those that make a copy."""
        self.replaced: list[tuple[object, Position]] = []
        """The storage that has had a whole record or array assigned to it, in order."""
        self.kept_receivers: dict[Scope, Position] = {}
        """The calls from before an open loop whose `this` is storage, and is used in that loop."""
        self.tested: list[Lookup] = []
        self.classes: dict[tree.Class, Class] = {}
        """The classes that the kernel has declared."""
        self.given: dict[tree.Expr, Value] = {}
        """The links of a chain that are already evaluated. See `chains.py`."""
        self.mixed_orders: dict[frozenset[Key], Position] = {}
        self.listings: dict[frozenset[Key], Position] = {}
        self.doubts: list[Doubt] = []
        self.readings = Readings()
        self.narrowing = Narrowing(self.inference, self.readings)
        self.multiprocessors: ir.Var | None = None
        """Set in a spec's `grid` and `expects`, and in a routine."""
        self.planning: Planning | None = None
        self.view_parameters: set[Identity] = set()
        self.remembered: dict[str, Value] = {}
        self.questions: list[Question] = []
        self.around: list[tuple[object, bool]] = []
        """One entry for each run-time branch or loop that is open, and whether it is a loop."""
        self.flow_numbers: dict[object, int] = {}
        self.launch: ir.Kernel | None = None
        """Holds what `launchWith` was given."""
        self.unit_strides: dict[ir.Var, Position] = {}
        self._visits: Counter[tuple[Site, Hashable]] = Counter()
        self._steps = 0
        self._statements = 0

    def at(self, node: tree.Node) -> Position:
        return tuple.__new__(Position, (node.span, self.frame.call))  # It takes half the time of `Position(...)`.

    @property
    def is_always_reached(self) -> bool:
        """Whether no run-time condition can have kept a thread from getting here."""
        return not self.branches and not self.has_jumped

    def now(self) -> int:
        return next(self.world.clock)

    def new_identity(self) -> Identity:
        return Identity(self.owner, self.loops)

    def close_over(self, function: tree.Function, name: str) -> Closure:
        self.closures += 1
        return Closure(function, self.scope, name, self.now())

    def site(self, place: Hashable) -> Site:
        """The site of this visit to a piece of syntax. An unrolled loop gives each round its own."""
        if self.static:
            return -1
        key = self.frame.site, place
        self._visits[key] += 1
        return self.inference.site(*key, self._visits[key])

    def evaluate(self, node: tree.Expr) -> Value:
        self._steps += 1
        if self._steps > limits.MAX_EVALUATION_STEPS:
            raise self._too_long(self.at(node))
        return self.expression_handlers[type(node)](self, node)

    def run(self, stmt: tree.Stmt) -> bool:
        """Whether control can reach the next statement."""
        self._steps += 1
        if self._steps > limits.MAX_EVALUATION_STEPS:
            raise self._too_long(self.at(stmt))
        return self.statement_handlers[type(stmt)](self, stmt)

    def spend(self, steps: int, at: Position) -> None:
        """Accounts for work on many elements at once, before it is done."""
        if steps > limits.MAX_ARRAY_LENGTH:
            message = f"this needs {steps:,} elements at compile time, and the limit is {limits.MAX_ARRAY_LENGTH:,}"
            raise Runaway(CompileError("limit", message, at, "keep large data in a buffer, and pass a pointer"))
        self._steps += steps
        if self._steps > limits.MAX_EVALUATION_STEPS:
            raise self._too_long(at)

    def _too_long(self, at: Position) -> Runaway:
        message = f"evaluation at compile time took more than {limits.MAX_EVALUATION_STEPS:,} steps"
        help = "look for a loop that never ends, or compute this on the host and pass it in"
        return Runaway(CompileError("limit", message, at, help))

    def emit(self, stmt: ir.Stmt) -> None:
        self.need_thread("this", stmt.at)
        self.has_jumped |= self.branches > 0 and isinstance(stmt, ir.Break | ir.Return)
        self._statements += 1
        if self._statements > limits.MAX_KERNEL_STATEMENTS:
            message = f"inlining and unrolling made more than {limits.MAX_KERNEL_STATEMENTS:,} statements"
            raise Runaway(CompileError("limit", message, stmt.at, "use a plain loop for the outer levels"))
        self.block.append(stmt)
        self.readings.note(stmt, self.now())

    def hold(self, expr: ir.Expr) -> ir.Expr:
        """Computes the expression now, into a temporary that later statements cannot change."""
        if isinstance(expr, ir.Const):
            return expr
        var = ir.Var("", expr.type)
        self.emit(ir.Let(expr.at, var, expr))
        return make.read(var, expr.at)

    @contextmanager
    def inside(self, body: ir.Body, *, loop: bool = False) -> Iterator[ir.Body]:
        """Emits into a body that runs on a run-time condition."""
        outer, self.block = self.block, body
        self.loops += loop
        self.branches += 1
        self.around.append((object(), loop))
        before = self.narrowing.known
        try:
            yield body
        finally:
            if self.narrowing.known is not before:
                self.narrowing.meet([before, self.narrowing.known])
            self.around.pop()
            self.block = outer
            self.loops -= loop
            self.branches -= 1

    @contextmanager
    def scoped(self, scope: Scope | None = None) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope or Scope(self.scope)
        try:
            yield self.scope
        finally:
            self.scope = outer

    def need_thread(self, what: str, at: Position) -> None:
        if self.static:
            help = "only a kernel's body, and what it calls, can use it"
            raise NotConstant("not-constant", f"{what} has no value at compile time", at, help)

    def refuse(self, what: str, at: Position, help: str = "") -> CompileError:
        """The error for JavaScript that only the host can run."""
        if self.static:
            return NotConstant("not-constant", f"{what} cannot be evaluated at compile time", at, help)
        return CompileError("unsupported", f"a {'routine' if self.planning else 'kernel'} cannot use {what}", at, help)

    def recover(self, work: Callable[[], Value]) -> Value:
        """Runs `work`, and gives `Unknown` if it fails, so that evaluation goes on to find further errors."""
        try:
            return work()
        except NotConstant as error:
            if isinstance(self.owner, Attempt):
                raise
            return Unknown(error.diagnostic) if self.static else self.failed(error.diagnostic)
        except CompileError as error:
            return self.failed(error.diagnostic)
        except Reported:
            return self.failed(None)

    def deferring(self, work: Callable[[], Value]) -> Value:
        """Runs `work`. Outside a kernel, a value that only the host knows is an error only once it is used."""
        if not self.static or isinstance(self.owner, Attempt):
            return work()
        try:
            return work()
        except NotConstant as error:
            return Unknown(error.diagnostic)

    def failed(self, diagnostic: Diagnostic | None) -> Unknown:
        if diagnostic:
            self.report.add(diagnostic)
        return Unknown()

    def known(self, value: Value, at: Position) -> Value:
        if not isinstance(value, Unknown):
            return value
        reason = value.reason
        if reason is None:
            raise Reported
        if self.static or value.is_argument:
            raise NotConstant(reason.code, reason.message, reason.position, reason.help, reason.notes)
        raise not_constant_here(at, reason)


def not_constant_here(
    at: Position, reason: Diagnostic, help: str = "pass it to the kernel as a parameter"
) -> NotConstant:
    """The error for a use of a value, with a note on why the value is not constant."""
    notes = reason.notes or ([Note(reason.message, reason.position.span)] if reason.position else [])
    message = f"`{' '.join(at.span.text.split())[:60]}` is not known at compile time"
    return NotConstant("not-constant", message, at, help, notes)


def refusing(what: str, help: str = "") -> Callable[[Context, tree.Node], NoReturn]:
    """The handler for syntax that only the host can run."""

    def refuse(cx: Context, node: tree.Node) -> NoReturn:
        raise cx.refuse(what, cx.at(node), help)

    return refuse
