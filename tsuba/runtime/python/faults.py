"""What a kernel and its host pass each other about faults, on any device: the records of `cpu_interface.h`."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Variant
from tsuba.runtime.python.region import Region
from tsuba.scalars import number_text

if TYPE_CHECKING:
    from tsuba.runtime.python.interface import Launch

FAULT = struct.Struct("<16I2q")
_VALUES = 40
"""Where the values of an assertion's message start."""
_BUFFER = struct.Struct("<3Q")


def pack_buffers(variant: Variant, launch: Launch, defined: Callable[[Region], int] = lambda _: 0) -> bytes:
    """`defined` gives the address of the flags of a region's bytes, or 0."""
    regions = {argument["offset"]: region for argument, region in launch.arrays}
    pointers = (regions.get(argument["offset"]) for argument in variant["arguments"] if argument["kind"] == "pointer")
    return b"".join(
        _BUFFER.pack(*region.extent, defined(region)) if region else bytes(_BUFFER.size) for region in pointers
    )


def _shown(part: str, record: bytes, index: int) -> str:
    """One of a site's `parts`, as JavaScript would write it."""
    if index % 2 == 0:
        return part
    (value,) = struct.unpack_from(
        {"i64": "<q", "u64": "<Q", "f64": "<d", "bool": "?"}[part], record, _VALUES + index // 2 * 8
    )
    return number_text(value)


def raise_fault(kernel: str, variant: Variant, record: bytes) -> None:
    """Raises the fault that the record holds, if any."""
    kind, held, *actors, index, length = FAULT.unpack(record)
    if not kind:
        return
    try:
        checks = variant["checks"]
        fault, site = checks["faults"][kind - 1], checks["sites"][actors[0]]
        values = {"index": index, "length": length, "object": checks["objects"][held] if checks["objects"] else ""}
        for prefix, (number, *place) in (("", actors[:7]), ("other_", actors[7:])):
            values[f"{prefix}what"] = checks["sites"][number]["what"]
            values[f"{prefix}trace"] = checks["sites"][number]["trace"]
            values[f"{prefix}block"], values[f"{prefix}thread"] = tuple(place[:3]), tuple(place[3:])
        if parts := site.get("parts"):
            values["what"] = "".join(_shown(part, record, index) for index, part in enumerate(parts))
    except LookupError:
        message = f"Kernel `{kernel}` stopped at a fault that its manifest does not list. Run `tsuba build` again."
        raise TsubaError("manifest", message) from None
    message = re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), fault["message"])
    head = f"{site['file']}:{site['line']}:{site['column']}: error[{fault['code']}]: in kernel `{kernel}`"
    raise TsubaError(fault["code"], f"{head}, {message}", site["file"], site["line"])
