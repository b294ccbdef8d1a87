"""A lowered kernel as CUDA C."""

from __future__ import annotations

import math

from tsuba.emit.c.names import quote, spell
from tsuba.emit.c.prelude import helpers_for
from tsuba.emit.c.statements import StatementPrinter, source_path
from tsuba.emit.cuda.ptx import PtxFunctions
from tsuba.emit.render import render
from tsuba.intrinsics import INTRINSICS, Ptx, choose, subject_of
from tsuba.intrinsics.guards import CUDA_CHECKS, cuda_checks
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.types import Pointer
from tsuba.manifest import Table
from tsuba.target import MAX_THREADS

_FAULTS, _WATCHED = "_faults", "_watched"
_PTX_SCOPES = {"block": "cta", "cluster": "cluster", "device": "gpu", "system": "sys"}


def symbol_of(kernel: ir.Kernel) -> str:
    return f"tsuba_{spell(kernel.name)}"


def emit_cuda(kernel: ir.Kernel, *, checked: bool = False, general: bool = False, table: Table | None = None) -> str:
    """`general` says that the kernel is a general form."""
    printer = _CudaPrinter(kernel, faults=f"::{CUDA_CHECKS}" if checked else _FAULTS)
    arguments = [*kernel.arguments, *kernel.lengths.values()]
    names = [printer.name(var) for var in arguments]
    parameters = [printer.parameter(var, name) for var, name in zip(arguments, names, strict=True)]
    if kernel.has_guards and not checked:
        names.append(_FAULTS)
        parameters.append(f"ts::fault_record {_FAULTS}")
    maps = [printer.name(tensor_map.var) for tensor_map in kernel.tensor_maps]
    parameters += [f"const __grid_constant__ ts::tensor_map {name}" for name in maps]
    tables = [f"alignas({table.align}) static __device__ {printer.table(table)}" for table in kernel.tables]
    printer.declare_shared()
    printer.body(kernel.body)
    body = "\n".join(printer.lines)
    definitions = printer.types.definitions + tables
    if checked:
        definitions.append(cuda_checks(sum(isinstance(var.type, Pointer) for var in kernel.arguments)))
    code = "\n".join([*parameters, *definitions, *printer.ptx.definitions, body])
    faults = "cuda_checked.h" if checked else "cuda_guards.h", "cuda_stopping.h", "guards.h"
    preludes = "portable.h", "cuda.h", "places.h", *faults, "float8.h", "cuda_tensorcore.h"
    helpers = helpers_for(code, *preludes)
    if any("traps_inline" in helper for helper in helpers):
        # A call compiles faster, but it makes a role spill the registers that `setmaxnreg` gave it.
        traps_inline = not general and {"stop.trap", "setmaxnreg"} <= {each.op for each in walk.effects(kernel.body)}
        helpers.insert(0, f"constexpr bool traps_inline = {str(traps_inline).lower()};")
    # Guards take registers, which must not make a block too large that the fast form can run.
    takes_any_block = (checked or general) and not kernel.block and not kernel.max_warps
    return render(
        "kernel.cu.j2",
        name=quote(kernel.name),
        source=quote(kernel.at.span.source.name),
        line=kernel.at.span.line,
        source_path=quote(source_path(kernel.at)),
        helpers=helpers + printer.ptx.definitions,
        definitions=definitions,
        attributes=f"__launch_bounds__({MAX_THREADS}) " * takes_any_block + _attributes(kernel),
        symbol=symbol_of(kernel),
        parameters=parameters,
        body=body,
        table=table,
        names=names,
    )


def _attributes(kernel: ir.Kernel) -> str:
    text = ""
    if threads := math.prod(kernel.block) if kernel.block else 32 * (kernel.max_warps or 0):
        bounds = [threads, *([kernel.min_blocks] if kernel.min_blocks else [])]
        text += f"__launch_bounds__({', '.join(map(str, bounds))}) "
    if kernel.cluster:
        text += f"__cluster_dims__({', '.join(map(str, kernel.cluster))}) "
    return text


class _CudaPrinter(StatementPrinter):
    hides_from_gcc = False

    def __init__(self, kernel: ir.Kernel, *, faults: str) -> None:
        super().__init__(kernel)
        self._faults = faults
        self.ptx = PtxFunctions(self.types)

    def parameter(self, var: ir.Var, name: str) -> str:
        # The launch checks that nothing written overlaps a const_ptr. But an early kernel starts while its inputs may
        # still be written, and the assembler would move a load that it takes for constant in front of the wait.
        is_constant = isinstance(var.type, Pointer) and var.type.readonly and not self.kernel.early
        restrict = "__restrict__ " * is_constant
        return self.types.declare(var.type, restrict + name)

    def declare_shared(self) -> None:
        shared = self.kernel.shared
        if not self.kernel.dynamic_shared_bytes:
            for array in shared:
                declared = self.types.declare(array.layout, self.name(array))
                self.write(f"__shared__ __align__({array.align}) {declared};", array.at)
            return
        block = self.names.fresh("shared_memory")
        self.write(f"extern __shared__ __align__({max(array.align for array in shared)}) unsigned char {block}[];")
        for array in shared:
            pointer = self.types.declare(Pointer("shared", array.layout))
            self.write(f"auto& {self.name(array)} = *({pointer})({block} + {array.offset});", array.at)

    def intrinsic(self, use: ir.Op | ir.Effect) -> str:
        lowering = INTRINSICS[use.op].cuda
        template = lowering and choose(lowering, subject_of(use))
        assert template, f"{use.op} has no lowering to CUDA"
        if not isinstance(template, Ptx):
            call = self.fill(template, use, faults=self._faults)
            if use.op != "stop.watch":
                return call
            self._faults = _WATCHED
            return f"const auto {_WATCHED} = {call}"
        scope = use.options.get("scope") if isinstance(use, ir.Effect) else None
        if isinstance(template.text, str):
            text = self.fill(template.text, use, scope=_PTX_SCOPES.get(str(scope), ""))
        else:
            assert isinstance(use, ir.Effect)
            text = template.text(use)
        return f"{self.ptx.name_for(use, text)}({', '.join(map(self.expr, use.args))})"
