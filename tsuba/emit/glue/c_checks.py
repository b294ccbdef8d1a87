"""Writes a variant's launch checks as C, for `NAME.h`. They compute in doubles, which hold their integers exactly."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tsuba.emit.c.names import quote
from tsuba.manifest import (
    NUMBERED_FACTS,
    Formula,
    Kernel,
    LaunchCheck,
    Message,
    Routine,
    RoutineVariant,
    Signature,
    Variant,
    facts_in,
)
from tsuba.manifest.checks import Array, arrays_of
from tsuba.scalars import SCALAR_TYPES

_INFIX = {
    "add": "+", "sub": "-", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "&&",
    "or": "||",
}  # fmt: skip
_BITWISE = {"bit_and": "&", "bit_or": "|", "bit_xor": "^"}
_TEMPLATES = {
    **{step: f"({{}} {symbol} {{}})" for step, symbol in _INFIX.items()},
    **{step: f"(double)((int64_t){{}} {symbol} (int64_t){{}})" for step, symbol in _BITWISE.items()},
    **{step: f"tsuba_{step}({{}}, {{}}, &problem)" for step in ("div", "floor_div", "mod")},
    **{step: f"tsuba_{step}({{}}, {{}})" for step in ("mul", "min", "max")},
    **{name: f"(double)kernel->{name}" for name in ("multiprocessors", "max_threads")},
    "not": "(!{})",
    "select": "({} ? {} : {})",
    "floor": "tsuba_floor({}, &problem)",
    "float": "({} + 0.0)",
    "fround": "(double)(float){}",
    "pow2": "(double)((uint64_t)1 << ((int64_t){} & 63))",
    "clz32": "tsuba_clz32({})",
    "infinity": "tsuba_mul(1e300, 1e300)",
    "room": "(double)tsuba_room((CUdeviceptr){})",
}
_START = (
    "const char* problem = NULL;",
    "double grid[3] = {(double)config->grid[0], (double)config->grid[1], (double)config->grid[2]};",
    "bool holds = true;",
    "(void)values, (void)lengths, (void)kernel, (void)problem, (void)grid, (void)holds;",
)
_Entry = Kernel | Routine


def checks_body(kernel: Kernel, variant: Variant) -> str:
    """The statements of a function that says whether a launch passes its checks, and gives it its grid.

    C cannot tell an empty array from another, and a launch on empty arrays has an empty grid. So the checks on arrays
    come last, after an empty grid has returned.
    """
    writer = Writer(variant, "false", uses_allocations=False)
    lines = writer.test(_partial_grid(kernel))
    first, on_arrays = check_lines(writer, kernel, variant)
    lines += [*first, "for (int axis = 0; axis < 3; axis++) config->grid[axis] = (unsigned)grid[axis];"]
    lines.append("if (!grid[0] || !grid[1] || !grid[2]) return true;")
    return writer.body(before=null_lengths(variant), after=[*lines, *on_arrays, "return true;"])


def check_lines(writer: Writer, entry: _Entry, variant: Variant | RoutineVariant) -> tuple[list[str], list[str]]:
    """The checks of a kernel or a routine. An empty grid skips the second list."""
    lines, on_arrays, terms = list[str](), list[str](), 0
    for check in variant["launch_checks"]:
        if check.get("takes_grid") and "steps" not in variant:
            sizes = (f"grid[{axis}] = {writer.source(size)}" for axis, size in enumerate(variant["grid"]))
            lines.append(f"if (config->grid[0] == TSUBA_FROM_SPEC) {', '.join(sizes)};")
        for term in check.get("terms", ()):
            lines.append(f"const double term{terms} = {writer.source(term)};")
            terms += 1
        is_on_array = check["code"] != "expects" and any(kind == "length" for kind, _ in facts_in([check["holds"]]))
        (on_arrays if is_on_array and "steps" not in variant else lines).extend(writer.test(check))
    whose = f"{'routine' if 'steps' in variant else 'kernel'} `{entry['name']}`"
    nulls = [line for check in _null_checks(entry, whose, variant) for line in writer.test(check)]
    on_arrays += [line for check in _allocation_checks(entry, whose, variant) for line in writer.test(check)]
    return lines, nulls + on_arrays


def null_lengths(variant: Signature) -> list[str]:
    """A null pointer has no elements, whatever length came with it."""
    return [
        f"if (!*(CUdeviceptr*)values[{position}]) lengths[{position}] = 0;"
        for position, argument in enumerate(variant["arguments"])
        if argument.get("measured") and argument.get("nullable")
    ]


def _own_check(entry: _Entry, code: str, holds: Formula, *message: str | Formula) -> LaunchCheck:
    """A check for a mistake that only C allows."""
    return LaunchCheck(code=code, holds=holds, message=list(message), file=entry["file"], line=entry["line"])


def _partial_grid(kernel: Kernel) -> LaunchCheck:
    message = (
        f"`grid` of kernel `{kernel['name']}` has only its first size, and C makes the others 0. Use `tsuba_grid`."
    )
    return _own_check(kernel, "launch-config", ["or", ["not", ["grid", 0]], ["or", ["grid", 1], ["grid", 2]]], message)


def _null_checks(entry: _Entry, whose: str, variant: Signature) -> Iterator[LaunchCheck]:
    for array in arrays_of(variant):
        if not array.argument.get("nullable"):
            holds = ["or", array.address, array.is_empty if array.rank else ["has_no_elements", array.position]]
            message = f"Parameter `{array.name}` of {whose} got null, and its type has no `| null`."
            yield _own_check(entry, "type-mismatch", holds, message)


def _allocation_checks(entry: _Entry, owner: str, variant: Signature) -> Iterator[LaunchCheck]:
    """The kernel trusts a view's shape and a length that it is given, so those must lie inside their allocation."""
    for array in arrays_of(variant):
        whose, address, size = f"Parameter `{array.name}` of {owner}", array.address, array.element_bytes
        holds: Formula
        if array.rank is not None:
            holds = ["or", array.is_empty, ["fits", array.position]]
            yield _own_check(
                entry, "out-of-bounds", holds, f"{whose} has a shape and strides that leave its allocation."
            )
        elif array.argument.get("measured"):
            length, room = ["length", array.position], ["floor_div", ["room", address], size]
            message = (
                f"{whose} has the length ",
                ["number", length],
                ", and its allocation ends after ",
                ["number", room],
            )
            yield _own_check(entry, "out-of-bounds", ["le", length, room], *message, " elements.")


class Writer:
    """Writes the formulas of one C function.

    A pointer that comes with no length counts as its first element, or with `uses_allocations` as the rest of its
    allocation. Those could make arrays seem to overlap, so only the choice of a form uses them.
    """

    def __init__(
        self, variant: Signature, refused: str, uses_allocations: bool, format_of: Callable[[str], str] | None = None
    ) -> None:
        """`refused` is what the function returns then. `format_of` names a `tsuba_format`, which only a plan needs."""
        self._format_of = format_of
        self._arguments = variant["arguments"]
        self._arrays = {array.position: array for array in arrays_of(variant)}
        self._refused, self._uses_allocations = refused, uses_allocations
        self._locals: dict[str, str] = {}
        self.lengths_read: set[int] = set()
        """The positions of the pointers whose entries in `lengths` have been read."""

    def body(self, before: list[str], after: list[str]) -> str:
        """Between the two it declares each fact that has been read."""
        facts = [f"const double {name} = {value};" for name, value in self._locals.items()]
        return "".join(f"  {line}\n" for line in [*_START, *before, *facts, *after])

    def source(self, formula: Formula) -> str:
        if not isinstance(formula, list):
            return f"({float(formula)!r})"
        step, *operands = formula
        if step == "given":
            return f"({self._fact('argument', operands[0])} != 0)"
        if step == "has_no_elements":
            return f"(!lengths[{operands[0]}])"
        if step == "float" and isinstance(operands[0], list) and operands[0][0] == "argument":
            return self.source(operands[0])  # It may be a float, which keeps its negative zero.
        if step == "fits":
            array = self._arrays[operands[0]]
            return f"tsuba_view_fits(values + {array.position}, {array.rank}, {array.element_bytes})"
        if step in NUMBERED_FACTS:
            return self._fact(step, operands[0])
        parts = [self.source(operand) for operand in operands]
        if step != "overlaps":
            return _TEMPLATES[step].format(*parts)
        rank = len(parts) // 2
        axes = "".join(f", (double){size}, (double){stride}" for size, stride in zip(parts, parts[rank:], strict=False))
        return f"tsuba_overlaps({rank}{axes})"

    def _fact(self, kind: str, index: int) -> str:
        name = f"{kind}{index}"
        if kind == "length":
            self._locals[name] = self._length(self._arrays[index])
        elif kind == "argument":
            argument = self._arguments[index]
            type_ = "CUdeviceptr" if argument["kind"] == "pointer" else SCALAR_TYPES[str(argument["type"])].c
            self._locals[name] = f"(double)*({type_}*)values[{index}]"
            if self._format_of and argument["kind"] == "scalar" and SCALAR_TYPES[str(argument["type"])].is_narrow_float:
                self._locals[name] = (
                    f"tsuba_widen(*({type_}*)values[{index}], {self._format_of(str(argument['type']))})"
                )
        return {"grid": f"grid[{index}]", "block": f"(double)config->block[{index}]"}.get(kind, name)

    def _length(self, array: Array) -> str:
        if array.rank is None and (self._uses_allocations or array.argument.get("measured")):
            self.lengths_read.add(array.position)
            return f"(double)lengths[{array.position}]"
        if array.rank:
            return " * ".join(map(self.source, array.shape))
        told, is_given = f"lengths[{array.position}]", f"{self.source(array.address)} != 0"
        return f"{told} == TSUBA_NO_LENGTH ? {is_given} : (double){told}"

    def test(self, check: LaunchCheck) -> list[str]:
        lines = [f"holds = {self.source(check['holds'])};"]
        if "unworkable" in check:
            lines.append(f"if (problem) {self._refusal(check, 'launch-config', check['unworkable'])}")
        return [*lines, f"if (!holds || problem) {self.refusal(check)}"]

    def refusal(self, check: LaunchCheck) -> str:
        return self._refusal(check, check["code"], check["message"])

    def _refusal(self, check: LaunchCheck, code: str, message: Message) -> str:
        template, values = "", list[str]()
        for part in message:
            match part:
                case ["number", formula]:
                    placeholder, value = "%.16g", f"{self.source(formula)} + 0.0"
                case ["hex", formula]:
                    placeholder, value = "%#llx", f"(unsigned long long){self.source(formula)}"
                case ["size", formula]:
                    size = self.source(formula)  # A precision of 0 prints nothing for 0.
                    placeholder, value = "%.*u", f"(int)({size} >= 0), (unsigned)({size} < 0 ? 0 : {size})"
                case ["choice", formula, if_true, if_false]:
                    placeholder, value = "%s", f"{self.source(formula)} ? {quote(if_true)} : {quote(if_false)}"
                case ["problem"]:
                    placeholder, value = "%s", "problem"
                case _:
                    placeholder, value = part.replace("%", "%%"), ""
            template += placeholder
            values += [value] if value else []
        texts = ", ".join(map(quote, (check.get("text", code), code, check["file"])))
        rest = ", ".join([str(check["line"]), quote(template), *values])
        return f"{{ tsuba_refuse(config, {texts}, {rest}); return {self._refused}; }}"
