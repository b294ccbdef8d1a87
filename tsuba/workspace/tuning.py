"""The lock file, which holds the candidate that each `tuned` call stands for on each target."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Report, Source, Span
from tsuba.target import Target
from tsuba.workspace.inputs import Inputs
from tsuba.workspace.jsonc import Value, parse_json
from tsuba.workspace.model import Workspace
from tsuba.workspace.text import replace_bytes

LOCK_FILE = "tsuba.tuning.json"
_SCHEMA, _SCHEMAS = 2, (1, 2)
_RANGE_KEYS = ("upTo", "value")
_REPAIR = "restore it from version control, or delete it and run `tsuba tune`"


class Range(NamedTuple):
    up_to: tuple[int | None, ...]
    """The most that each size may be. None is no limit."""
    value: str

    def holds(self, sizes: Sequence[int]) -> bool:
        return all(most is None or size <= most for size, most in zip(sizes, self.up_to, strict=True))


class Entry(NamedTuple):
    value: str
    """The winner, as `canonical` writes it. With `ranges`, it serves the sizes that none of them holds."""
    device: str
    """The name of the device that it was timed on."""
    candidates: str
    """A digest of the candidates that it was chosen from."""
    kernels: dict[str, str]
    """A digest of each kernel that depends on the choice, by `package/name`."""
    ranges: tuple[Range, ...] = ()
    """For a choice by sizes. The first that holds the sizes counts."""


Lock = dict[tuple[str, str], Entry]
"""By the choice's name, and the target's."""


def canonical(value: object) -> str:
    """JSON that is the same for any two values that JavaScript finds equal."""
    whole = json.loads(json.dumps(value), parse_float=lambda text: _whole(float(text)))
    return json.dumps(whole, sort_keys=True, ensure_ascii=False)


def _whole(number: float) -> float:
    return int(number) if number.is_integer() else number


def name_of(target: Target) -> str:
    """The name under which the lock file records a target's winners."""
    return "cpu" if target.backend == "cpu" else target.arch


def entry_for(lock: Lock, name: str, target: Target) -> Entry | None:
    """A CPU that has no entry takes that of the GPU it stands in for, so that tests run what is shipped."""
    return lock.get((name, name_of(target))) or lock.get((name, target.arch))


def values_for(workspace: Workspace, lock: Lock, target: Target) -> dict[str, str]:
    """The winner of each choice on a target. The compiler and host code must both use these."""
    entries = {name: entry_for(lock, name, target) for name, _ in lock}
    return {name: entry.value for name, entry in entries.items() if entry} | dict(workspace.trial)


def lock_source(workspace: Workspace, inputs: Inputs) -> Source | None:
    path = workspace.root / LOCK_FILE
    return inputs.read(path, LOCK_FILE, "config") if inputs.is_file(path) or os.path.lexists(path) else None


def read_lock(workspace: Workspace, inputs: Inputs) -> Lock:
    """Each entry also serves its twin, as `sm_90` serves `sm_90a`, unless that has its own. Raises `CompileError`."""
    lock = read_recorded(workspace, inputs)
    return {(name, _twin(target)): entry for (name, target), entry in lock.items()} | lock


def _twin(target: str) -> str:
    return target.removesuffix("a") if target.endswith("a") else f"{target}a"


def read_recorded(workspace: Workspace, inputs: Inputs) -> Lock:
    """Only the entries that the file holds. Raises `CompileError`."""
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
    for repeat in repeats:
        raise CompileError("config", repeat.message, repeat.position, _REPAIR)
    fields = _members(top, "schema")
    if fields["schema"].data not in _SCHEMAS:
        message = f"this Tsuba reads only schemas 1 to {_SCHEMA} of {LOCK_FILE}"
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
    fields = _members(value, *Entry._fields[:-1])
    kernels = {name: str(digest.data) for name, digest in _members(fields["kernels"]).items()}
    device, candidates, ranges = str(fields["device"].data), str(fields["candidates"].data), _ranges_in(value)
    return Entry(canonical(fields["value"].plain), device, candidates, kernels, tuple(map(_range, ranges)))


def _ranges_in(entry: Value) -> list[Value]:
    return _items(ranges) if (ranges := _members(entry).get("ranges")) else []


def _items(value: Value) -> list[Value]:
    if not isinstance(value.data, list):
        raise CompileError("config", "this must be an array", value.span, _REPAIR)
    return value.data


def _range(value: Value) -> Range:
    fields, up_to = _members(value, *_RANGE_KEYS), list[int | None]()
    for most in _items(fields["upTo"]):
        if not (most.data is None or (type(most.data) is int and abs(most.data) < 2**53)):
            raise CompileError("config", "this must be an integer, or null for no limit", most.span, _REPAIR)
        up_to.append(most.data)
    return Range(tuple(up_to), canonical(fields["value"].plain))


def require_rewritable(workspace: Workspace) -> None:
    """Raises `CompileError` if the lock file holds something that writing it again would lose."""
    if (source := lock_source(workspace, Inputs())) is None:
        return
    kept = _document(read_recorded(workspace, Inputs()))
    advice = "`tsuba tune` writes the whole file anew: move that elsewhere, and run it again"
    for token in re.finditer(r'"(?:[^"\\]|\\.)*"|/[/*]', source.text):
        if token[0][0] == "/":
            raise CompileError("output", "this comment would be lost", Span(source, *token.span()), advice)
    top = _members(parse_json(source, Report()))
    entries = [entry for targets in _members(top["choices"]).values() for entry in _members(targets).values()]
    ranges = [(_members(part), _RANGE_KEYS) for entry in entries for part in _ranges_in(entry)]
    for members, known in [(top, tuple(kept)), *((_members(entry), Entry._fields) for entry in entries), *ranges]:
        for key in members.keys() - known:
            raise CompileError("output", f"the key {members[key].key.text} would be lost", members[key].key, advice)


def _document(lock: Lock) -> dict[str, object]:
    choices: dict[str, dict[str, object]] = {}
    for (name, target), entry in sorted(lock.items()):
        plain = {"value": json.loads(entry.value), "kernels": dict(sorted(entry.kernels.items()))}
        ranges = [{"upTo": part.up_to, "value": json.loads(part.value)} for part in entry.ranges]
        fields = entry._asdict() | plain | {"ranges": ranges}
        choices.setdefault(name, {})[target] = {key: fields[key] for key in fields if key != "ranges" or ranges}
    return {"schema": _SCHEMA, "choices": choices}


def write_lock(workspace: Workspace, lock: Lock) -> None:
    """The file is sorted and holds no times, so that the same winners give the same bytes."""
    require_rewritable(workspace)
    path = (workspace.root / LOCK_FILE).resolve()
    try:
        replace_bytes(path, json.dumps(_document(lock), indent=2).encode() + b"\n")
    except OSError as error:
        message = f"cannot write {path}: {str(error.strerror).lower()}"
        raise CompileError("output", message, help="mend that, and run `tsuba tune` again: it goes on") from None
