"""What the runtime must know of a run, apart from its kernels."""

from __future__ import annotations

from tsuba.build.model import Request
from tsuba.workspace import Inputs, Workspace
from tsuba.workspace.tuning import name_of, read_lock, values_for


def settings_of(workspace: Workspace, device: str, request: Request, inputs: Inputs) -> dict[str, object]:
    """A part of `Session` in `runtime/node/session.ts`. Raises `CompileError`."""
    lock = read_lock(workspace, inputs)
    targets = request.targets() if request.device == "webgpu" else (*workspace.targets, request.cpu_target)
    return {
        "device": device,
        "backend": workspace.backend,
        "checked": request.checked,
        "targetOf": {
            place: {"name": target.arch, "instructions": target.instruction_set}
            for target in targets
            for place in (map(str, target.cards) if target.backend == "cuda" else [target.backend])
        },
        "tuning": {name_of(target): values_for(workspace, lock, target) for target in targets},
    }
