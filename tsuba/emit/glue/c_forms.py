"""Writes the C that completes a launch that has passed its checks: its lengths, its fault record and its form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tsuba.emit.glue.c_checks import Writer
from tsuba.manifest import Condition, GeneralForm, LaunchCheck, Variant, layout_size


def added_values(variant: Variant) -> list[str]:
    """The address of each parameter that lies between the arguments and the tensor maps."""
    lengths = sorted(
        (argument["length_offset"], position)
        for position, argument in enumerate(variant["arguments"])
        if "length_offset" in argument
    )
    fault = ["(void*)&kernel->fault_parameter"] if "fault_offset" in variant else []
    return [*(f"&lengths[{position}]" for _, position in lengths), *fault]


def form_body(variant: Variant) -> str:
    """The statements of a function that gives the function to launch, or null if it refuses the launch."""
    writer, arguments = Writer(variant, "NULL", uses_allocations=True), variant["arguments"]
    choice = list(_choice(writer, variant["general"])) if "general" in variant else ["return kernel->fast.function;"]
    lines = [
        f"if (lengths[{position}] == TSUBA_NO_LENGTH) "
        f"lengths[{position}] = tsuba_room(*(CUdeviceptr*)values[{position}]) / {layout_size(argument['type'])};"
        for position, argument in enumerate(arguments)
        if ("length_offset" in argument or position in writer.lengths_read) and not argument.get("measured")
    ]
    lines += [f"values[{at}] = {value};" for at, value in enumerate(added_values(variant), len(arguments))]
    return writer.body(before=lines, after=choice)


def _choice(writer: Writer, general: GeneralForm) -> Iterator[str]:
    yield from _block(writer, general["unless"], "if (holds && !problem) return kernel->fast.function;")
    for check in general["refusals"]:
        yield from _block(writer, [check], f"if (!holds && !problem) {writer.refusal(check)}")
    yield "return kernel->general.function;"


def _block(writer: Writer, conditions: Sequence[Condition | LaunchCheck], verdict: str) -> Iterator[str]:
    """Conditions that number their terms from 0, and then a statement that reads whether all of them hold."""
    terms = 0
    yield "{"
    yield "  holds = true, problem = NULL;"
    for condition in conditions:
        for term in condition.get("terms", ()):
            yield f"  const double term{terms} = {writer.source(term)};"
            terms += 1
        yield f"  holds = holds && {writer.source(condition['holds'])};"
    yield f"  {verdict}"
    yield "}"
