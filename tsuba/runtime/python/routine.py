"""A routine as Python calls it: follows its plan, takes its scratch, and makes its launches."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NoReturn, Self

from tsuba import manifest
from tsuba.diagnostics import TsubaError
from tsuba.runtime.python import scalars, tracing
from tsuba.runtime.python.buffer import Allocation
from tsuba.runtime.python.courses import Call, Passed, Place, RoutinePlan
from tsuba.runtime.python.interface import Device
from tsuba.runtime.python.kernel import Kernel, place_of_launch
from tsuba.runtime.python.plan import Node, Reading, View
from tsuba.runtime.python.recipes import Accepted, Attempt, Ready, Recipes
from tsuba.runtime.python.region import Region
from tsuba.runtime.python.results import allocating_for, makers_for
from tsuba.runtime.python.tracing import is_compiling, keep_out_of_graphs
from tsuba.runtime.python.watching import Observed, is_left_out, watchers


class Routine:
    """A function of the kernel language that chooses kernels and launches them. Only those that it uses are loaded."""

    _exports: tuple[tuple[Any, str], ...] = ()
    """For one of the library's plain forms: the library, with each name that the form has in it."""
    _token: str
    _observer: Callable[[Observed], None] | None = None
    """While it has one, every call takes the general path."""

    def __new__(cls, *arguments: Any) -> Self:
        made = super().__new__(cls)
        made._token = tracing.token_for(made)  # A routine of the library needs it before it is compiled.
        return made

    def __init__(
        self,
        entry: manifest.Routine,
        variants: Sequence[manifest.RoutineVariant],
        kernels: Mapping[str, Kernel],
        device: Device,
    ) -> None:
        self.name = entry["name"]
        """The name in its spec."""
        self.file = entry["file"]
        self.line = entry["line"]
        self.device = device
        """Where it runs when no argument says."""
        self._variants, self._kernels = variants, kernels
        self._lock = threading.RLock()
        self._plans: dict[Device, RoutinePlan] = {}
        self._recipes = Recipes(self.name)
        self._launches: tuple[Attempt, ...] = ()
        self._calls: tuple[Attempt, ...] = ()
        keep_out_of_graphs(Routine.launch, Routine._call_now)  # PyTorch may have been imported since the last time.

    def launch(self, *arguments: Any, stream: object = None, **unknown: Any) -> None:
        """Checks the arguments and every launch, and then queues the kernels on the device that holds the arrays."""
        if unknown:
            refuse_options(f"routine `{self.name}`", unknown)
        for attempt in self._launches:
            if attempt(arguments, stream):
                return
        if (learnt := self._launch(arguments, stream)[1]) and learnt not in self._launches:
            self._launches += (learnt,)

    def __call__(self, *inputs: Any, stream: object = None, **unknown: Any) -> Any:
        """Takes the arguments but for the results, which it allocates and gives: one, or a tuple of several."""
        if unknown:
            refuse_options(f"routine `{self.name}`", unknown)
        if is_compiling() and stream is None and tracing.is_traceable(inputs):
            return tracing.traced_call(self._token, inputs)
        return self._call_now(inputs, stream)

    def _call_now(self, inputs: Sequence[Any], stream: object) -> Any:
        for attempt in self._calls:
            if (results := attempt(inputs, stream)) is not None:
                return results
        results, learnt = self._call(inputs, stream)
        if learnt and learnt not in self._calls:
            self._calls += (learnt,)
        return results

    def __deepcopy__(self, copies: object) -> Self:
        return self

    def __repr__(self) -> str:
        names = ", ".join(parameter["name"] for parameter in self._variants[0]["parameters"])
        return f"<tsuba.Routine {self.name}({names}) at {self.file}:{self.line}>"

    def _plan_on(self, device: Device) -> RoutinePlan:
        with self._lock:
            if device not in self._plans:
                variant = device._choose(self.name, self._variants)
                self._plans[device] = RoutinePlan(self.name, variant, device.multiprocessors)
            return self._plans[device]

    def _parameters(self, *, with_results: bool) -> dict[str, Node]:
        plan = self._plan_on(self.device)
        return plan.named(() if with_results else plan.results)

    def _launch(self, arguments: Sequence[Any], stream: object) -> tuple[None, Attempt | None]:
        """With the function that now takes such a call more quickly, if there is one."""
        done = self._run(arguments, stream)
        return None, done and self._recipes.learn(arguments, done)

    def _pick(self, given: object) -> Routine:
        """The routine for a call, which overloads would choose."""
        if not self._variants[0]["results"]:
            message = f"Routine `{self.name}` has no `results` in its spec. Pass every array to its `launch`."
            raise TsubaError("launch-config", message)
        return self

    def _call(self, inputs: Sequence[Any], stream: object) -> tuple[Any, Attempt | None]:
        self._pick(inputs)
        if tracing.needs_operation(inputs):
            return tracing.operations().call(self, inputs, stream), None
        device, handle = place_of_launch(self.device, inputs, stream)
        plan = self._plan_on(device)
        makers = makers_for(plan, read := plan.read(inputs, device, handle, plan.results))
        with allocating_for(read, handle):
            results = [make(handle) for make in makers]
        given, made, names = iter(inputs), iter(results), plan.named(plan.results)
        done = self._run([next(given if name in names else made) for name in plan.named()], stream)
        return results[0] if len(results) == 1 else tuple(results), done and self._recipes.learn(inputs, done, makers)

    def _run(self, arguments: Sequence[Any], stream: object) -> Accepted | None:
        """The general path, which takes every kind of argument and reports every error."""
        if watchers and is_left_out(self.name, self._variants, arguments):
            return None
        device, handle = place_of_launch(self.device, arguments, stream)
        plan = self._plan_on(device)
        read = plan.read(arguments, device, handle)
        course, sources = plan.follow(read), {region.source for region in read.regions.values()}
        written = [region for at, region in read.regions.items() if plan.variant["arguments"][at].get("written")]
        is_shared = not all(isinstance(each.owner, Allocation) and not each.owner.is_shared for each in written)
        with ExitStack() as held:
            regions = dict(read.regions)
            for position, size in enumerate(course.scratch, len(read.values)):
                scratch = held.enter_context(device._scratch(size, handle, sources, is_current=stream is None))
                scratch.is_shared = is_shared
                regions[position] = Region(
                    "buffer", str(device), scratch.address, "u8", 1, (size,), (1,), False, scratch
                )
            launches = [self._ready(call, plan, read, regions, device, handle) for call in course.calls]
            launches = [each for each in launches if 0 not in each.launch.grid]
            if self._observer:
                self._observer(
                    Observed(device, handle, [each.kernel.name for each in launches], written, course.choices)
                )
            for each in launches:
                each.kernel._queue(each.launch, each.program, device, stream)
        return None if self._observer else Accepted(plan, read, course.scratch, launches)

    def _ready(
        self, call: Call, own: RoutinePlan, given: Reading, regions: dict[int, Region], device: Device, stream: int
    ) -> Ready:
        """Checks one launch."""
        kernel = self._kernels[call.kernel]
        plan = kernel._plan_on(device)
        if len(call.arguments) != len(plan.variant["arguments"]):
            raise TsubaError("manifest", f"Routine `{self.name}` does not match its kernels. Run `tsuba build` again.")
        read = Reading(len(call.arguments), device, stream)
        for node in plan.scalars:
            value = call.arguments[node.position]
            if isinstance(value, Passed):
                is_alike = own.variant["arguments"][value.position]["type"] == node.type
                value = given.values[value.position]
                read.values[node.position] = value if is_alike else scalars.convert(node.type, node.label, value)
            else:
                read.values[node.position] = scalars.convert(node.type, node.label, _as_kind(value, node.type))
        for array in plan.arrays:
            place = call.arguments[(array.data if isinstance(array, View) else array).position]
            assert isinstance(place, Place)
            read.take_part(array, regions.get(place.array), place.offset)
        launch = plan.prepare(read, call.grid, call.block, stream)
        return Ready(kernel, plan, kernel._program_for(launch, device), call, read, launch)


def refuse_options(whose: str, unknown: Mapping[str, object]) -> NoReturn:
    message = f"A launch of {whose} has no option `{next(iter(unknown))}`."
    raise TsubaError("launch-config", f"{message} Pass arguments in order, then `stream`.")


def _as_kind(value: Any, of: str) -> Any:
    """A formula's conditions may come out as numbers, and the other way round."""
    return bool(value) if of == "bool" else int(value) if isinstance(value, bool) else value


keep_out_of_graphs(Routine.launch, Routine._call_now)
