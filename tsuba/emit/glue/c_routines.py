"""Writes a routine's plan as C, for `NAME.h`. `glue_routines.h.j2` has what it calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, cast

from tsuba.emit.c.names import quote
from tsuba.emit.glue.c_checks import Writer, check_lines, null_lengths
from tsuba.emit.glue.c_forms import added_values
from tsuba.manifest import TENSOR_MAP_BYTES, Formula, LaunchCheck, Routine, RoutineVariant, Step, Variant, layout_size
from tsuba.manifest.checks import arrays_of, spelled
from tsuba.scalars import SCALAR_TYPES

_REFUSED = "CUDA_ERROR_INVALID_VALUE"
_FROM_SPEC: list[Formula] = [["sub", 0, ["infinity"]]] * 3


class Launched(NamedTuple):
    """A kernel of the header, on the routine's target."""

    number: int
    signature: int
    variant: Variant


def with_lengths(variant: RoutineVariant) -> RoutineVariant:
    """Each pointer comes with its length, so that a kernel gets just what it would from another host."""
    pointers = {array.position for array in arrays_of(variant) if array.rank is None}
    arguments = [{**given, "measured": at in pointers} for at, given in enumerate(variant["arguments"])]
    return cast(RoutineVariant, {**variant, "arguments": arguments})


class Plan:
    """`constant` declares a value of a type, and gives its name."""

    def __init__(self, routine: Routine, variant: RoutineVariant, constant: Callable[[str, str], str]) -> None:
        self._routine, self._variant, self._constant = routine, variant, constant
        self._whose = f"routine `{routine['name']}`"

    def results_body(self) -> str:
        """The statements of a function that gives the results their shapes and strides."""
        writer, lines = self._writer(), []
        for result in self._variant["results"]:
            at, name = result["argument"], self._variant["arguments"][result["argument"]]["path"][0]
            sizes = ", ".join(f"(double){writer.source(size)}" for size in result["shape"])
            lines.append(f"const double shape{at}[] = {{{sizes or 0}}};")
            lines += writer.test(self._workable())
            refusal = self._check("out-of-range", 0, f"The result `{name}` of {self._whose} has no possible shape.")
            lines.append(
                f"if (!tsuba_shape(values + {at + 1}, {len(result['shape'])}, shape{at})) {writer.refusal(refusal)}"
            )
        return writer.body(before=["(void)pool;", *null_lengths(self._variant)], after=[*lines, "return CUDA_SUCCESS;"])

    def launch_body(self, kernels: Mapping[str, Launched]) -> str:
        """The statements of a function that checks a call, takes its scratch, and makes its launches."""
        writer, steps = self._writer(), self._variant["steps"]
        no_grid = f"A launch of {self._whose} has no `grid` or `block`. Use `tsuba_spec_grid`."
        is_plain = "(config->grid[0] == TSUBA_FROM_SPEC || !config->grid[0]) && !config->block[0]"
        lines = ["if (config->failed) *config->failed = NULL;"]
        lines += [f"if (!({is_plain})) {writer.refusal(self._check('launch-config', 0, no_grid))}"]
        first, on_arrays = check_lines(writer, self._routine, self._variant)
        lines += ["{", *(f"  {line}" for line in (*first, *on_arrays)), "}"]
        for number, term in enumerate(steps["terms"]):
            lines.append(f"const double term{number} = {writer.source(term)}; (void)term{number};")
        lines += writer.test(self._workable())
        for assertion in steps["assertions"]:
            lines += writer.test({**assertion, "unworkable": self._workable()["message"]})
        launched = [kernels[step["kernel"]] for step in steps["launches"]]
        lines += self._call(writer, [kernel.variant for kernel in launched])
        scratch = f"arrays + {len(self._variant['arguments'])}, {len(steps['scratch'])}"
        lines += [
            "CUdeviceptr memory = 0;",
            "CUresult status = problem ? tsuba_refuse_plan(&call) : CUDA_SUCCESS;",
            f"tsuba_place_scratch({scratch}, TSUBA_NOWHERE);",
            "for (int pass = 0; pass < 2 && !status; pass++) {",
            "  call.is_real = pass;",
            f"  if (pass) status = tsuba_take_scratch(&memory, {scratch}, pool, config->stream);",
            *(line for pair in zip(steps["launches"], launched, strict=True) for line in self._step(writer, *pair)),
            "  if (problem && !status) status = tsuba_refuse_plan(&call);",
            "}",
            "const CUresult freed = memory ? cuMemFreeAsync(memory, config->stream) : CUDA_SUCCESS;",
            "return status ? status : freed;",
        ]
        return writer.body(before=null_lengths(self._variant), after=lines)

    def _writer(self) -> Writer:
        return Writer(self._variant, _REFUSED, uses_allocations=False, format_of=self._format_of)

    def _check(self, code: str, holds: Formula, *message: str | Formula) -> LaunchCheck:
        routine = self._routine
        return LaunchCheck(code=code, holds=holds, message=list(message), file=routine["file"], line=routine["line"])

    def _workable(self) -> LaunchCheck:
        return self._check("launch-config", 1, f"The plan of {self._whose} ", ["problem"], " with these arguments.")

    def _call(self, writer: Writer, launched: list[Variant]) -> Iterator[str]:
        """Declares the `tsuba_call`."""
        count, scratch = len(self._variant["arguments"]), self._variant["steps"]["scratch"]
        yield f"tsuba_array arrays[{count + len(scratch) + 1}];"
        for array in arrays_of(self._variant):
            at, size = array.position, array.element_bytes
            size_of = f"(double)lengths[{at}] * {size}" if array.rank is None else size
            operands = f"*(CUdeviceptr*)values[{at}], {array.rank or 0}, values + {at + 1}, {size_of}"
            yield f"arrays[{at}] = tsuba_array_of({operands});"
        for at, wanted in enumerate(scratch, count):
            bytes_ = f"{writer.source(wanted['length'])} * {layout_size(wanted['type'])}.0"
            yield f"arrays[{at}] = tsuba_array_of(0, 0, NULL, {bytes_});"
        most = max((len(variant["arguments"]) for variant in launched), default=0) + 1
        maps = max((len(variant.get("tensor_maps", ())) for variant in launched), default=0)
        added = max((len(added_values(variant)) for variant in launched), default=0) + maps
        yield f"tsuba_slot slots[{most}];"
        yield f"uint64_t part_lengths[{most}];"
        yield f"void* part_values[{most + added}];"
        yield f"unsigned char maps[{(maps + 1) * TENSOR_MAP_BYTES}];"
        unworkable = quote(f"The plan of {self._whose.replace('%', '%%')} %s with these arguments.")
        place = f"{quote(self._routine['file'])}, {unworkable}, {self._routine['line']}"
        room = f"slots, part_lengths, part_values, {added}, maps"
        yield f"tsuba_call call = {{config, {place}, &problem, arrays, {room}, false}};"

    def _step(self, writer: Writer, step: Step, kernel: Launched) -> Iterator[str]:
        given = [writer.source(size) for size in (*step.get("grid", _FROM_SPEC), *step.get("block", _FROM_SPEC))]
        for argument in step["arguments"]:
            match argument:
                case dict():
                    given += [writer.source(argument["array"]), writer.source(argument["offset"])]
                case ["argument", int(at)] if (type_ := self._variant["arguments"][at]["type"]) in ("i64", "u64"):
                    given.append(f"*({SCALAR_TYPES[str(type_)].c}*)values[{at}]")  # A double would round it.
                case _:
                    given.append(writer.source(argument))
        yield f"  if (!status && {writer.source(step['when'])} != 0) {{"
        yield f"    const long double given[] = {{{', '.join(f'(long double)({value})' for value in given)}}};"
        operands = f"&call, kernel + {kernel.number}, {kernel.signature}, {self._arguments_of(kernel.variant)}, given"
        yield f"    status = tsuba_step({operands});"
        yield "  }"

    def _arguments_of(self, variant: Variant) -> str:
        """The name of a table of `tsuba_argument`, which ends with one that has no name."""
        arrays, rows = {array.position: array for array in arrays_of(variant)}, []
        for at, argument in enumerate(variant["arguments"]):
            if array := arrays.get(at):
                kind = "POINTER" if array.rank is None else "VIEW"
                rows.append(f"TSUBA_{kind}, {array.element_bytes}, {array.rank or 0}, NULL, {quote(array.name)}")
                continue
            type_ = SCALAR_TYPES[str(argument["type"])]
            format_ = self._format_of(type_.name) if type_.is_narrow_float else "NULL"
            rows.append(f"TSUBA_{type_.kind.upper()}, {type_.size}, 0, {format_}, {quote(spelled(argument['path']))}")
        body = "".join(f"\n  {{{row}}}," for row in (*rows, "TSUBA_BOOL, 0, 0, NULL, NULL"))
        return self._constant("tsuba_argument", f"{{{body}\n}}")

    def _format_of(self, name: str) -> str:
        type_ = SCALAR_TYPES[name]
        of = type_.format
        assert of is not None
        fields = 1 << (type_.bits - 1), of.precision - 1, of.largest_bits, of.magnitude(1), str(of.has_infinity).lower()
        return self._constant("tsuba_format", f"{{{{{', '.join(map(str, fields))}}}}}")
