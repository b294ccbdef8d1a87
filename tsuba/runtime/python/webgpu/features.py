"""The adapter's optional features. `emit/wgsl/features.py` says how a shader marks its lines for them."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Any

WANTED = ("subgroup", "shader-f16")
_F16_TRIAL = Path(__file__).parents[2] / "browser/f16-trial.wgsl"
_HALVES = 1 << 16
_KEEPS_WRONGLY, _ROUNDS_WRONGLY, _HAS_RUN = 1, 2, 4
_DIRECTIVE = "enable subgroups;"


class Features:
    """Those that the device has, and that give the same results as a shader's portable lines."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def apply(self, source: str, *, subgroups: bool, f16: bool, offsets: bool) -> str:
        """Each flag says whether this launch may use the feature."""
        names = [*(self.subgroups if subgroups else ()), *(self.f16 if f16 and "\n//+f16" in source else ())]
        names += [] if offsets else ["no-offsets"]
        source = re.sub(r"(?m)^.*//-([\w-]+)\n", lambda line: "" if line[1] in names else line[0], source)
        source = re.sub(r"(?m)^//\+([\w-]+) ", lambda mark: "" if mark[1] in names else mark[0], source)
        if f"\n{_DIRECTIVE}" in source and not self._knows_directive:
            return source.replace(f"\n{_DIRECTIVE}", "\n", 1)
        return source

    @cached_property
    def subgroups(self) -> tuple[str, ...]:
        return ("subgroups",) if "subgroup" in self._native.features else ()

    @cached_property
    def f16(self) -> tuple[str, ...]:
        outcome = self._try_f16() if "shader-f16" in self._native.features else 0
        if not outcome & _HAS_RUN or outcome & _KEEPS_WRONGLY:
            return ()
        return ("f16",) if outcome & _ROUNDS_WRONGLY else ("f16", "f16-rounding")

    @cached_property
    def _knows_directive(self) -> bool:
        """wgpu 0.33 has subgroups without it, and refuses it."""
        import wgpu

        try:
            self._native.create_shader_module(code=f"{_DIRECTIVE} @compute @workgroup_size(1) fn main() {{}}")
        except wgpu.GPUError:
            return False
        return True

    def _try_f16(self) -> int:
        native = self._native
        module = native.create_shader_module(code=_F16_TRIAL.read_text("utf-8"))
        pipeline = native.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})
        buffers = [native.create_buffer(size=size, usage="STORAGE|COPY_SRC") for size in (4, 2 * _HALVES)]
        entries = [{"binding": at, "resource": {"buffer": buffer}} for at, buffer in enumerate(buffers)]
        encoder = native.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, native.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
        work.dispatch_workgroups(_HALVES // 64)
        work.end()
        native.queue.submit([encoder.finish()])
        return int.from_bytes(native.queue.read_buffer(buffers[0]), "little")
