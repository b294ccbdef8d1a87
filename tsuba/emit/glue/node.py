"""Writes `NAME.js` and `NAME.d.ts`, and the copy of the Node runtime beside them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from tsuba.emit.glue.typescript import call_signature, elements, layout_type, members, signature
from tsuba.manifest import Argument, Kernel, Manifest, Parameter, Routine, Signature
from tsuba.workspace import RUNTIMES, SHIPPED

_DECLARATIONS = ("core/types", *(f"gpu/{name}" for name in ("operands", "types", "kernel", "devices", "buffers")))
_DECLARATIONS += ("gpu/memory", "gpu/host")
_LINK = re.compile(r'^(?:import type \{[^}]*\}|export type \{[^}]*\}|export \*) from "[^"]*";\n|^///.*\n', re.MULTILINE)
_VALUE = re.compile(r"^export declare (?:function|const|class) (\w+)", re.MULTILINE)
_LIBRARIES = '/// <reference lib="es2020" />\n/// <reference lib="esnext.disposable" />\n'


def _declarations() -> str:
    return "".join(_LINK.sub("", (SHIPPED / f"{name}.d.ts").read_text("utf-8")) for name in _DECLARATIONS)


def support_files(banner: str) -> dict[str, bytes]:
    """No package is called `tsuba`. The package.json makes the glue an ES module in a project of either kind."""
    return {
        "tsuba.mjs": (RUNTIMES / "node/dist/runtime.mjs").read_bytes(),
        "tsuba.d.ts": f"{_LIBRARIES}// {banner}\n\n{_declarations()}".encode(),
        "package.json": (json.dumps({"description": banner, "type": "module"}, indent=2) + "\n").encode(),
    }


def describe(manifest: Manifest, _: Mapping[str, bytes]) -> Iterator[tuple[str, str, Mapping[str, object]]]:
    package, names = manifest["package"], dict.fromkeys(_VALUE.findall(_declarations()))
    yield f"{package}.js", "glue.js.j2", {"names": ",\n  ".join(names)}
    types = {json.dumps(kernel["name"]): _kernel(kernel) for kernel in manifest["kernels"]}
    types |= {json.dumps(routine["name"]): _routine(routine) for routine in manifest.get("routines", ())}
    yield f"{package}.d.ts", "glue.d.ts.j2", {"kernels": types, "exports": members(manifest["exports"], "$.Overloads")}


def _kernel(kernel: Kernel) -> str:
    """A kernel's type. Its parameters are a union, as they may differ between targets."""
    signatures = (signature(variant, _leaf, "[{}]") for variant in kernel["variants"])
    return f"$.Kernel<$.KernelSpec, {' | '.join(dict.fromkeys(signatures))}> & {_with_types(kernel['variants'][0])}"


def _routine(routine: Routine) -> str:
    types = (
        f"$.Routine<{signature(variant, _leaf, '[{}]')}, {call_signature(variant, _leaf, '[{}]', _buffer)}>"
        for variant in routine["variants"]
    )
    return " & ".join([*dict.fromkeys(types), _with_types(routine["variants"][0])])


def _with_types(variant: Signature) -> str:
    return f"$.WithTypes<{elements(variant, _element)}>"


def _buffer(data: Argument, rank: int | None) -> str:
    return f"$.Gpu<any, {_element(data)}, {rank or 'number'}>"


def _element(argument: Argument) -> str:
    return layout_type(argument["type"], _scalar, "$.FixedArray<{element}, {length}>")


def _leaf(parameter: Parameter, argument: Argument) -> str:
    element, readonly = _element(argument), argument.get("exclusive")
    if parameter["kind"] == "scalar":
        return element
    or_null = " | null" * argument.get("nullable", False)
    if parameter["kind"] == "pointer":
        return f"$.{'const' if readonly else 'global'}_ptr<{element}>{or_null}"
    return f"$.{'const_' if readonly else ''}view<{element}, {len(parameter['parts'][1].get('parts', []))}>{or_null}"


def _scalar(name: str) -> str:
    return f"$.Float & {{ readonly __{name}?: never }}" if name.startswith("f8") else f"$.{name}"
