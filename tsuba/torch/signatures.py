"""What an operation takes, writes and returns: from the plan of a kernel or a routine, or from a function."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from inspect import Parameter, Signature
from typing import Any, NamedTuple, get_args

import torch

from tsuba import manifest
from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.kernel import Kernel
from tsuba.runtime.python.routine import Routine
from tsuba.runtime.python.tracing import Path
from tsuba.runtime.python.watching import watched
from tsuba.torch.registration import Function, shares_memory, tensors_in

OPTIONAL_TENSOR = torch.Tensor | None
_TRIAL_SIZE = 64
_TRIAL_RANKS = (2, 1, 3, 4)
_RESERVED = {"self", "in", "is", "not", "or", "and", "if", "else", "def", "True", "False", "None"}


class Described(NamedTuple):
    body: Function
    signature: Signature
    writes: list[str]


def identifier(text: str) -> str:
    """A name that both Python and PyTorch's schemas take."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    if not name[:1].isalpha():
        return f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in _RESERVED else name


class Flat:
    """A kernel's or a routine's parameters as an operation's. Each field of a record and item of a tuple is one."""

    def __init__(self, whose: str, variant: manifest.Signature, left_out: Collection[int] = ()) -> None:
        """`left_out` has the positions of some views among the arguments."""
        self.parameters: dict[str, Parameter] = {}
        self.writes: list[str] = []
        self.paths: list[Path] = []
        """Where each is among the arguments of a launch or a call."""
        self._whose, self._leaves = whose, iter(variant["arguments"])
        self.builders: list[Callable[[Iterator[Any]], Any]] = []
        skipped = {variant["arguments"][position]["path"][0] for position in left_out}
        for parameter in variant["parameters"]:
            if parameter["name"] in skipped:
                _annotation(whose, self._leaf(parameter))
            else:
                self.builders.append(self._take(parameter, parameter["name"], (len(self.builders),)))

    def nested(self, given: Iterable[Any]) -> list[Any]:
        values = iter(given)
        return [build(values) for build in self.builders]

    def _leaf(self, parameter: manifest.Parameter) -> manifest.Argument:
        leaf = next(self._leaves)
        for _ in (size for group in parameter.get("parts", [])[1:] for size in group["parts"]):
            next(self._leaves)
        return leaf

    def _take(self, parameter: manifest.Parameter, label: str, path: Path) -> Callable[[Iterator[Any]], Any]:
        """Adds its leaves, and gives the function that puts their values together again."""
        if parameter["kind"] in ("record", "tuple"):
            is_tuple = parameter["kind"] == "tuple"
            parts = {
                part["name"]: self._take(part, f"{label}_{part['name']}", (*path, at if is_tuple else part["name"]))
                for at, part in enumerate(parameter["parts"])
            }
            if is_tuple:
                return lambda values: [part(values) for part in parts.values()]
            return lambda values: {name: part(values) for name, part in parts.items()}
        leaf, name = self._leaf(parameter), identifier(label)
        while name in self.parameters:
            name += "_"
        kind = _annotation(self._whose, leaf)
        self.parameters[name] = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
        self.writes += [name] * bool(leaf.get("written"))
        self.paths.append(path)
        return next


def of_kernel(kernel: Kernel, grid: Any, block: Any) -> Described:
    variant = kernel.variant
    if grid is None and "grid" not in variant:
        message = (
            f"Kernel `{kernel.name}` has no `grid` in its spec. Give `grid=`: a size, or a function of its arguments."
        )
        raise TsubaError("launch-config", message)
    flat = Flat(f"kernel `{kernel.name}`", variant)
    builders = flat.builders
    if not flat.writes:
        raise TsubaError("type-mismatch", f"Kernel `{kernel.name}` writes no array, so it makes no operation.")

    # Any edit to this function changes the digest in the default name of every kernel's operation.
    def launch(*given: Any) -> None:
        values = iter(given)
        blocks, threads = (each(*given) if callable(each) else each for each in (grid, block))
        kernel.launch(*[build(values) for build in builders], grid=blocks, block=threads)

    return Described(launch, Signature(list(flat.parameters.values()), return_annotation=None), flat.writes)


def of_routine(routine: Routine) -> tuple[Described, Flat]:
    """It returns the routine's results, if that declares any."""
    plan = routine._plan_on(routine.device)
    flat, count = Flat(plan.whose, plan.variant, plan.results), len(plan.results)
    if not (flat.writes or count):
        raise TsubaError("type-mismatch", f"Routine `{routine.name}` writes no array, so it makes no operation.")

    def run(*given: Any) -> Any:
        return (routine if count else routine.launch)(*flat.nested(given))

    returned = tuple.__class_getitem__((torch.Tensor,) * count) if count > 1 else torch.Tensor if count else None
    return Described(run, Signature(list(flat.parameters.values()), return_annotation=returned), flat.writes), flat


def _annotation(whose: str, leaf: manifest.Argument) -> object:
    element = leaf["type"]
    while not isinstance(element, str):
        if element["kind"] == "record":
            message = f"Parameter `{leaf['path'][0]}` of {whose} holds records, which no tensor does."
            raise TsubaError("type-mismatch", f"{message} Give each field an array of its own.")
        element = element["element"]
    if leaf["kind"] == "pointer":
        return OPTIONAL_TENSOR if leaf.get("nullable") else torch.Tensor
    return bool if element == "bool" else int if element[0] in "iu" else float


def signature_of(function: Function, label: str) -> Signature:
    if not callable(function):
        raise TsubaError("type-mismatch", f"`{label}` takes a function, and got {type(function).__name__}.")
    try:
        return inspect.signature(function, eval_str=True, locals={"torch": torch, "Tensor": torch.Tensor})
    except (NameError, TypeError, ValueError) as error:
        raise TsubaError("type-mismatch", f"The signature of `{label}` cannot be read: {error}.") from None


def of_function(function: Function, writes: list[str] | None) -> Described:
    """A parameter with no annotation has its default's type, and else is a tensor."""
    signature = signature_of(function, "forward")
    parameters = [
        parameter.replace(annotation=_implied(parameter.default))
        if parameter.annotation is parameter.empty
        else parameter
        for parameter in signature.parameters.values()
    ]
    signature = signature.replace(parameters=parameters)
    is_open = signature.return_annotation is signature.empty
    found, result = _trial(function, signature) if writes is None or is_open else ([], None)
    if is_open:
        several = tuple.__class_getitem__((torch.Tensor,) * len(result)) if isinstance(result, tuple) else torch.Tensor
        signature = signature.replace(return_annotation=None if result is None else several)
    return Described(function, signature, found if writes is None else writes)


def _implied(default: object) -> object:
    return torch.Tensor if default is Parameter.empty else OPTIONAL_TENSOR if default is None else type(default)


def _trial(function: Function, signature: Signature) -> tuple[list[str], object]:
    """Finds what it writes and returns, by a call on `meta` tensors. A real call refuses any write that this missed."""
    writes: set[str] = set()
    given: dict[str, Any] = {}
    result: object = Parameter.empty

    def note(_: str, written: Iterator[tuple[str, Any]]) -> bool:
        writes.update(name for _, array in written for name, value in given.items() if shares_memory(array, [value]))
        return True

    for rank in _TRIAL_RANKS:
        with suppress(Exception), torch.inference_mode(False), torch.no_grad():
            given = {name: _stand_in(parameter, rank) for name, parameter in signature.parameters.items()}
            result = watched(note, function, **given)
            writes.update(
                name for name, value in given.items() if any(tensor._version for tensor in tensors_in([value]))
            )
            break
    return [name for name in signature.parameters if name in writes], result


def _stand_in(parameter: Parameter, rank: int) -> object:
    kind = parameter.annotation
    if kind is torch.Tensor or torch.Tensor in get_args(kind):
        tensor = torch.empty((_TRIAL_SIZE,) * rank, device="meta")
        return tensor if kind in (torch.Tensor, OPTIONAL_TENSOR) else [tensor]
    if parameter.default is not parameter.empty:
        return parameter.default
    return {int: 1, float: 1.0, bool: True}.get(kind)
