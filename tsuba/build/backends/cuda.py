"""The CUDA back end: IR to CUDA C, and through NVRTC to PTX and a CUBIN."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import partial

from tsuba.build.backends.files import GENERAL_SUFFIX, save_refused
from tsuba.build.model import Binary, Request
from tsuba.diagnostics import CompileError, Diagnostic, Report
from tsuba.emit.cuda import emit_cuda, symbol_of
from tsuba.emit.cuda.passes import lower_for_cuda
from tsuba.emit.plan import plan_variant
from tsuba.ir.access import indexed_arrays
from tsuba.ir.nodes import Effect, Kernel
from tsuba.ir.walk import statements
from tsuba.lower.forms import forms_of
from tsuba.lower.guards import guard
from tsuba.manifest import Resources, Variant
from tsuba.target import Target
from tsuba.toolchain import nvrtc
from tsuba.toolchain.cache import Cache, digest
from tsuba.toolchain.nvrtc import OPTIONS, Compiled, Nvrtc, Refused

_LIMITS_OF_THE_GPU = ("uses too much", "parameter space overflowed", "out of memory", "OUT_OF_MEMORY")
_SERIALIZED_HELP = {
    "setmaxnreg": "give each role one branch of a single `if`, call `setmaxnreg` first in it, leave it enough "
    "registers, and remove any `console.log`",
    " call": "remove `console.log` from the kernel",
    "insufficient register": "keep fewer values live while a product runs, or give its warpgroup more with "
    "`setmaxnreg`",
    "divergent path": "start products and wait for them only under conditions made from `warpgroupId()`, not from the "
    "thread or the warp",
    "": "call `wgmmaWait(0)` before you change a product's sums or `a` registers, and before a branch in which only "
    "one side starts a product",
}
"""By words in the reason that ptxas gives. The first that fits is used."""


class CudaBackend:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._library = request.pin.library()
        self._cache = Cache()

    def load(self) -> Nvrtc:
        return nvrtc.load(self._library)

    def toolchain(self, report: Report) -> dict[str, str]:
        compiler, pin = self.load(), self._request.pin
        pin.verify(compiler.version, report)
        for target in self._request.targets():
            if target.sm not in compiler.sms:
                message = f"NVRTC {compiler.version} cannot compile for {target.arch}"
                raise CompileError("toolchain", message, pin.at, f"its targets are {', '.join(map(str, compiler.sms))}")
        return {"nvrtc": compiler.version}

    def emit(self, kernel: Kernel, target: Target, stem: str) -> list[Callable[[], Binary]]:
        checked = self._request.checked
        forms = forms_of(kernel, checked=checked)
        fast = lower_for_cuda(forms.fast, target, checked=checked)
        path = f"{target.arch}{'-checked' * checked}/{stem}"
        variant = plan_variant(forms, target, f"{path}.cubin", symbol_of(fast), checked)
        if checked:
            variant["checks"] = guard(fast, forms.sites).checks
        jobs: list[Callable[[], Binary]] = [
            partial(self._build, emit_cuda(fast, checked=checked, table=variant.get("table")), fast, target, variant)
        ]
        if forms.general:
            general = lower_for_cuda(forms.general, target, general=True)
            variant["general"]["binary"] = f"{path}{GENERAL_SUFFIX}.cubin"
            source = emit_cuda(general, general=True)
            jobs.append(partial(self._build, source, general, target, variant, is_general=True))
        return jobs

    def _build(
        self, source: str, kernel: Kernel, target: Target, variant: Variant, *, is_general: bool = False
    ) -> Binary:
        form = variant["general"] if is_general else variant
        path = form["binary"].removesuffix(".cubin")
        try:
            compiled = self._compile(source, f"/tsuba/generated/{path}.cu", target)
        except Refused as refusal:
            raise self._explain(refusal, source, kernel, target) from None
        used = form["resources"] = nvrtc.usage(compiled.log, form["symbol"])
        used["shared_bytes"] += kernel.dynamic_shared_bytes
        files = {f"{path}.cu": source.encode(), f"{path}.ptx": compiled.ptx, f"{path}.cubin": compiled.cubin}
        is_quiet = is_general or variant["checked"]
        return Binary(variant, files, [] if is_quiet else _warnings(kernel, target, used, compiled.log))

    def _compile(self, source: str, name: str, target: Target) -> Compiled:
        compiler, arch = self.load(), target.instruction_set
        # Tsuba's own code is not in the key, so an upgrade that gives the same CUDA C compiles nothing again.
        key = digest("nvrtc", sys.version, compiler.version, arch, *OPTIONS, name, source)
        return Compiled._make(self._cache.recall(key, lambda: tuple(compiler.compile(source, name, arch))))

    def _explain(self, refusal: Refused, source: str, kernel: Kernel, target: Target) -> CompileError:
        if any(words in refusal.reason for words in _LIMITS_OF_THE_GPU):
            message = f"kernel `{kernel.name}` is too large for {target.arch}: {refusal.reason}"
            return CompileError("limit", message, kernel.at, "pass large arrays and tables in buffers")
        if needed := re.search(r"Insufficient registers \((\d+)\).* target of (\d+)", refusal.reason):
            message = f"kernel `{kernel.name}` needs {needed[2]} registers at once, and its threads have {needed[1]}"
            return CompileError("limit", message, kernel.at, "use fewer sums, a smaller block or a lower `minBlocks`")
        if declared := [stmt for stmt in statements(kernel.body) if isinstance(stmt, Effect) and stmt.op == "declared"]:
            message = f"the assembler refuses kernel `{kernel.name}`, which has PTX of its own: {refusal.reason}"
            help = "check the `ptx` of its intrinsics, their operands' types, and that `sm` says what they need"
            return CompileError("syntax", message, declared[0].at, help)
        message = f"NVRTC refused what Tsuba wrote for kernel `{kernel.name}` on {target.arch}: {refusal.reason}"
        return CompileError("internal", message, kernel.at, save_refused(".cu", source, refusal.log))


def _warnings(kernel: Kernel, target: Target, used: Resources, log: str) -> list[Diagnostic]:
    report = Report()
    for reason in dict.fromkeys(
        re.findall(r"Potential Performance Loss: (.*?)(?: in (?:the )?function.*)?$", log, re.M)
    ):
        help = next(text for words, text in _SERIALIZED_HELP.items() if words in reason)
        report.warn("serialized", f"in kernel `{kernel.name}`, {reason.rstrip('.')}", kernel.at, help)
    if used["local_bytes"]:
        for array, at in indexed_arrays(kernel):
            name = f"`{array.name}`" if array.name else "this array"
            message = f"{name} is in local memory, not in registers, because this index is not a constant"
            report.warn("local-memory", message, at, "index it from an `unroll` loop, or use a `sharedArray`")
    if spilled := used["spill_bytes"]:
        message = f"kernel `{kernel.name}` spills {spilled:,} bytes of registers to memory on {target.arch}"
        allow = f"allow more than {used['registers']} registers by a smaller block or minBlocks"
        report.warn("spill", message, kernel.at, f"keep fewer values live, or {allow}")
    return list(report)
