"""Writes the parts of `NAME.h` that depend on the package: its types, checks, launch functions and CUBINs."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from tsuba.emit.c.names import Names, quote, spell
from tsuba.emit.glue.c_checks import checks_body
from tsuba.emit.glue.c_faults import FaultTables
from tsuba.emit.glue.c_forms import added_values, form_body
from tsuba.emit.glue.c_routines import Launched, Plan, with_lengths
from tsuba.limits import MAX_VIEW_RANK
from tsuba.manifest import (
    SCRATCH_ALIGN,
    TENSOR_MAP_BYTES,
    Argument,
    GeneralForm,
    Kernel,
    Layout,
    Manifest,
    Parameter,
    Routine,
    RoutineVariant,
    Signature,
    Variant,
    layout_size,
)
from tsuba.scalars import SCALAR_TYPES

_MACROS = ("I", "complex", "imaginary", "noreturn")
_SWIZZLES = (0, 32, 64, 128)
_WORDS_A_LINE = 6
_Built = TypeVar("_Built", bound=Signature)
_SYSTEM_HEADERS = (
    "alloca", "assert", "complex", "ctype", "dirent", "dlfcn", "endian", "errno", "fcntl", "features", "fenv", "float",
    "inttypes", "iso646", "limits", "locale", "malloc", "math", "memory", "poll", "pthread", "sched", "semaphore",
    "setjmp", "signal", "stdalign", "stdarg", "stdatomic", "stdbool", "stddef", "stdint", "stdio", "stdlib", "string",
    "strings", "syscall", "tgmath", "threads", "time", "uchar", "unistd", "wchar", "wctype",
)  # fmt: skip
"""With the generated folder on the include path, a header of such a name would hide the system's."""


def describe(manifest: Manifest, binaries: Mapping[str, bytes]) -> Iterator[tuple[str, str, Mapping[str, object]]]:
    kernels = [(kernel, variants) for kernel in manifest["kernels"] if (variants := _for_c(kernel["variants"]))]
    routines = [(made, plans) for made in manifest.get("routines", ()) if (plans := _for_c(made["variants"]))]
    if not kernels:
        return
    header = _Header(spell(manifest["package"]), binaries)
    # Exports get their names first, so that a kernel that is not exported never takes one.
    names: dict[str, list[str]] = {}
    for name, export in manifest["exports"].items():
        if isinstance(export, str):
            names.setdefault(export, []).append(header.fresh(f"launch_{name}"))
    for index, (kernel, variants) in enumerate(kernels):
        header.add(index, kernel, variants, names.get(kernel["name"]) or [header.fresh(f"launch_{kernel['name']}")])
    for routine, plans in routines:
        own = names.get(routine["name"]) or [header.fresh(f"launch_{routine['name']}")]
        header.add_routine(routine, list(map(with_lengths, plans)), own)
    parts: dict[str, object] = {
        part: "".join(getattr(header, part)) for part in ("types", "helpers", "launchers", "images", "variants")
    }
    parts["tables"] = "".join(header.faults.declarations)
    parts |= {"has_routines": bool(routines), "scratch_align": SCRATCH_ALIGN}
    parts["has_scratch"] = any(plan["steps"]["scratch"] for _, plans in routines for plan in plans)
    stem = manifest["package"] + "_" * (manifest["package"].lower() in _SYSTEM_HEADERS)
    yield f"{stem}.h", "glue.h.j2", {"prefix": header.prefix, "count": len(kernels), "max_rank": MAX_VIEW_RANK, **parts}


def _for_c(variants: list[_Built]) -> list[_Built]:
    return [built for built in variants if built["device"] == "cuda" and not built["checked"]]


def _by_signature(variants: list[_Built]) -> list[list[_Built]]:
    """Targets that disagree on the parameters get a function each, with the target in its name."""
    signatures: dict[str, list[_Built]] = {}
    for variant in variants:
        types = [(argument["type"], argument.get("measured", False)) for argument in variant["arguments"]]
        signatures.setdefault(repr((variant["parameters"], types)), []).append(variant)
    return list(signatures.values())


class _Call:
    """What a launch function passes on: for each argument, its expression and that of its length."""

    def __init__(self, arguments: Iterator[Argument]) -> None:
        self._arguments = arguments
        self.places: list[str] = []
        self.lengths: list[str] = []

    def take(self, place: str) -> Argument:
        self.latest = next(self._arguments)
        self.places.append(place)
        self.lengths.append("TSUBA_NO_LENGTH")
        return self.latest


class _Header:
    def __init__(self, prefix: str, binaries: Mapping[str, bytes]) -> None:
        self.prefix = prefix
        self.types: list[str] = []
        self.helpers: list[str] = []
        self.launchers: list[str] = []
        self.images: list[str] = []
        self.variants: list[str] = []
        self.faults = FaultTables()
        self._binaries = binaries
        self._names = Names()
        self._structs: dict[tuple[str, str], str] = {}
        self._images: dict[str, str] = {}
        self._helpers: dict[str, str] = {}
        self._launched: dict[str, dict[str, Launched]] = {}
        """By target and name."""
        for name in ("kernels", "load", "unload", "fault"):
            self.fresh(name)

    def fresh(self, name: str) -> str:
        return self._names.fresh(f"{self.prefix}_{name}")

    def add(self, index: int, kernel: Kernel, variants: list[Variant], names: list[str]) -> None:
        signatures = _by_signature(variants)
        for variant in variants:
            number = next(number for number, alike in enumerate(signatures) if variant in alike)
            self._variant(index, number, kernel, variant)
            self._launched.setdefault(variant["target"], {})[kernel["name"]] = Launched(index, number, variant)
        for number, alike in enumerate(signatures):
            for name in names:
                own = name if len(signatures) == 1 else self._names.fresh(f"{name}_{alike[0]['target']}")
                self._launcher(own, index, number, kernel, alike)

    def add_routine(self, routine: Routine, variants: list[RoutineVariant], names: list[str]) -> None:
        signatures = _by_signature(variants)
        parameters = (
            "void** values, uint64_t* lengths, const tsuba_kernel* kernel, CUmemoryPool pool, tsuba_config* config"
        )
        for alike in signatures:
            # A card runs the last variant that lists it.
            launches, shapes = dict[int, str](), dict[int, str]()
            for variant in variants:
                plan, launch, shape = Plan(routine, variant, self._constant), "", ""
                if variant in alike:
                    kernels = self._launched.get(variant["target"], {})
                    launch = self._helper("CUresult", "plan", parameters, plan.launch_body(kernels))
                    shape = (
                        self._helper("CUresult", "results", parameters, plan.results_body())
                        if variant["results"]
                        else ""
                    )
                launches |= dict.fromkeys(variant["cards"], launch)
                shapes |= dict.fromkeys(variant["cards"], shape)
            results = {alike[0]["arguments"][result["argument"]]["path"][0] for result in alike[0]["results"]}
            for name in names:
                own = name if len(signatures) == 1 else self._names.fresh(f"{name}_{alike[0]['target']}")
                owner = own.removeprefix(f"{self.prefix}_launch_")
                where = f"{quote(routine['name'])}, at line {routine['line']} of {quote(routine['file'])}"
                self._caller(own, f"The routine {where}.", owner, alike[0], launches, ())
                if results:
                    about = "Sets the shapes and strides of its results."
                    self._caller(self.fresh(f"results_{owner}"), about, owner, alike[0], shapes, results)

    def _caller(
        self,
        name: str,
        about: str,
        owner: str,
        variant: Signature,
        by_card: Mapping[int, str],
        results: Collection[object],
    ) -> None:
        """A function that hands its arguments to the helper for the card. It takes the `results` by their addresses."""
        call = _Call(iter(variant["arguments"]))
        declared = [f"const {self.prefix}_kernels* tsuba_kernels", "tsuba_config tsuba_options"]
        declared += self._members(variant["parameters"], call, owner, "", results)
        operands = "tsuba_values, tsuba_lengths, tsuba_kernels->kernels, tsuba_kernels->pool, &tsuba_options"
        cases = "".join(
            f"    {' '.join(f'case {card}:' for card in by_card if by_card[card] == helper)}\n"
            f"      return {helper}({operands});\n"
            for helper in dict.fromkeys(filter(None, by_card.values()))
        )
        self.launchers.append(
            f"\n// {about}\nstatic inline CUresult {name}(\n    {', '.join(declared)}) {{\n"
            f"  void* tsuba_values[] = {_braced([*(f'&{place}' for place in call.places), 'NULL'])};\n"
            f"  uint64_t tsuba_lengths[] = {_braced(call.lengths or [0])};\n"
            f"  switch (tsuba_kernels->kernels->card) {{\n{cases}  }}\n"
            f"  return CUDA_ERROR_INVALID_HANDLE;\n}}\n"
        )

    def _constant(self, type_: str, items: str) -> str:
        """The name of an array with these items."""
        if items not in self._helpers:
            name = self._helpers[items] = f"{type_}s_{len(self._helpers)}_{self.prefix}"
            self.helpers.append(f"\nstatic const {type_} {name}[] = {items};\n")
        return self._helpers[items]

    def _variant(self, index: int, signature: int, kernel: Kernel, variant: Variant) -> None:
        cards = variant["cards"]
        sizes = [_braced(variant["block"] or [0, 0, 0]), _braced(variant["cluster"] or [1, 1, 1])]
        fields = [index, signature, cards[0] // 10, hex(sum(1 << card % 10 for card in cards)), *sizes]
        fields += [variant["dynamic_shared_bytes"], int(variant.get("early", False))]
        fields += [self._code(variant), self._code(variant.get("general"))]
        parameters = "void** values, uint64_t* lengths, const tsuba_kernel* kernel, tsuba_config* config"
        fields.append(self._helper("bool", "checks", parameters, checks_body(kernel, variant)))
        fields.append(self._helper("CUfunction", "form", parameters, form_body(variant)))
        tables = self.faults.fields(variant["checks"] if "fault_offset" in variant else None)
        self.variants.append(f"    {_braced([*fields, self._maps(variant), quote(kernel['name']), *tables])},\n")

    def _code(self, form: Variant | GeneralForm | None) -> str:
        """A `tsuba_code`. Kernels may share an image."""
        if form is None:
            return "{NULL, NULL}"
        binary = form["binary"]
        if binary not in self._images:
            name = self._images[binary] = f"tsuba_image_{len(self._images)}"
            self.images.append(f"  static const uint64_t {name}[] = {_words(self._binaries[binary])};\n")
        return _braced([quote(form["symbol"]), self._images[binary]])

    def _helper(self, result: str, hint: str, parameters: str, body: str) -> str:
        """The name of a function with this body. A kernel's targets mostly share theirs."""
        if body not in self._helpers:
            name = self._helpers[body] = f"tsuba_{hint}_{len(self._helpers)}_{self.prefix}"
            self.helpers.append(f"\nstatic inline {result} {name}({parameters}) {{\n{body}}}\n")
        return self._helpers[body]

    def _maps(self, variant: Variant) -> str:
        """The name of the function that encodes its tensor maps. Each map's value starts out as room for them all."""
        calls, first = [], len(variant["arguments"]) + len(added_values(variant))
        for at, wanted in enumerate(variant.get("tensor_maps", ())):
            size = layout_size(variant["arguments"][wanted["argument"]]["type"])
            shape = [len(wanted["box"]), size, _SWIZZLES.index(wanted["swizzle"]), *[*wanted["box"], 0, 0, 0, 0][:5]]
            calls.append(f"  const unsigned shape_{at}[] = {_braced(shape)};\n")
            operands = f"values + {first + at}, {at}, values + {wanted['argument']}, shape_{at}"
            calls.append(f"  if (!status) status = tsuba_encode({operands});\n")
        body = f"  CUresult status = CUDA_SUCCESS;\n{''.join(calls)}  return status;\n"
        return self._helper("CUresult", "maps", "void** values", body) if calls else "NULL"

    def _launcher(self, name: str, index: int, signature: int, kernel: Kernel, variants: list[Variant]) -> None:
        variant = variants[0]
        call = _Call(iter(variant["arguments"]))
        declared = [f"const {self.prefix}_kernels* tsuba_kernels", "tsuba_config tsuba_options"]
        owner = name.removeprefix(f"{self.prefix}_launch_")
        declared += self._members(variant["parameters"], call, owner, "")
        maps = max(len(built.get("tensor_maps", ())) for built in variants)
        added = max(len(added_values(built)) for built in variants)
        values = [*(f"&{place}" for place in call.places), *["tsuba_maps" if maps else "NULL"] * (added + maps), "NULL"]
        room = f"  unsigned char tsuba_maps[{(maps + 1) * TENSOR_MAP_BYTES}];\n" if maps else ""
        operands = f"&tsuba_kernels->kernels[{index}], {signature}, tsuba_options, tsuba_values, tsuba_lengths, true"
        self.launchers.append(
            f"\n// The kernel {quote(kernel['name'])}, at line {kernel['line']} of {quote(kernel['file'])}.\n"
            f"static inline CUresult {name}(\n    {', '.join(declared)}) {{\n"
            f"{room}  void* tsuba_values[] = {_braced(values)};\n"
            f"  uint64_t tsuba_lengths[] = {_braced(call.lengths or [0])};\n"
            f"  return tsuba_submit({operands});\n}}\n"
        )

    def _members(
        self, parameters: list[Parameter], call: _Call, owner: str, inside: str, by_address: Collection[object] = ()
    ) -> list[str]:
        """Declares a function's parameters or a struct's fields. A measured pointer's length comes right after it."""
        taken, declared = Names(), []
        names = [self._identifier(parameter["name"], taken) for parameter in parameters]
        for parameter, name in zip(parameters, names, strict=True):
            star = "*" * (parameter["name"] in by_address)
            declared.append(
                f"{self._value(parameter, call, owner, f'(*{name})' if star else inside + name)}{star} {name}"
            )
            if parameter["kind"] == "pointer" and call.latest.get("measured"):
                length = self._identifier(f"{parameter['name']}_length", taken)
                declared.append(f"size_t {length}")
                call.lengths[-1] = inside + length
        return declared

    def _identifier(self, name: str, taken: Names) -> str:
        """A name for a parameter or field that is neither a type's nor one of the header's own."""
        plain = spell(name)
        clashes = plain.endswith("_t") or plain.startswith(("tsuba_", f"{self.prefix}_")) or plain in _MACROS
        return taken.fresh(plain) + "_" * clashes

    def _value(self, parameter: Parameter, call: _Call, owner: str, place: str) -> str:
        """Gives its C type, and adds its leaves to the call."""
        kind, parts = parameter["kind"], parameter.get("parts", [])
        if kind in ("scalar", "pointer"):
            type_ = self._layout(call.take(place)["type"])[0]
            return "CUdeviceptr" if kind == "pointer" else type_
        if kind == "view":
            rank = len(parts[1].get("parts", []))
            fields = [f"{self._value(parts[0], call, owner, f'{place}.data')} data"]
            for part in parts[1:] if rank else ():
                for at, size in enumerate(part.get("parts", [])):
                    type_ = self._value(size, call, owner, f"{place}.{part['name']}[{at}]")
                fields.append(f"{type_} {part['name']}[{rank}]")
            return self._struct(f"view{rank}", fields)
        hint = f"{owner}_{parameter['name']}"
        return self._struct(hint, self._members(parts, call, hint, f"{place}.") or ["char unused"])

    def _layout(self, layout: Layout) -> tuple[str, str]:
        """The two halves of a declaration of that type, such as `float` and `[3]`."""
        if isinstance(layout, str):
            return SCALAR_TYPES[layout].c, ""
        if layout["kind"] == "array":
            type_, lengths = self._layout(layout["element"])
            return type_, f"[{layout['length']}]{lengths}"
        taken = Names()
        typed = [(self._layout(field["layout"]), self._identifier(field["name"], taken)) for field in layout["fields"]]
        return self._struct(layout["name"], [f"{type_} {name}{lengths}" for (type_, lengths), name in typed]), ""

    def _struct(self, hint: str, fields: list[str]) -> str:
        body = "".join(f"  {field};\n" for field in fields)
        if (hint, body) not in self._structs:
            name = self._structs[hint, body] = self.fresh(hint)
            self.types.append(f"\ntypedef struct {name} {{\n{body}}} {name};\n")
        return self._structs[hint, body]


def _braced(items: Sequence[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _words(data: bytes) -> str:
    """Eight bytes a word, which also aligns them as the driver needs."""
    words = list(map(hex, struct.unpack(f"<{-(-len(data) // 8)}Q", data + bytes(-len(data) % 8))))
    lines = (",".join(words[at : at + _WORDS_A_LINE]) for at in range(0, len(words), _WORDS_A_LINE))
    return "{\n    " + ",\n    ".join(lines) + "}"
