"""Copies of any library's arrays, by which tuning compares results and leaves the caller's data as it was."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tsuba.runtime.python import arrays, registry
from tsuba.runtime.python.elements import dtype_of
from tsuba.runtime.python.region import HOST, Region, host_region


class Snapshot:
    """All the bytes from an array's lowest to its highest. It keeps the array alive."""

    def __init__(self, region: Region) -> None:
        self._region, self._device = region, registry.device(region.place or HOST)
        low, high = region.extent
        self._all = region._replace(address=low, element="u8", itemsize=1, shape=(high - low,), strides=(1,))
        self._bytes = np.empty(high - low, np.uint8)
        self._copy(host_region(self._bytes), self._all)

    def _copy(self, to: Region, source: Region) -> None:
        if to.nbytes:
            self._device.synchronize()
            self._device._copy(to, source, None)

    def restore(self) -> None:
        self._copy(self._all, host_region(self._bytes))

    def spoil(self) -> None:
        """Fills the array with bytes that are NaN in any float."""
        self._copy(self._all, host_region(np.full_like(self._bytes, 255)))

    def values(self) -> np.ndarray[Any, Any]:
        region = self._region
        dtype = dtype_of(region.element) if isinstance(region.element, str) else region.element
        return np.ndarray(region.shape, dtype, self._bytes.data, region.address - self._all.address, region.strides)


def arrays_in(value: Any, path: str = "result") -> dict[str, np.ndarray[Any, Any]]:
    """A copy of each, alone or in dicts, lists and tuples, by its path."""
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {at: array for key, item in items for at, array in arrays_in(item, f"{path}[{key!r}]").items()}
    return {path: Snapshot(arrays.describe(value, f"`{path}`", None)).values()} if arrays.locate(value) else {}


def difference(got: Mapping[str, Any], expected: Mapping[str, Any], rtol: float, atol: float) -> str | None:
    """The first one between two results, in words. NaN equals NaN."""
    if got.keys() != expected.keys():
        return f"it has {', '.join(got)} in place of {', '.join(expected)}"
    for path, right in expected.items():
        if ((own := got[path]).shape, own.dtype) != (right.shape, right.dtype):
            return f"{path} is {own.dtype} of shape {own.shape}, and should be {right.dtype} of shape {right.shape}"
        if right.dtype.names:
            fields = ({f"{path}[{name!r}]": each[name] for name in right.dtype.names} for each in (own, right))
            if found := difference(next(fields), next(fields), rtol, atol):
                return found
            continue
        is_same = own == right
        if not is_same.all() and (rtol or atol or right.dtype.kind not in "biu"):
            is_same |= np.isclose(own.astype(np.float64), right.astype(np.float64), rtol, atol, equal_nan=True)
        if not is_same.all():
            at = tuple(map(int, np.argwhere(~is_same)[0]))
            return f"{path} has {own[at]} at {list(at)}, and should have {right[at]}"
    return None
