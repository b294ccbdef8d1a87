"""Writes `NAME.webgpu.js`, which holds the runtime, the launch plans and the shaders, and its declarations."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from tsuba.emit.glue.typescript import call_signature, elements, layout_type, members, signature
from tsuba.manifest import Argument, Layout, Manifest, Parameter, RoutineVariant, Signature, Variant
from tsuba.scalars import SCALAR_TYPES
from tsuba.workspace import RUNTIMES


def describe(manifest: Manifest, binaries: Mapping[str, bytes]) -> Iterator[tuple[str, str, Mapping[str, object]]]:
    kernels, types = [], {}
    for kernel in manifest["kernels"]:
        for variant in (built for built in kernel["variants"] if "shader" in built):
            plan = {"name": kernel["name"], "specialize": kernel["specialize"], "variant": variant}
            forms = [variant["binary"], *([variant["general"]["binary"]] if "general" in variant else [])]
            kernels.append((_literal(plan), [_literal(binaries[name].decode()) for name in forms]))
            types[json.dumps(kernel["name"])] = _kernel(variant)
    routines = []
    for routine in manifest.get("routines", ()):
        for planned in (built for built in routine["variants"] if built["device"] == "webgpu"):
            routines.append({"name": routine["name"], "variant": planned})
            types[json.dumps(routine["name"])] = _routine(planned)
    if not types:
        return
    stem, exports = f"{manifest['package']}.webgpu", manifest["exports"]
    runtime = (RUNTIMES / "node/dist/browser.mjs").read_text("utf-8").partition("\n")[2]
    data = {"kernels": kernels, "routines": _literal(routines), "exports": _literal(exports)}
    yield f"{stem}.js", "glue.webgpu.js.j2", {"runtime": runtime, **data}
    shared = (RUNTIMES / "browser/declarations.d.ts").read_text("utf-8")
    named = {"kernels": types, "exports": members(exports, "Overloads")}
    yield f"{stem}.d.ts", "glue.webgpu.d.ts.j2", {"declarations": shared, **named}


def _literal(value: object) -> str:
    """A literal that is safe in an inline script. Objects use `JSON.parse`, for which `__proto__` is a plain key."""
    text = json.dumps(value if isinstance(value, str) else json.dumps(value, separators=(",", ":")))
    text = text.replace("</", "<\\/").replace("<!", "<\\u0021")
    return text if isinstance(value, str) else f"JSON.parse({text})"


def _kernel(variant: Variant) -> str:
    return f"Kernel<{signature(variant, _leaf, 'readonly [{}]')}, {_elements(variant)}>"


def _elements(variant: Signature) -> str:
    return elements(variant, lambda argument: _element(argument["type"]))


def _routine(variant: RoutineVariant) -> str:
    form = "readonly [{}]"
    calls = f"{signature(variant, _leaf, form)}, {call_signature(variant, _leaf, form, _buffer)}"
    return f"Routine<{calls}> & WithTypes<{_elements(variant)}>"


def _buffer(data: Argument, rank: int | None) -> str:
    return f"DeviceBuffer<{_element(data['type'])}{'' if rank == 1 else ', unknown'}>"


def _leaf(parameter: Parameter, argument: Argument) -> str:
    if parameter["kind"] == "scalar":
        return _scalar(str(argument["type"]))
    element = _element(argument["type"])
    choices = [f"DeviceBuffer<{element}, unknown>", *[f"Strided<{element}>"] * (parameter["kind"] == "view")]
    choices += [f"Pixels<{element}>"] * argument.get("written", False)
    return " | ".join(choices + ["null"] * argument.get("nullable", False))


def _element(layout: Layout) -> str:
    if not isinstance(layout, str):
        return f"Layout<{layout_type(layout, _scalar, 'ArrayLike<{element}>')}>"
    # A kernel may take an f64 pointer that it never uses.
    return "never" if SCALAR_TYPES[layout].wgsl is None else json.dumps(layout)


def _scalar(name: str) -> str:
    return "boolean" if name == "bool" else "number | bigint" if name in ("i64", "u64") else "number"
