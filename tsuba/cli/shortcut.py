"""Runs the everyday forms of `build`, `check` and `run` without Typer, which takes long to import."""

from __future__ import annotations

_CHOICES = {"--format": ("text", "json"), "--device": ("cuda", "cpu", "webgpu")}


def parse(arguments: list[str]) -> tuple[str, str, dict[str, str]] | None:
    """The command, its path and its options. None for every other form, wrong ones too: those are Typer's."""
    if not arguments or arguments[0] not in ("build", "check"):
        return None
    paths, options, rest = [], {}, iter(arguments[1:])
    for argument in rest:
        name, joined, value = argument.partition("=")
        if name in _CHOICES and (value := value if joined else next(rest, "")) in _CHOICES[name]:
            options[name] = value
        elif argument.startswith("-"):
            return None
        else:
            paths.append(argument)
    return None if len(paths) > 1 else (arguments[0], paths[0] if paths else ".", options)


def run(arguments: list[str]) -> int | None:
    """The exit status, or None if the arguments are not for this module."""
    if arguments[:1] == ["run"]:
        return _run_program(arguments[1:])
    if (parsed := parse(arguments)) is None:
        return None
    from tsuba.cli import compiling

    command, path, options = parsed
    act = compiling.build if command == "build" else compiling.check
    return act(path, options.get("--device"), as_json=options.get("--format") == "json")


def _run_program(arguments: list[str]) -> int | None:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    if (parsed := parse(["build", *arguments[:end]])) is None or "--format" in parsed[2]:
        return None
    from tsuba.cli import running

    return running.run(parsed[1], parsed[2].get("--device"), False, arguments[end + 1 :])
