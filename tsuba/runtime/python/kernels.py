"""Opens a generated folder, and names its kernels as their package exports them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, Self

from tsuba import manifest
from tsuba.diagnostics import TsubaError
from tsuba.diagnostics.suggest import nearest
from tsuba.manifest.staleness import require_current
from tsuba.runtime.python import registry, tracing
from tsuba.runtime.python.interface import Built, Device
from tsuba.runtime.python.kernel import Kernel
from tsuba.runtime.python.overloads import Picker
from tsuba.runtime.python.routine import Routine, refuse_options
from tsuba.runtime.python.tracing import is_compiling

_ATTEMPTS = 3


class _NoAttributeError(TsubaError, AttributeError):
    pass


class _NoItemError(TsubaError, KeyError):
    __str__ = Exception.__str__


class Exports:
    """An exported object of kernels. It has no public attribute of its own, so any name is free for a member."""

    __slots__ = ("__dict__", "__items", "__owner", "__weakref__")

    def __init__(self, owner: str, members: Mapping[str, Any], items: Mapping[str, Any]) -> None:
        self.__owner = owner
        self.__items = items
        vars(self).update(members)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_Exports__")):
            raise AttributeError(name)
        if name in self.__items:
            message = f"{self.__owner} exports nothing called `{name}`. That kernel is `[{name!r}]`."
            raise _NoAttributeError("unknown-kernel", message)
        raise _NoAttributeError("unknown-kernel", _unknown(self.__owner, name, vars(self) or self.__items))

    def __getitem__(self, name: str | int) -> Any:
        for found in (self.__items, vars(self)):
            if str(name) in found:
                return found[str(name)]
        raise _NoItemError("unknown-kernel", _unknown(self.__owner, str(name), self.__items))

    def __contains__(self, name: object) -> bool:
        return name in self.__items or name in vars(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__items)

    def __deepcopy__(self, copies: object) -> Self:
        """A copy of a model shares its kernels, as it does its functions."""
        return self

    def __len__(self) -> int:
        return len(self.__items)

    def __repr__(self) -> str:
        return f"<{self.__owner}: {', '.join(self.__items)}>"


class Overloads(Exports):
    """An export that `overloads` made. A call or a launch goes to the routine that takes its arguments."""

    __slots__ = ("__calls", "__launches", "__token")

    def __init__(self, owner: str, members: Mapping[str, Any], routines: Sequence[Routine]) -> None:
        super().__init__(owner, members, members)
        self.__calls = Picker(owner, routines, with_results=False)
        self.__launches = Picker(owner, routines, with_results=True)
        self.__token = tracing.token_for(self.__calls)
        tracing.keep_out_of_graphs(Overloads.launch, Picker.run)

    def __call__(self, *inputs: Any, stream: object = None, **unknown: Any) -> Any:
        if unknown:
            refuse_options("a routine", unknown)
        if is_compiling() and stream is None and tracing.is_traceable(inputs):
            return tracing.traced_call(self.__token, inputs)
        return self.__calls.run(inputs, stream)

    def launch(self, *arguments: Any, stream: object = None, **unknown: Any) -> None:
        if unknown:
            refuse_options("a routine", unknown)
        self.__launches.run(arguments, stream)


class Kernels(Exports):
    """A package's kernels: attributes by export name, and `kernels["name"]` by the name in any kernel's spec.

    Iteration gives the specs' names.
    """


def _unknown(owner: str, name: str, known: Iterable[str]) -> str:
    names = list(known)
    if meant := nearest(name, names):
        return f"{owner} has no kernel called `{name}`. Did you mean `{meant}`?"
    listed = ", ".join(f"`{option}`" for option in names[:20]) + (" and more" if len(names) > 20 else "")
    return f"{owner} has no kernel called `{name}`. It has {listed or 'none'}."


def open_kernels(
    folder: str | os.PathLike[str], *, device: str | Device | None = None, checked: bool = False
) -> Kernels:
    """The kernels of a generated folder, which may be rebuilt or removed afterwards. It needs no compiler."""
    plan, variants, binaries = _read(folder, device, checked)
    require_current(folder, plan)
    place = registry.device(plan["backend"] if device is None else device)
    kernels = {entry["name"]: Kernel(entry, variants[entry["name"]], binaries, place) for entry in plan["kernels"]}
    kind = plan["backend"] if device is None else registry.parse_name(device)[0]
    routines = {
        entry["name"]: Routine(entry, _built(folder, entry["name"], entry["variants"], kind, checked), kernels, place)
        for entry in plan.get("routines", ())
    }
    return name_kernels(plan["package"], {**kernels, **routines}, plan["exports"])


def name_kernels(
    package: str, kernels: Mapping[str, Kernel | Routine], exports: Mapping[str, manifest.Export]
) -> Kernels:
    def shaped(export: manifest.Export | None, path: str) -> Any:
        if isinstance(export, list):
            return tuple(shaped(part, f"{path}[{index}]") for index, part in enumerate(export))
        if isinstance(export, dict):
            members = {name: shaped(part, f"{path}.{name}") for name, part in export.items()}
            if routines := members.pop(manifest.OVERLOADS, None):
                return Overloads(f"Export `{path}`", members, routines)
            return Exports(f"Export `{path}`", members, members)
        return None if export is None else kernels[export]

    return Kernels(f"Package `{package}`", {name: shaped(export, name) for name, export in exports.items()}, kernels)


def _read(
    folder: str | os.PathLike[str], device: str | Device | None, checked: bool
) -> tuple[manifest.Manifest, dict[str, list[manifest.Variant]], dict[str, bytes]]:
    """Reads the manifest and the binaries, and starts again if a build replaces the folder meanwhile."""
    for _ in range(_ATTEMPTS):
        stamp = _stamp(folder)
        try:
            plan = manifest.read(folder)
            kind = plan["backend"] if device is None else registry.parse_name(device)[0]
            variants = {
                entry["name"]: _built(folder, entry["name"], entry["variants"], kind, checked)
                for entry in plan["kernels"]
            }
            used = [variant for built in variants.values() for variant in built]
            general = [variant["general"] for variant in used if "general" in variant]
            files = {variant["binary"]: variant["sha256"] for variant in used}
            files |= {form["binary"]: form["sha256"] for form in general if form["binary"] not in files}
            files |= {variant["runtime"]: variant.get("runtime_sha256", "") for variant in used if "runtime" in variant}
            binaries = {name: _binary(folder, name, checksum) for name, checksum in files.items()}
        except TsubaError:
            if stamp == _stamp(folder):
                raise
        else:
            if stamp == _stamp(folder):
                return plan, variants, binaries
    raise TsubaError("manifest", f"{os.fspath(folder)} keeps changing. Open it when its build has finished.")


def _stamp(folder: str | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        status = os.stat(os.path.join(folder, manifest.FILE_NAME))
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _built(folder: str | os.PathLike[str], name: str, variants: list[Built], kind: str, checked: bool) -> list[Built]:
    found = [built for built in variants if built["device"] == kind and built["checked"] == checked]
    if not found:
        way = "Use `tsuba.load(package, checked=True)`" if checked else f"Run `tsuba build --device {kind}`"
        what = f"{'checked ' if checked else ''}build of kernel `{name}` for `{kind}`"
        raise TsubaError("not-built", f"{os.fspath(folder)} has no {what}. {way}.")
    return found


def _binary(folder: str | os.PathLike[str], name: str, checksum: str) -> bytes:
    path = os.path.join(folder, name)
    try:
        with open(path, "rb") as file:
            binary = file.read()
    except OSError as error:
        raise TsubaError("manifest", f"{path} cannot be read: {error.strerror}. Run `tsuba build` again.") from None
    if sha256(binary).hexdigest() != checksum:
        raise TsubaError("manifest", f"{path} is not the file that was built. Run `tsuba build` again.", path)
    return binary
