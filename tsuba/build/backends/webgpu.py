"""The WebGPU back end: IR to WGSL, which the adapter compiles when a kernel is loaded."""

from __future__ import annotations

from collections.abc import Callable

from tsuba.build.backends.files import GENERAL_SUFFIX
from tsuba.build.model import Binary, Request
from tsuba.diagnostics import CompileError, Report
from tsuba.emit.plan import plan_variant
from tsuba.emit.wgsl import ENTRY_POINT, emit_wgsl
from tsuba.emit.wgsl.passes import lower_for_webgpu
from tsuba.emit.wgsl.textures import note_texels
from tsuba.ir.nodes import Kernel
from tsuba.lower.forms import forms_of
from tsuba.manifest import Argument, Shader
from tsuba.target import Target


def _shader(form: Kernel, arguments: list[Argument]) -> tuple[str, Shader]:
    source, shader = emit_wgsl(lower_for_webgpu(form), arguments)
    note_texels(shader, form)
    return source, shader


class WebGpuBackend:
    def __init__(self, request: Request) -> None:
        if request.checked:
            help = "check the kernels on the device `cpu`, which finds races too"
            raise CompileError("capability", "WebGPU has no checked runs", help=help)

    def load(self) -> None:
        pass

    def toolchain(self, report: Report) -> dict[str, str]:
        return {}

    def emit(self, kernel: Kernel, target: Target, stem: str) -> list[Callable[[], Binary]]:
        forms = forms_of(kernel, has_128_bits=False)
        # The plan needs the pointers and the vector accesses, which WebGPU's own passes take apart.
        variant = plan_variant(forms, target, f"webgpu/{stem}.wgsl", ENTRY_POINT)
        source, variant["shader"] = _shader(forms.fast, variant["arguments"])
        files = {variant["binary"]: source.encode()}
        if forms.general:
            general = variant["general"]
            general["binary"] = f"webgpu/{stem}{GENERAL_SUFFIX}.wgsl"
            source, general["shader"] = _shader(forms.general, variant["arguments"])
            files[general["binary"]] = source.encode()
        elif forms.unless:
            variant["general"]["shader"] = variant["shader"]
        return [lambda: Binary(variant, files, [])]
