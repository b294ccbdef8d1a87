"""What `tsuba prove` says of a kernel's races."""

from __future__ import annotations

from collections.abc import Callable

from tsuba.build.proofs import ProvedKernel
from tsuba.diagnostics import Diagnostic, Note, Position, Span
from tsuba.diagnostics.render import to_json
from tsuba.races import Races


def verdict_text(races: Races) -> str:
    if races.error:
        return f"Races: found, see the error `{races.error.code}`"
    return f"Races: {races.verdict}"


def _refusals(races: Races) -> list[tuple[str, int, str]]:
    return sorted({(check["file"], check["line"], why) for check, why in zip(races.checks, races.causes, strict=True)})


def verdict_sections(
    kernel: ProvedKernel, row: Callable[[Position, str], tuple[str, str]], place: Callable[[str, int], str]
) -> dict[str, list[tuple[str, str]]]:
    """Rows by their heading. `place` words a file and a line, and `row` gives a text its place."""
    races, doubts = kernel.proof.races, []
    if unknown := races.unknown:
        doubts = [
            row(unknown.earlier, f"an access to {unknown.array}"),
            row(unknown.later, f"another thread's access to it: {unknown.reason}"),
        ]
    return {
        "These may race:": doubts,
        "A launch is refused if it makes these race:": [
            (place(file, line), why) for file, line, why in _refusals(races)
        ],
        "The verdict on races assumes these:": [
            row(Position(kernel.at), f"proved only if {' and '.join(pair)} are separate buffers")
            for pair in races.assumed_apart
            if not unknown
        ],
        "These barriers are not needed:": [row(at, f"`{at.span.text}`") for at in races.needless],
    }


def verdict_json(races: Races, place: Callable[[Span], dict[str, object]]) -> dict[str, object]:
    def access(at: Position) -> dict[str, object]:
        return {**place(at.span), "calledFrom": [place(call) for call in at.callers()]}

    unknown = races.unknown
    return {
        "races": races.verdict,
        "error": races.error and to_json([races.error])[0],
        "unknown": unknown
        and {
            "accesses": [access(unknown.earlier), access(unknown.later)],
            "array": unknown.array.replace("`", ""),
            "reason": unknown.reason,
        },
        "raceChecks": [
            {"code": "race", "text": f"a launch is refused {why}", "file": file, "line": line}
            for file, line, why in _refusals(races)
        ],
        "assumedApart": [[name.replace("`", "") for name in pair] for pair in races.assumed_apart],
        "needlessBarriers": [place(at.span) for at in races.needless],
    }


def strict_errors(kernels: list[ProvedKernel]) -> list[Diagnostic]:
    return [
        Diagnostic(
            "unproved",
            f"kernel `{kernel.name}` is not proved free of races on {unknown.array}: {unknown.reason}",
            unknown.later,
            "use atomics, put a barrier between the two accesses, or say more of the launch in `expects`",
            (Note("the other access", unknown.earlier.span),) * (unknown.earlier.span != unknown.later.span),
        )
        for kernel in kernels
        if (unknown := kernel.proof.races.unknown)
    ]
