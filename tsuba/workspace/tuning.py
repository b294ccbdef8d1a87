"""The lock file, which holds the candidate that each `tuned` call stands for on each target."""

from __future__ import annotations

import json
import os
import re
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Report, Source, Span
from tsuba.target import Target
from tsuba.workspace.inputs import Inputs
from tsuba.workspace.jsonc import Value, parse_json
from tsuba.workspace.model import Workspace
from tsuba.workspace.text import replace_bytes

LOCK_FILE = "tsuba.tuning.json"
_SCHEMA = 1
_REPAIR = "restore it from version control, or delete it and run `tsuba tune`"


class Entry(NamedTuple):
    value: str
    """The winner, as `canonical` writes it."""
    device: str
    """The name of the one that it was timed on."""
    candidates: str
    """A digest of those that it was chosen among."""
    kernels: dict[str, str]
    """A digest of each kernel that depends on the choice, by `package/name`."""


Lock = dict[tuple[str, str], Entry]
"""By the choice's name, and the target's."""


def canonical(value: object) -> str:
    """One text for all data that JavaScript finds equal."""
    whole = json.loads(json.dumps(value), parse_float=lambda text: _whole(float(text)))
    return json.dumps(whole, sort_keys=True, ensure_ascii=False)


def _whole(number: float) -> float:
    return int(number) if number.is_integer() else number


def name_of(target: Target) -> str:
    """What its own timings are recorded under."""
    return "cpu" if target.backend == "cpu" else target.arch


def entry_for(lock: Lock, name: str, target: Target) -> Entry | None:
    """A CPU that has no entry takes that of the GPU it stands in for, so that tests run what is shipped."""
    return lock.get((name, name_of(target))) or lock.get((name, target.arch))


def values_for(workspace: Workspace, lock: Lock, target: Target) -> dict[str, str]:
    """What the compiler and host code both choose by."""
    entries = {name: entry_for(lock, name, target) for name, _ in lock}
    return {name: entry.value for name, entry in entries.items() if entry} | dict(workspace.trial)


def lock_source(workspace: Workspace, inputs: Inputs) -> Source | None:
    path = workspace.root / LOCK_FILE
    return inputs.read(path, LOCK_FILE, "config") if inputs.is_file(path) or os.path.lexists(path) else None


def read_lock(workspace: Workspace, inputs: Inputs) -> Lock:
    """Raises `CompileError`."""
    if (source := lock_source(workspace, inputs)) is None:
        return {}
    if marker := re.search("^<{7}", source.text, re.MULTILINE):
        help = "keep either side of each conflict, and run `tsuba tune`: it measures what is then out of date"
        raise CompileError("config", f"{LOCK_FILE} has a merge conflict", Span(source, *marker.span()), help)
    repeats = Report()
    try:
        top = parse_json(source, repeats)
    except CompileError as error:
        raise CompileError("config", error.diagnostic.message, error.diagnostic.position, _REPAIR) from None
    for each in repeats:
        raise CompileError("config", each.message, each.position, _REPAIR)
    fields = _members(top, "schema")
    if fields["schema"].data != _SCHEMA:
        message = f"this Tsuba reads only schema {_SCHEMA} of {LOCK_FILE}"
        raise CompileError("config", message, fields["schema"].span, "use the version of Tsuba that wrote it")
    return {
        (name, target): _entry(entry)
        for name, targets in _members(_members(top, "choices")["choices"]).items()
        for target, entry in _members(targets).items()
    }


def _members(value: Value, *needed: str) -> dict[str, Value]:
    if not isinstance(value.data, dict):
        raise CompileError("config", "this must be an object", value.span, _REPAIR)
    if missing := [key for key in needed if key not in value.data]:
        raise CompileError("config", f"this object has no `{missing[0]}`", value.span, _REPAIR)
    return value.data


def _entry(value: Value) -> Entry:
    fields = _members(value, *Entry._fields)
    kernels = {name: str(each.data) for name, each in _members(fields["kernels"]).items()}
    return Entry(canonical(fields["value"].plain), str(fields["device"].data), str(fields["candidates"].data), kernels)


def write_lock(workspace: Workspace, lock: Lock) -> None:
    """In one step, sorted, and with no time in it, so that the same winners give the same bytes."""
    choices: dict[str, dict[str, object]] = {}
    for (name, target), entry in sorted(lock.items()):
        plain = {"value": json.loads(entry.value), "kernels": dict(sorted(entry.kernels.items()))}
        choices.setdefault(name, {})[target] = entry._asdict() | plain
    path = (workspace.root / LOCK_FILE).resolve()
    try:
        replace_bytes(path, json.dumps({"schema": _SCHEMA, "choices": choices}, indent=2).encode() + b"\n")
    except OSError as error:
        message = f"cannot write {path}: {str(error.strerror).lower()}"
        raise CompileError("output", message, help="mend that, and run `tsuba tune` again: it goes on") from None
