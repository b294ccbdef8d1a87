"""A routine's spec and body to its plan. The body is elaborated like a kernel's, and then read as formulas."""

from __future__ import annotations

from functools import cache, partial

from tsuba.check.elaborate import aggregates, formulas, kernels
from tsuba.check.elaborate.context import Context, Planning, Reported, Runaway, World
from tsuba.check.elaborate.conversions import integer
from tsuba.check.elaborate.values import Closure, KernelValue, Record, RoutineValue, Value, describe
from tsuba.diagnostics import CompileError, Position, Report
from tsuba.ir import nodes as ir
from tsuba.ir.plans import Routine, plan_of
from tsuba.ir.types import U32, Pointer
from tsuba.manifest import Result, facts_in


def elaborate(
    world: World, value: RoutineValue, report: Report, *, is_outline: bool
) -> tuple[Routine, list[KernelValue]] | None:
    """With the kernels that it may launch, none of which has been elaborated for it. An outline has no body."""
    params_of = cache(partial(_params_of, world))

    def run(cx: Context) -> tuple[ir.Param, ...]:
        cx.multiprocessors, cx.planning = ir.Var("multiprocessors", U32), Planning(params_of)
        return tuple(kernels.declare_params(cx, value)[0]) if is_outline else kernels.run_body(cx, value)

    try:
        cx, head = kernels.emit(world, value.head, run)
        report.extend(cx.report)
        if cx.observer:
            cx.observer.keep_plan(cx)
        if cx.report.failed:
            return None
        assert cx.multiprocessors is not None and cx.planning is not None
        launched = cx.planning.launched
        results = _results(world, value, head, report)
        steps = plan_of(
            head, cx.multiprocessors, [kernel.head.name for kernel in launched], [] if is_outline else results
        )
        if not is_outline:
            formulas.add_formulas(world, value, head, report)
        padded = [_position_of_view(head, name, "padded") for name in value.padded]
        return Routine(head, steps, results, padded), launched
    except (CompileError, Runaway) as error:
        report.add(error.diagnostic)
    except Reported:
        pass
    return None


def _params_of(world: World, value: KernelValue) -> tuple[ir.Param, ...]:
    def declare(cx: Context) -> tuple[ir.Param, ...]:
        cx.observer = None  # It is still watching the routine.
        return tuple(kernels.declare_params(cx, value)[0])

    cx, head = kernels.emit(world, value.head, declare)
    if cx.report.failed:
        world.report.extend(cx.report)
        raise Reported
    return head.params


def _position_of_view(head: ir.Kernel, name: str, key: str) -> int:
    """That of its data among the arguments."""
    views = {param.name: param for param in head.params if param.kind == "view"}
    if name not in views:
        help = f"its views are {', '.join(views)}" if views else "make the parameter a view"
        raise CompileError("kernel-spec", f"`{key}` names `{name}`, which is no view of this routine", head.at, help)
    return head.arguments.index(views[name].leaves()[0])


def _results(world: World, value: RoutineValue, head: ir.Kernel, report: Report) -> list[Result]:
    assert isinstance(value.spec, Record)
    if not isinstance(function := getattr(value.spec.slots.get("results"), "value", None), Closure):
        return []
    ranks: dict[str, int] = {}

    def sizes(cx: Context, shapes: Value, at: Position) -> list[ir.Expr]:
        if not isinstance(shapes, Record) or shapes.is_view:
            message = (
                f"`results` returns a shape for each result, by its parameter's name, and this is {describe(shapes)}"
            )
            raise CompileError("kernel-spec", message, at, "write `results: (x) => ({ out: x.shape })`")
        given = aggregates.fields(cx, shapes, at)
        if lone := next((name for name, shape in given.items() if aggregates.length_of(shape) is None), None):
            raise CompileError("kernel-spec", f"the shape of `{lone}` is an array of sizes", at, "put it in brackets")
        found = {name: aggregates.elements(cx, shape, at) for name, shape in given.items()}
        ranks.update({name: len(shape) for name, shape in found.items()})
        return [integer(cx, size, at, "a size").expr for shape in found.values() for size in shape]

    at, results, own = Position(function.function.span), list[Result](), set[int]()
    all_sizes = iter(formulas.evaluate(world, value, function, sizes, report) or ())
    for name, rank in ranks.items() if not report.failed else ():
        position = _position_of_view(head, name, "results")
        param = next(param for param in head.params if param.name == name)
        of = param.leaves()[0].type
        if rank != len(param.parts[1].parts) or (isinstance(of, Pointer) and of.readonly):
            raise CompileError(
                "kernel-spec", f"`results` gives `{name}` {rank} sizes, so it must be a `view` of that rank", at
            )
        results.append(Result(argument=position, shape=[next(all_sizes) for _ in range(rank)]))
        own.update(range(position, position + len(param.leaves())))
    if any(position in own for _, position in facts_in(size for result in results for size in result["shape"])):
        raise CompileError("kernel-spec", "the shapes of results cannot depend on a result", at, "use only the inputs")
    return sorted(results, key=lambda result: result["argument"])
