"""The CPU back end: IR to C++, and through the system's compiler to shared libraries."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Sequence
from hashlib import sha256

from tsuba import manifest
from tsuba.build.backends.files import save_refused
from tsuba.build.model import Binary, Request
from tsuba.diagnostics import CompileError, Report
from tsuba.emit.cpu import GENERAL_SYMBOL, SYMBOL, emit_cpu
from tsuba.emit.cpu.passes import lower_for_cpu
from tsuba.emit.plan import plan_variant
from tsuba.ir.nodes import Kernel
from tsuba.lower.forms import forms_of
from tsuba.lower.guards import guard
from tsuba.target import Target
from tsuba.toolchain import cxx
from tsuba.toolchain.cache import Cache, digest
from tsuba.workspace import RUNTIMES

_RUNTIME = RUNTIMES / "cpu"
_OUT_OF_MEMORY = ("out of memory", "memory exhausted", "Killed")
_MOST_INLINED_GUARDS = 40
"""Inlining a guard takes the compiler about 10 ms, so a kernel with more of them is compiled without inlining."""
_LARGEST_VECTORISED, _LARGEST_OPTIMISED = 8_000, 12_000
"""In statements and indexings. The optimiser's time grows with their square, and would soon be minutes."""
_compiling_runtime: dict[int, threading.Lock] = {}
"""A build with no kernels does not wait for the runtime, and the next must not start on it a second time. It is by
process, as a fork may copy a lock that is held."""


def _runtime_source() -> str:
    """The CPU device's runtime as one text, with its headers pasted in."""
    main = (_RUNTIME / "runtime.cpp").read_text("utf-8")
    return re.sub(r'#include "(.*)"', lambda found: (_RUNTIME / found[1]).read_text("utf-8"), main)


def _options(source: str, checked: bool) -> list[str]:
    is_large = source.count("ts::access(") > _MOST_INLINED_GUARDS
    size = source.count(";") + source.count("[")
    level = "-O0" if size > _LARGEST_OPTIMISED else "-O1" if checked or size > _LARGEST_VECTORISED else "-O3"
    return [*cxx.KERNEL_OPTIONS, level, *["-fno-inline"] * is_large]


class CpuBackend:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._compiler = cxx.Compiler()
        self._cache = Cache()
        self._runtime = b""

    def load(self) -> bytes:
        """Compiles the runtime's library, which all kernels of a flavour share."""
        with _compiling_runtime.setdefault(os.getpid(), threading.Lock()):
            options = (*cxx.RUNTIME_OPTIONS, *["-DTSUBA_CHECKED"] * self._request.checked)
            try:
                self._runtime = self._runtime or self._compile(_runtime_source(), options)
            except cxx.Refused as refusal:
                raise self._compiler.unusable(refusal) from None
            return self._runtime

    def toolchain(self, report: Report) -> dict[str, str]:
        key = digest("c++ version", self._compiler.identity)
        return {"c++": self._cache.recall(key, lambda: self._compiler.version)}

    def emit(self, kernel: Kernel, target: Target, stem: str) -> list[Callable[[], Binary]]:
        checked, folder = self._request.checked, self._request.flavour
        forms = forms_of(kernel, checked=checked)
        fast = lower_for_cpu(forms.fast, target, checked=checked)
        variant = plan_variant(forms, target, f"{folder}/{stem}.so", SYMBOL, checked)
        guarded = guard(fast, forms.sites) if checked else None
        source = emit_cpu(fast, variant, guarded, forms.general and lower_for_cpu(forms.general, target))
        if guarded:
            variant["checks"] = guarded.checks
        if forms.general:
            variant["general"]["symbol"] = GENERAL_SYMBOL

        def compile_source() -> Binary:
            try:
                library = self._compile(source, _options(source, checked), cxx.KERNEL_LIBRARIES)
            except cxx.Refused as refusal:
                self.load()  # If that fails too, the compiler is to blame.
                raise self._explain(refusal, source, kernel) from None
            # No kernel's file can have this name: a stem that holds a dot always ends in a digest.
            variant["runtime"] = f"{folder}/tsuba.runtime.so"
            variant["runtime_sha256"] = sha256(self.load()).hexdigest()
            variant["machine"] = manifest.this_machine()
            files = {
                f"{folder}/{stem}.cpp": source.encode(),
                variant["binary"]: library,
                variant["runtime"]: self.load(),
            }
            return Binary(variant, files, [])

        return [compile_source]

    def _compile(self, source: str, options: Sequence[str], libraries: Sequence[str] = ()) -> bytes:
        key = digest("c++", self._compiler.identity, *options, *libraries, source)
        return self._cache.recall(key, lambda: self._compiler.library(source, options, libraries))

    def _explain(self, refusal: cxx.Refused, source: str, kernel: Kernel) -> CompileError:
        if any(words in refusal.log for words in _OUT_OF_MEMORY):
            message = f"the C++ compiler ran out of memory on kernel `{kernel.name}`"
            return CompileError("limit", message, kernel.at, "unroll less, or free some memory")
        message = f"the C++ compiler refused what Tsuba wrote for kernel `{kernel.name}`: {refusal.reason}"
        return CompileError("internal", message, kernel.at, save_refused(".cpp", source, refusal.log))
