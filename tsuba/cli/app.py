"""The commands and their options. Each command imports the compiler, or whatever else it needs, when it is run."""

import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

import tsuba
from tsuba.cli import building

app = typer.Typer(
    help="Compiles GPU kernels written in TypeScript.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Format(StrEnum):
    text = "text"
    json = "json"


def _device(name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"(cuda|cpu|webgpu)(:[0-9]+)?", name):
        raise typer.BadParameter(f"{name!r} is not a device: give cuda, cuda:N, cpu or webgpu")
    return name


def _version(asked: bool) -> None:
    if asked:
        print(f"tsuba {tsuba.__version__}")
        raise typer.Exit


PathArgument = Annotated[
    str | None, typer.Argument(metavar="PATH", help="A workspace, or a package in one. By default, the current folder.")
]
DeviceOption = Annotated[
    str | None,
    # Older Typers would take the option's name from a metavar that spells it.
    typer.Option(
        "--device", metavar="DEVICE", callback=_device, help="cuda, cpu or webgpu. By default, the workspace's backend."
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="json prints one array of diagnostics.")]


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def init(
    folder: Annotated[str | None, typer.Argument(metavar="DIR", help="Where to write a new workspace.")] = None,
    device: Annotated[
        str | None,
        typer.Option("--device", metavar="DEVICE", callback=_device, help="A project's backend: cuda, cpu or webgpu."),
    ] = None,
) -> None:
    """Set up the npm project in this folder. With DIR, write a new workspace there."""
    if folder is None:
        from tsuba.cli import adopting

        raise typer.Exit(adopting.adopt(device))
    from tsuba.cli import scaffold

    if device is not None:
        raise typer.BadParameter("--device is for a project that exists: a new workspace's `backend` is cuda")
    raise typer.Exit(scaffold.init(folder))


@app.command()
def check(
    path: PathArgument = None,
    device: DeviceOption = None,
    output: FormatOption = Format.text,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Check again whenever a file changes.")] = False,
) -> None:
    """Report errors and warnings, in tests too. Writes nothing."""
    from tsuba.cli import checking

    raise typer.Exit((checking.watch if watch else checking.check)(path, device, output is Format.json))


@app.command()
def prove(
    path: Annotated[
        str | None,
        typer.Argument(metavar="PATH", help="A workspace, a package in one, or @tsuba/kernels for the library."),
    ] = None,
    device: DeviceOption = None,
    output: Annotated[Format, typer.Option("--format", help="json prints one array of kernels.")] = Format.text,
    name: Annotated[
        str, typer.Option("--filter", "-t", metavar="TEXT", help="Show only the kernels whose names hold this.")
    ] = "",
    sm: Annotated[str | None, typer.Option("--sm", metavar="SM", help="The library's target. By default, 90.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail unless every kernel is proved free of races.")] = False,
) -> None:
    """Show whether each kernel can race, what its launch checks, and which guards stay in it. Writes nothing."""
    from tsuba.cli import proving

    if sm is not None and not proving.is_library(path):
        raise typer.BadParameter("--sm is for the library alone: a package's targets are in tsuba.workspace.json")
    raise typer.Exit(proving.prove(path, device, sm, name, output is Format.json, strict))


@app.command()
def build(
    path: PathArgument = None,
    device: DeviceOption = None,
    output: FormatOption = Format.text,
    checked: Annotated[bool, typer.Option("--checked", help="Build the kernels for checked runs.")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Build again whenever a file changes.")] = False,
) -> None:
    """Compile every kernel for every target, and write each package's generated folder."""
    raise typer.Exit((building.watch if watch else building.build)(path, device, output is Format.json, checked))


@app.command()
def show(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A source file of a workspace.")],
    device: DeviceOption = None,
) -> None:
    """Print the CUDA C, WGSL or C++ of the kernels that a file makes. Writes nothing."""
    from tsuba.cli import showing

    raise typer.Exit(showing.show(file, device))


@app.command()
def test(
    path: PathArgument = None,
    device: DeviceOption = None,
    output: FormatOption = Format.text,
    compile_only: Annotated[
        bool, typer.Option("--compile-only", help="Compile every kernel, those of tests too. Needs no GPU.")
    ] = False,
    name: Annotated[
        str | None, typer.Option("--filter", "-t", metavar="TEXT", help="Run only the tests whose names hold this.")
    ] = None,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Write a JUnit report too.")] = None,
) -> None:
    """Run the *.test.ts files on Node, with every kernel checked."""
    if compile_only:
        from tsuba.cli import checking

        if name is not None or junit is not None:
            raise typer.BadParameter("--compile-only runs no tests, so it takes neither --filter nor --junit")
        raise typer.Exit(checking.compile_only(path, device, output is Format.json))
    from tsuba.cli import running

    if output is Format.json:
        raise typer.BadParameter("--format json goes with --compile-only: for the results of tests, give --junit FILE")
    raise typer.Exit(running.test(path, device, name, junit))


@app.command()
def run(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH] [-- ARGS]", help="A package, and its program's arguments.")
    ] = None,
    device: DeviceOption = None,
    checked: Annotated[bool, typer.Option("--checked", help="Stop at a kernel's first fault, with its line.")] = False,
) -> None:
    """Build a package, and run its entry on Node."""
    from tsuba.cli import running

    arguments = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    paths = (words or [])[: len(words or []) - len(arguments)]
    if len(paths) > 1:
        raise typer.BadParameter("give one PATH, and put the program's arguments after --")
    raise typer.Exit(running.run(paths[0] if paths else None, device, checked, arguments))


@app.command()
def bench(
    path: PathArgument = None,
    device: DeviceOption = None,
    output: Annotated[Format, typer.Option("--format", help="json prints one object of figures.")] = Format.text,
    name: Annotated[
        str | None, typer.Option("--filter", "-t", metavar="TEXT", help="Run only those whose names hold this.")
    ] = None,
) -> None:
    """Time the *.bench.ts files, and hold each against the device's ceiling."""
    from tsuba.cli import measuring

    raise typer.Exit(measuring.bench(path, device, name, output is Format.json))


@app.command()
def tune(
    path: PathArgument = None,
    device: DeviceOption = None,
    name: Annotated[
        str | None, typer.Option("--filter", "-t", metavar="TEXT", help="Tune only the choices whose names hold this.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Tune those that are up to date too.")] = False,
) -> None:
    """Time the candidates of each `tuned` call, and record the winners in tsuba.tuning.json."""
    from tsuba.cli import measuring

    raise typer.Exit(measuring.tune(path, device, name, force))


@app.command()
def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", help="Changes nothing. Some editors always pass it.")] = True,
) -> None:
    """Serve diagnostics, fixes and hovers to an editor, over standard input and output."""
    from tsuba.cli import serving

    raise typer.Exit(serving.serve_editor())


@app.command(hidden=True)
def serve() -> None:
    """Compile modules for the npm package's plugin."""
    from tsuba.cli import serving

    raise typer.Exit(serving.serve_plugin())


@app.command()
def doctor(path: PathArgument = None) -> None:
    """Show the toolchain and the devices, and what is missing."""
    from tsuba.toolchain import environment
    from tsuba.toolchain.pin import driver_major

    environment.require("the packages that look at the devices", *environment.DEVICES)
    if major := driver_major():
        environment.require(
            "the binding to NVIDIA's driver", "cuda-bindings==12.9.*" if major < 13 else "cuda-bindings"
        )
    from tsuba.cli import doctor

    raise typer.Exit(doctor.examine(path))


@app.command()
def explain(code: Annotated[str | None, typer.Argument(metavar="CODE", help="As in error[CODE].")] = None) -> None:
    """Explain a diagnostic, with an example and its fix. With no code, list them all."""
    from tsuba.cli import explain

    raise typer.Exit(explain.explain(code) if code else explain.list_codes())
