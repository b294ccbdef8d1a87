"""NVRTC, the CUDA compiler, called through ctypes.

cuda-python's binding cannot be told which library to use. It takes whichever the process has loaded already, such as
PyTorch's, and keeps it for good, so it could honour neither a workspace's pin nor its `toolkitPath`.
"""

from __future__ import annotations

import ctypes
import filecmp
import os
import re
import threading
from typing import NamedTuple

from tsuba.diagnostics import CompileError
from tsuba.manifest import Resources
from tsuba.toolchain.pin import install_command

OPTIONS = (
    "-std=c++17",
    "--fmad=false",  # The IR says which products are fused.
    "--device-int128",  # `loadVec` and `storeVec` move 16 bytes as one integer.
    "-lineinfo",
    "-minimal",  # Leaves out built-in declarations that no kernel uses.
    "--no-cache",  # A hit in NVRTC's own cache has no log.
    "--ptxas-options=-v",
)

_ASK_VERSION = """
#define QUOTE(text) #text
#define JOIN(major, minor, patch) QUOTE(major##_##minor##_##patch)
#define EXPAND(major, minor, patch) JOIN(major, minor, patch)
#include EXPAND(__CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, __CUDACC_VER_BUILD__)
"""
"""`nvrtcVersion` omits the patch level. Compiling this fails at once, on a missing file named after the version."""


class Compiled(NamedTuple):
    ptx: bytes
    cubin: bytes
    log: str


class Refused(Exception):
    """NVRTC did not compile a source."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log

    @property
    def reason(self) -> str:
        """The first error, without the place in the generated code."""
        found = re.search(r"\b(?:error|fatal)\b[^:\n]*: *(.+)", self.log)
        return (found[1] if found else self.log.strip().partition("\n")[0])[:300] or "it gave no reason"


class Nvrtc:
    """Several threads may compile at once."""

    def __init__(self, path: str) -> None:
        advice = f"reinstall it: {install_command(None)} --force-reinstall"
        try:
            self._library = ctypes.CDLL(path)
            major, minor = ctypes.c_int(), ctypes.c_int()
            self._library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
            _load_builtins(os.path.dirname(path), f"libnvrtc-builtins.so.{major.value}.{minor.value}")
            self.sms = self._supported_sms()
            has_cache = (major.value, minor.value) >= (12, 9)
            self._options = [option for option in OPTIONS if has_cache or option != "--no-cache"]
        except (OSError, AttributeError) as error:
            raise CompileError("toolchain", f"NVRTC cannot be loaded: {error}", help=advice) from None
        try:
            self.compile(_ASK_VERSION, "/tsuba/version.cu", f"sm_{self.sms[0]}")
        except Refused as refusal:
            if not (version := re.search(r'"(\d+)_(\d+)_(\d+)"', refusal.log)):
                message = f"NVRTC at {path} does not work: {refusal.reason}"
                raise CompileError("toolchain", message, help=advice) from None
            self.version = ".".join(version.groups())

    def compile(self, source: str, name: str, arch: str) -> Compiled:
        """`name` is absolute and names no file, which keeps folders and times out of the result. Raises `Refused`."""
        library, program = self._library, ctypes.c_void_p()
        if status := library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), name.encode(), 0, None, None):
            raise Refused(self._describe(status))
        try:
            options = [option.encode() for option in (f"-arch={arch}", *self._options)]
            status = library.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
            log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                raise Refused(log or self._describe(status))
            return Compiled(self._fetch(program, "PTX").rstrip(b"\0"), self._fetch(program, "CUBIN"), log)
        finally:
            library.nvrtcDestroyProgram(ctypes.byref(program))

    def _fetch(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        status = getattr(self._library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if status := status or getattr(self._library, f"nvrtcGet{what}")(program, buffer):
            raise Refused(self._describe(status))
        return buffer.raw

    def _supported_sms(self) -> list[int]:
        count = ctypes.c_int()
        self._library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        sms = (ctypes.c_int * count.value)()
        self._library.nvrtcGetSupportedArchs(sms)
        return list(sms)

    def _describe(self, status: int) -> str:
        self._library.nvrtcGetErrorString.restype = ctypes.c_char_p
        return str(self._library.nvrtcGetErrorString(status).decode())


_loaded: dict[str, Nvrtc] = {}
_loading = threading.Lock()


def load(path: str) -> Nvrtc:
    """Raises `CompileError`."""
    with _loading:
        if path not in _loaded:
            _loaded[path] = Nvrtc(path)
        return _loaded[path]


def usage(log: str, symbol: str) -> Resources:
    """What ptxas says that a kernel takes. The log also has a part for each maths routine that it calls."""
    own = log.partition(f"Function properties for {symbol}\n")[2].partition("Function properties for")[0]

    def figure(pattern: str) -> int:
        found = re.search(rf"(\d+) {pattern}", own)
        return int(found[1]) if found else 0

    shared, local, spills = (figure(f"bytes {use}") for use in ("smem", "stack frame", "spill stores"))
    return Resources(registers=figure("registers"), shared_bytes=shared, local_bytes=local, spill_bytes=spills)


def _load_builtins(folder: str, name: str) -> None:
    """Loads NVRTC's own maths library, or refuses a different one: NVRTC uses whichever copy was loaded first."""
    own = os.path.join(folder, name)
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        ctypes.CDLL(own if os.path.exists(own) else name)
        return
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line.split(maxsplit=5)[-1].rstrip("\n") for line in maps if f"/{name}" in line}
    for other in paths:
        if os.path.exists(own) and os.path.exists(other) and not filecmp.cmp(own, other):
            raise CompileError(
                "toolchain",
                f"this process has already loaded {other}, which would be mixed with the NVRTC in {folder}",
                help="run `tsuba build` first, or load the kernels before the library that brings the other NVRTC",
            )
