"""The npm package's private environment: Python packages that are fetched when they are first needed.

Each set lies in a folder of its own in the cache, named by what it holds. It imports nothing from outside Tsuba and
the standard library, as it runs before any of them is there.
"""

from __future__ import annotations

import fcntl
import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from tsuba.diagnostics import CompileError
from tsuba.toolchain.cache import cache_folder, digest

COMPILER = ("jinja2", "rich", "tree-sitter", "tree-sitter-typescript", "typer", "z3-solver")
EDITOR = ("pygls",)
DEVICES = ("ml-dtypes", "numpy")
"""For `tsuba doctor`, which looks at the GPUs as Python programs do."""

_pins: Path | None = None


def activate(pins: Path) -> None:
    """`pins` lists the exact versions. Raises `CompileError`."""
    global _pins
    _pins = pins
    require("the compiler's Python packages", *COMPILER)


def is_private() -> bool:
    return _pins is not None


def pinned_version(name: str) -> str | None:
    """None outside the npm package."""
    lines = _pins.read_text("utf-8").splitlines() if _pins else []
    return next((line.partition("==")[2] for line in lines if line.startswith(f"{name}==")), None)


def require(title: str, *requirements: str) -> Path | None:
    """Makes the packages importable, and gives their folder. Raises `CompileError`.

    Outside the npm package it does nothing, as the environment is then the user's own. A requirement with a version
    overrides the pins.
    """
    if _pins is None:
        return None
    pins = None if any("==" in requirement for requirement in requirements) else _pins
    platform = f"{sysconfig.get_config_var('SOABI')} {sysconfig.get_platform()}"
    name = digest(platform, pins.read_bytes() if pins else "", *requirements)[:20]
    folder = Path(cache_folder(), "environments", name)
    if not folder.is_dir():
        try:
            _install(folder, title, requirements, pins)
        except OSError as error:
            message = f"cannot write {title} to {folder.parent}: {str(error.strerror).lower()}"
            raise CompileError(
                "output", message, help="make room, or let TSUBA_CACHE_DIR name another folder"
            ) from None
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        importlib.invalidate_caches()
    return folder


def _install(folder: Path, title: str, requirements: tuple[str, ...], pins: Path | None) -> None:
    """The folder gets its name only once it is whole, so an interruption leaves nothing that could be taken for it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "wb") as lock:
        is_locked = _take(lock.fileno(), title)
        if folder.is_dir():
            return
        for abandoned in folder.parent.glob(f"{folder.name}.draft-*") if is_locked else ():
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = folder.with_suffix(f".draft-{os.urandom(6).hex()}")
        try:
            draft.mkdir()
            _say(f"fetching {title}, once, into {folder}")
            # No package is built from source, so none runs code of its own here.
            options = ["--only-binary", ":all:", "--target", str(draft / "packages")]
            if pins:  # pip and uv split the path of this file at its spaces.
                options += ["--constraint", Path(shutil.copy(pins, draft)).name]
            command = [*_installer(draft), *options, *requirements]
            if subprocess.run(command, cwd=draft, stdin=subprocess.DEVNULL, stdout=2, env=_variables()).returncode:
                advice = (
                    "the lines above say why; pip's and uv's own settings name a proxy, a mirror or a folder of wheels"
                )
                raise CompileError("toolchain", f"{title} could not be fetched", help=advice)
            try:
                (draft / "packages").rename(folder)
            except OSError:
                if not folder.is_dir():  # Without locks, another process may have been quicker.
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _take(lock: int, title: str) -> bool:
    """False where the file system has no locks. The system releases one when its process dies."""
    with suppress(OSError):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say(f"waiting for another process, which is fetching {title}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        return True
    return False


def _installer(draft: Path) -> list[str]:
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    python = sys.executable
    if not _succeeds(python, "-c", "import pip"):
        if not _succeeds(python, "-m", "venv", str(draft / "installer")):
            advice = "install uv, or pip: `apt install python3-pip` on Debian and Ubuntu"
            raise CompileError("toolchain", f"{python} has no pip, and there is no uv on the PATH", help=advice)
        python = str(draft / "installer/bin/python")
    quieter = ["--disable-pip-version-check", "--no-warn-conflicts", "--no-warn-script-location"]
    return [python, "-m", "pip", "install", "--no-compile", "--no-input", *quieter]


def _succeeds(*command: str) -> bool:
    return not subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=_variables()).returncode


def _variables() -> dict[str, str]:
    """pip's settings about where it may install are for the user's own environments."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return kept | {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_ROOT_USER_ACTION": "ignore"}


def _say(text: str) -> None:
    print(f"tsuba: {text}", file=sys.stderr, flush=True)
