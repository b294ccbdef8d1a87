"""Which NVRTC a workspace asks for, and where it is. Only `default_version` loads it."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Report, Span
from tsuba.toolchain import environment

_NEWEST = 13
_WHEELS = {13: "nvidia-cuda-nvrtc", 12: "nvidia-cuda-nvrtc-cu12"}
_WHEEL_LIBRARIES = {13: "nvidia/cu13/lib/libnvrtc.so.13", 12: "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"}


class Pin(NamedTuple):
    version: str | None = None
    """Exact, as `13.0.88`, or the start of a version, as `13.0` or `13`."""
    toolkit: Path | None = None
    at: Span | None = None
    """Where the version is written, or should be. None outside a workspace, where no pin is expected."""

    @property
    def major(self) -> int:
        """A workspace's is the same on every machine. Other code runs here, so it follows the driver."""
        wanted = _numbers(self.version)[0] if self.version else _NEWEST if self.at else driver_major()
        return wanted if wanted in _WHEELS else _NEWEST

    def library(self) -> str:
        """The path of NVRTC's library. Raises `CompileError`."""
        if self.toolkit:
            return self._in_toolkit(self.toolkit)
        wheel = requirement(self.version) if self.version else _WHEELS[self.major]
        fetched = environment.require("NVRTC, the CUDA compiler", wheel)
        # With a pin, another release is found too, so that the error can say which one is installed.
        majors = [self.major, *(_WHEELS if self.version else ())]
        for major, folder in product(majors, [str(fetched)] if fetched else sys.path):
            if os.path.isfile(path := os.path.join(folder, _WHEEL_LIBRARIES[major])):
                return os.path.realpath(path)
        command = install_command(self.version or str(self.major))
        advice = f"{command}, or set `gpu.cuda.toolkitPath` to a CUDA {self.major} toolkit"
        name = "NVRTC" if self.major == _NEWEST else f"NVRTC {self.major}"
        raise CompileError("toolchain", f"{name}, the CUDA compiler, is not installed", self.at, advice)

    def identity(self) -> str:
        """Changes when the library does."""
        status = os.stat(library := self.library())
        return f"{library} {status.st_size} {status.st_mtime_ns}"

    def verify(self, found: str, report: Report) -> None:
        """Raises `CompileError` if the version found is not the one pinned, and warns if none is."""
        if self.version is None:
            if self.at:
                message = f"NVRTC is not pinned, so another machine may build other code than {found} does here"
                report.warn("unpinned", message, self.at, f'add "nvrtc": "{found}" to `gpu.cuda`')
            return
        if _numbers(found)[: len(_numbers(self.version))] == _numbers(self.version):
            return
        if _numbers(self.version)[0] not in _WHEELS:
            remedy = f"Tsuba needs NVRTC 12 or 13, so `{install_command(self.version)}` would not help: pin {found}"
        elif self.toolkit:
            remedy = f"change `toolkitPath`, or remove it and run `{install_command(self.version)}`; or pin {found}"
        else:
            remedy = f"run `{install_command(self.version)}`, or pin {found}"
        message = f"the workspace pins NVRTC {self.version}, but {found} is installed; {remedy}"
        raise CompileError("toolchain", message, self.at, f"{found} was loaded from {self.library()}")

    def _in_toolkit(self, toolkit: Path) -> str:
        folders = [toolkit / "lib64", toolkit / "lib", toolkit / f"targets/{os.uname().machine}-linux/lib", toolkit]
        for folder in folders:
            if os.path.isfile(path := folder / f"libnvrtc.so.{self.major}"):
                return os.path.realpath(path)
        fault = f"has no lib64/libnvrtc.so.{self.major}" if os.path.isdir(toolkit) else "is not a folder"
        advice = (
            f"name the root of a CUDA {self.major} toolkit, or remove the key to use the {_WHEELS[self.major]} package"
        )
        raise CompileError("toolchain", f"the `toolkitPath` {toolkit} {fault}", self.at, advice)


@cache
def driver_major() -> int | None:
    """The CUDA release that this machine's driver is for. Asking does not start the driver."""
    version = ctypes.c_int()
    try:
        return None if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version)) else version.value // 1000
    except (OSError, AttributeError):
        return None


def default_version() -> str:
    """What a new workspace pins: the NVRTC that is installed, or would be fetched. Raises `CompileError`."""
    from tsuba.toolchain import nvrtc

    return environment.pinned_version(_WHEELS[Pin().major]) or nvrtc.load(Pin().library()).version


def requirement(version: str) -> str:
    """As pip takes it."""
    return f"{_WHEELS.get(_numbers(version)[0], _WHEELS[_NEWEST])}=={version}{'.*' * (version.count('.') < 2)}"


def install_command(version: str | None) -> str:
    wanted = requirement(version or str(_NEWEST))
    return f"pip install '{wanted}'" if "*" in wanted else f"pip install {wanted}"


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version)]
