"""A program's TypeScript as the JavaScript that Node runs."""

from __future__ import annotations

import json
import os
import re
from typing import NotRequired, TypedDict

from tsuba.check.host import rewrite
from tsuba.diagnostics import Report, Source, Span
from tsuba.limits import deep_recursion
from tsuba.parse import tree
from tsuba.resolve import Module, Program
from tsuba.run import simd
from tsuba.run.loading import Loader
from tsuba.toolchain import node
from tsuba.toolchain.cache import Cache
from tsuba.workspace import Inputs, Selection
from tsuba.workspace.jsonc import parse_json

_NAMES_THE_CPU = re.compile(r"""\b(selectDevice|devices)\b|["'`]cpu\b""")


class Script(TypedDict):
    text: str
    folder: str
    """The folder in which the file was found. For a link, that is not where it really lies."""
    imports: NotRequired[dict[str, str]]
    """The real paths of the sources that it imports."""


class Scripts(TypedDict):
    code: dict[str, Script]
    """By real path."""
    paths: dict[str, str]
    """The real path of each file, by the name that manifests give it."""
    packages: list[str]
    """The packages that have a module in the program."""
    tsconfig: str
    may_choose_cpu: bool
    simd: simd.Functions | None


def scripts_of(loader: Loader, program: node.Node, esbuild: node.Package, report: Report) -> Scripts | None:
    """None after an error. With nothing changed it comes from the cache."""
    cache, selection, tests = Cache(), loader.selection, loader.tests
    key = cache.key("scripts", repr((selection.packages, selection.workspace.inputs.files, tests, program, esbuild)))
    if (known := cache.get(key)) and Inputs(known[0]).unchanged():
        return known[1]  # type: ignore[no-any-return]
    with deep_recursion():
        loaded, found = loader.program, loader.report
        functions, edits = (None, {}) if found.failed else simd.functions_of(loaded, found)
        if found.failed:
            report.extend(found)
            return None
        texts = {
            os.path.realpath(module.source.path): rewrite(loaded, module, edits.get(module, []))
            for module in loaded.modules
        }
    sources = {os.path.realpath(module.source.path): module.source for module in loaded.modules}
    tsconfig = _compiler_options(selection, loaded.inputs)
    code: dict[str, Script] = {}
    imports = {os.path.realpath(module.source.path): _imports(loaded, module) for module in loaded.modules}
    for (path, source), result in zip(sources.items(), node.transpile(program, esbuild, tsconfig, texts), strict=True):
        if isinstance(result, str):
            code[path] = {
                "text": result,
                "folder": os.path.dirname(os.path.abspath(source.path)),
                "imports": imports[path],
            }
        for refusal in () if isinstance(result, str) else result:
            report.error("syntax", refusal.text, _span(source, refusal), "esbuild, which reads host code, refuses this")
    if len(code) < len(sources):
        return None
    scripts: Scripts = {
        "code": code,
        "paths": {module.source.name: os.path.realpath(module.source.path) for module in loaded.modules},
        "packages": sorted({module.package for module in loaded.modules} - {""}),
        "tsconfig": tsconfig,
        "may_choose_cpu": any(map(_may_choose_cpu, loaded.modules)),
        "simd": functions,
    }
    cache.put(key, (loaded.inputs.records(), scripts))
    return scripts


def _imports(program: Program, module: Module) -> dict[str, str]:
    paths = (node for node in tree.walk(module.syntax) if isinstance(node, tree.String))
    targets = {path.value: target for path in paths if isinstance(target := program.imported(path), Module)}
    return {written: os.path.realpath(target.source.path) for written, target in targets.items()}


def _may_choose_cpu(module: Module) -> bool:
    """Whether it may launch on the CPU in a run on a GPU. The shipped modules never choose a device."""
    return not module.package.startswith("@tsuba/") and bool(_NAMES_THE_CPU.search(module.source.text))


def _compiler_options(selection: Selection, inputs: Inputs) -> str:
    """The options in the workspace's tsconfig.json. Some of them change what decorators and class fields mean."""
    path = selection.workspace.root / "tsconfig.json"
    source = inputs.read(path, path.name, "config") if inputs.is_file(path) else None
    # tsc takes an empty file for one with no options.
    config = parse_json(source, Report()).plain if source and source.text.strip() else None
    return json.dumps({"compilerOptions": config.get("compilerOptions", {}) if isinstance(config, dict) else {}})


def _span(source: Source, refusal: node.Refusal) -> Span:
    lines = source.text.split("\n")
    line = min(refusal.line, len(lines)) - 1
    column = len(lines[line].encode()[: refusal.column].decode(errors="ignore"))
    start = sum(len(before) + 1 for before in lines[:line]) + column
    return Span(source, start, min(start + 1, len(source.text)))
