"""Puts a compiled package in its generated folder, beside the other flavours that are still current."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tsuba.build.model import Built, Output
from tsuba.build.publishing.index import FILE_NAME as INDEX
from tsuba.build.publishing.index import Index, checksums, read_index, read_intact
from tsuba.build.publishing.lock import locked
from tsuba.build.publishing.ownership import obstacle, read_file
from tsuba.build.publishing.swap import remove_leftovers, replace_files, stages_in, write_files
from tsuba.diagnostics import CompileError
from tsuba.diagnostics.render import shown_path
from tsuba.emit.glue import write_glue
from tsuba.emit.plan import encode_manifest, merge_manifests
from tsuba.manifest import FILE_NAME as MANIFEST
from tsuba.manifest import Manifest
from tsuba.workspace import PACKAGE_FILE

_MOST_NAMED = 5
_LINKED_FROM = ".tsuba-link"
"""In a folder that is built through a link: the relative path of that link. Other folders hold no path."""


def publish(output: Output, folder: Path) -> tuple[Built, Index]:
    """Raises `CompileError`. A folder that already holds the right bytes is not written to."""
    with _opened(folder) as (real, is_locked):
        old = read_index(real)
        manifest, files, index = _assemble(output, real, old)
        unchanged = index == old and read_intact(real, index.files) is not None
        if not unchanged:
            outdated = _make_way(folder, manifest["package"], files)
            if folder.is_symlink():
                files[_LINKED_FROM] = os.fsencode(os.path.relpath(folder.parent.resolve() / folder.name, real))
            replace_files(real, {**files, INDEX: index.encode()}, outdated)
        if is_locked:
            remove_leftovers(real)
    dropped = tuple(flavour for flavour in old.flavours if flavour not in index.flavours) if old else ()
    return Built(folder, manifest, unchanged, dropped), index


def require_publishable(output: Output, folder: Path) -> None:
    """Raises `CompileError` if `publish` would refuse the folder. It writes nothing."""
    with _opened(folder) as (real, _):
        old = read_index(real)
        manifest, files, index = _assemble(output, real, old)
        if index != old or read_intact(real, index.files) is None:
            _make_way(folder, manifest["package"], files)


def write_bare(output: Output, folder: Path) -> None:
    """Writes what a runtime needs, and no glue, into a new folder that nobody else sees. Raises `OSError`."""
    write_files(folder, {**output.files, MANIFEST: encode_manifest(output.manifest)})


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Gives the folder's real path, and whether other builds are locked out of it."""
    real = Path(os.path.realpath(folder))
    try:
        with locked(real) as is_locked:
            yield real, is_locked
    except OSError as error:
        message = f"cannot write {shown_path(folder)}: {(error.strerror or str(error)).lower()}"
        raise CompileError("output", message, help="make room, or make the folder writable, and build again") from None


def _assemble(output: Output, folder: Path, old: Index | None) -> tuple[Manifest, dict[str, bytes], Index]:
    """Everything that the folder is to hold."""
    outputs = [output, *_still_current(folder, old, output)]
    outputs.sort(key=lambda part: (not part.flavour.startswith("cuda"), part.flavour))
    manifest = merge_manifests([part.manifest for part in outputs])
    binaries = {name: data for part in outputs for name, data in part.files.items()}
    common = {**write_glue(manifest, binaries), MANIFEST: encode_manifest(manifest)}
    flavours = {part.flavour: checksums(part.files) for part in outputs}
    toolchains = {part.flavour: part.manifest["toolchain"] for part in outputs}
    return manifest, binaries | common, Index(output.sources, checksums(common), flavours, toolchains)


def _still_current(folder: Path, old: Index | None, output: Output) -> list[Output]:
    """The folder's other flavours that were built from the same sources, and are undamaged."""
    if old is None or old.sources != output.sources:
        return []
    written = read_intact(folder, {MANIFEST: old.common.get(MANIFEST, "")})
    return [
        Output(flavour, old.sources, _part(json.loads(written[MANIFEST]), files, old.toolchains[flavour]), files)
        for flavour, expected in old.flavours.items()
        if written and flavour != output.flavour and (files := read_intact(folder, expected)) is not None
    ]


def _part(manifest: Manifest, files: dict[str, bytes], toolchain: dict[str, str]) -> Manifest:
    """The manifest, with only the variants whose binaries are among the files."""
    for kernel in manifest["kernels"]:
        kernel["variants"] = [variant for variant in kernel["variants"] if variant["binary"] in files]
    kept = {(each["device"], each["checked"]) for kernel in manifest["kernels"] for each in kernel["variants"]}
    for routine in manifest.get("routines", ()):
        routine["variants"] = [each for each in routine["variants"] if (each["device"], each["checked"]) in kept]
    manifest["toolchain"] = toolchain
    return manifest


def _make_way(folder: Path, package: str, files: Mapping[str, bytes]) -> list[str]:
    """Gives the old files that may be deleted. Raises `CompileError` if writing the new ones would lose anything."""
    written: dict[str, set[str]] = defaultdict(set)
    # A build that was killed while it renamed files into the folder has left their list in its stage.
    for index in filter(None, map(read_index, [folder, *stages_in(folder)])):
        for name, checksum in index.files.items():
            written[name].add(checksum)
    _refuse_another_owner(folder, package, is_listed=bool(written))
    in_the_way = {obstacle(folder, name, written.get(name, ()), data) for name, data in files.items()}
    if names := sorted(path.relative_to(folder).as_posix() for path in in_the_way if path):
        listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
        subject, verb, pronoun = ("files", "have", "them") if names[1:] else ("a file", "has", "it")
        fault = f"that {verb} changed since Tsuba wrote {pronoun}"
        if not all(name in written for name in names):
            fault = "that Tsuba has no record of writing"
        message = f"the build would overwrite {subject} in {shown_path(folder)} {fault}: {listed}"
        raise CompileError("output", message, help=f"move {pronoun} away, or delete {pronoun}, and build again")
    return [name for name, known in written.items() if name not in files and not obstacle(folder, name, known)]


def _refuse_another_owner(folder: Path, package: str, is_listed: bool) -> None:
    manifest = read_file(folder / MANIFEST)
    if not is_listed and manifest is None and os.path.isdir(folder):
        if others := sorted(name for name in os.listdir(folder) if not name.startswith((".", "__"))):
            message = f"{shown_path(folder)} holds files that Tsuba did not write, such as {others[0]}"
            raise CompileError("output", message, help="move them away, or choose another `generatedDirName`")
    # In the package's own folder another name means that it was renamed. Behind a link it may be another workspace's.
    owner = re.search(rb'"package": "([\w-]+)"', manifest or b"")
    if is_listed and owner and owner[1].decode() != package and folder.is_symlink():
        message = f"{shown_path(folder)} is a link to the output of another package, `{owner[1].decode()}`"
        advice = "link each package to a folder of its own; if this package had that name, empty the folder"
        raise CompileError("output", message, help=advice)
    if owner and folder.is_symlink() and (rival := _other_user(folder)):
        message = f"{shown_path(folder)} is also the output of the package in {shown_path(rival)}"
        raise CompileError("output", message, help="give each package a folder of its own")


def _other_user(folder: Path) -> Path | None:
    """Another package that builds into the folder. One that has moved away, or now links elsewhere, does not count."""
    real = folder.resolve()
    ways = [real.parent / folder.name]
    if noted := read_file(real / _LINKED_FROM):
        ways.append(Path(os.path.normpath(real / os.fsdecode(noted))))
    for way in ways:
        is_in_use = os.path.isfile(way.parent / PACKAGE_FILE) and os.path.realpath(way) == str(real)
        if is_in_use and not way.parent.samefile(folder.parent):
            return way.parent
    return None
