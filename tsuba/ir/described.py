"""A layout as plain data, in the form that the manifest and the runtimes share."""

from __future__ import annotations

from tsuba import manifest
from tsuba.ir.types import Array, Layout, Scalar


def described(layout: Layout) -> manifest.Layout:
    if isinstance(layout, Scalar):
        return layout.name
    if isinstance(layout, Array):
        return {"kind": "array", "length": layout.length, "element": described(layout.element)}
    fields: list[manifest.FieldLayout] = [
        {"name": name, "offset": layout.offsets[name], "layout": described(field)} for name, field in layout.fields
    ]
    return {"kind": "record", "name": layout.name, "size": layout.size, "fields": fields}
