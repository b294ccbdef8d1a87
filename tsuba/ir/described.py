"""A layout as plain data, in the form that the manifest and the runtimes share."""

from __future__ import annotations

from tsuba import manifest
from tsuba.ir.types import PACKED, Array, Layout, Scalar


def described(layout: Layout) -> manifest.Layout:
    for element, register in PACKED.items():
        if layout is register:  # The host has the numbers alone.
            return described(Array(element, 4 // element.size) if element.size < 4 else element)
    if isinstance(layout, Scalar):
        return layout.name
    if isinstance(layout, Array):
        return {"kind": "array", "length": layout.length, "element": described(layout.element)}
    fields: list[manifest.FieldLayout] = [
        {"name": name, "offset": layout.offsets[name], "layout": described(field)} for name, field in layout.fields
    ]
    return {"kind": "record", "name": layout.name, "size": layout.size, "fields": fields}
