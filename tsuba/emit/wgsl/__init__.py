"""A kernel that was lowered for WebGPU, as WGSL."""

from __future__ import annotations

import json
import math
import re

from tsuba import manifest
from tsuba.emit.render import render
from tsuba.emit.wgsl.features import either
from tsuba.emit.wgsl.operations import has_faults
from tsuba.emit.wgsl.prelude import helpers_for
from tsuba.emit.wgsl.statements import StatementPrinter
from tsuba.emit.wgsl.types import TYPES, WORKGROUP_ALIGN, from_word, is_packed, wgsl_names
from tsuba.ir import nodes as ir
from tsuba.ir.types import Pointer, align_up
from tsuba.ir.walk import count_reads
from tsuba.target import MAX_THREADS

ENTRY_POINT = "main"
_COMMENT = re.compile("//.*")


def emit_wgsl(kernel: ir.Kernel, arguments: list[manifest.Argument]) -> tuple[str, manifest.Shader]:
    printer = StatementPrinter(kernel)
    members = _members(printer, arguments)
    bindings: list[manifest.Binding] = [
        {"argument": position, "name": printer.name(var), "cell": cells.spelled, "writable": cells.writable}
        for position, var in enumerate(kernel.arguments)
        if (cells := printer.cells.get(var))
    ]
    shared = [array for array in kernel.shared if array in printer.cells]
    for array in shared:
        printer.name(array)
    definitions = [printer.declaration("var<workgroup>", array) for array in shared]
    definitions += [printer.table(table) for table in kernel.tables if table in printer.cells]
    definitions += printer.declare_arrays()
    printer.body(kernel.body)
    body = "\n".join(printer.lines)
    if has_warps := "subgroup_span" in _COMMENT.sub("", body):
        span = f"ts_subgroup_span(thread_rank, {printer.threads}, subgroup_size)"
        body = f"{either('subgroups', f'  let subgroup_span = {span};', '  let subgroup_span = 0u;')}\n{body}"
    is_guarded = has_faults(kernel.body)
    helpers = helpers_for(body + "\nts_claim_record" * is_guarded, printer.accessors)  # The template calls that one.
    helpers += printer.accessors.values()
    lanes = math.prod(kernel.block) if kernel.block else MAX_THREADS
    sizes = [array.layout.size for array in shared]
    sizes += [4 * lanes if "ts_lanes" in text else 4 for text in helpers if text.startswith("var<workgroup>")]
    shader: manifest.Shader = {
        "bindings": bindings,
        "shared_bytes": sum(align_up(size, WORKGROUP_ALIGN) for size in sizes),
    }
    if has_warps:
        shader["subgroup_bytes"] = WORKGROUP_ALIGN * sum(text.count("//+subgroups var<workgroup>") for text in helpers)
    if is_guarded:
        shader["fault_binding"] = len(bindings) + 1
    buffers = [_buffer(printer, number, binding) for number, binding in enumerate(bindings, 1)]
    source = render(
        "kernel.wgsl.j2",
        name=json.dumps(kernel.name),
        source=json.dumps(kernel.at.span.source.name),
        line=kernel.at.span.line,
        members=members,
        buffers=buffers,
        has_warps=has_warps,
        has_f16=any("//+f16" in text for text in (*helpers, *definitions, *buffers)),
        fault_binding=shader.get("fault_binding"),
        definitions=definitions,
        helpers=[text.replace("LANES", str(lanes)) for text in helpers],
        block=kernel.block,
        entry_point=ENTRY_POINT,
        body=body,
    )
    return source, shader


def _buffer(printer: StatementPrinter, number: int, binding: manifest.Binding) -> str:
    head = f"@group(0) @binding({number}) var<storage, {'read_write' if binding['writable'] else 'read'}>"
    return printer.declaration(head, printer.kernel.arguments[binding["argument"]])


def _members(printer: StatementPrinter, arguments: list[manifest.Argument]) -> list[str]:
    """The launch's parameter buffer as the members of a struct. Scalars of less than a word share one."""
    kernel = printer.kernel
    names, reads = wgsl_names(), count_reads(kernel.body)
    names.fresh("launch")  # The template's own member.
    members: dict[int, tuple[str, str]] = {}
    for var, argument in zip(kernel.arguments, arguments, strict=True):
        word, byte = divmod(argument["offset"], 4)
        of = var.type
        packed = not isinstance(of, Pointer) and is_packed(of)
        if word not in members:
            spelled = "vec2u" if isinstance(of, Pointer) or of.bits == 64 else "u32" if packed else TYPES[of]
            members[word] = names.fresh("packed" if packed else "_".join(map(str, argument["path"]))), spelled
        member = f"params.{members[word][0]}"
        if isinstance(of, Pointer):
            printer.arguments[var] = member
        elif reads[var]:
            value = from_word(f"{member} >> {8 * byte}u" if byte else member, of) if packed else member
            printer.write(f"let {printer.name(var)} = {value};")
    if has_faults(kernel.body) or any(reads[length] for length in kernel.lengths.values()):
        described = dict(zip(kernel.arguments, arguments, strict=True))
        for pointer, length in kernel.lengths.items():
            name = names.fresh("_".join(map(str, [*described[pointer]["path"], "length"])))
            members[described[pointer]["length_offset"] // 4] = name, "vec2u"
            if reads[length]:
                printer.write(f"let {printer.name(length)} = params.{name};")
    return [f"{name}: {spelled}" for name, spelled in members.values()]
