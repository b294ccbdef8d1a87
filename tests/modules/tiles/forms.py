"""Builds a tile kernel in each of its forms: with a producer as on Hopper, or with `mma` and `cpAsync`."""

import os

import numpy as np
import pytest

import tsuba
from tests.sources import IMPORTS
from tests.tensorcore.support import DTYPES, need_hopper

NAMES = (
    "corner, dot, fetch, forRowsWhere, full, inThreads, keepLower, keepUpper, load, startDot, store, storeAdd, stream, "
    "sum, tileKernel, tileOf, zeros"
)
HEADER = f"""{IMPORTS}import {{ {NAMES} }} from "@tsuba/tiles/index.js";
import {{ type f8e4m3, type f8e5m2, tileAddr }} from "@tsuba/gpu/tensorcore.js";
"""
GPU_FORMS = [("cuda", "90a"), ("cuda", 80)]


def imitated(*targets):
    """Each takes seconds, so all are tried only when that is asked for."""
    return (80, "90a", 120) if os.environ.get("TSUBA_TEST_EVERY_TARGET") else targets


def forms(*on_cpu):
    """The CPU device imitates these targets. A card runs both forms."""
    on_gpu = [pytest.param(*form, marks=pytest.mark.gpu) for form in GPU_FORMS]
    return pytest.mark.parametrize(("device", "sm"), [*(("cpu", sm) for sm in imitated(*on_cpu)), *on_gpu])


def source_of(params, body, tile, spec="", over="c.shape"):
    names = ", ".join(param.partition(":")[0] for param in params)
    return f"""{HEADER}export const probe = tileKernel(
      {{ name: "probe", tile: {list(tile)}, over: ({names}) => {over}, {spec} }},
      ({", ".join(params)}) => {{
        const [top, left] = corner().slice(-2);
        {body}
      }},
    );"""


def build(device, sm, params, body, tile, spec="", over="c.shape"):
    if device == "cpu":
        return tsuba.compile(source_of(params, body, tile, spec, over), device="cpu", sm=sm, checked=True).probe
    if sm == "90a":
        need_hopper(device)
    return tsuba.compile(source_of(params, body, tile, f"maxSm: {90 if sm == '90a' else sm}, {spec}", over)).probe


def whole_numbers(generator, kind, *shape):
    """Small enough that every type holds them, and every order of adding gives one sum."""
    return generator.integers(0 if kind == "u8" else -3, 4, shape).astype(np.float32).astype(DTYPES[kind])


def launch(kernel, *arguments, grid=None):
    """Gives the last argument back, as float64. Each array's rows are padded to 16 bytes, and the padding must stay."""
    placed = [_padded(kernel.device, given) if isinstance(given, np.ndarray) else (given, None) for given in arguments]
    kernel.launch(*(argument for argument, _ in placed), grid=grid)
    found, columns = tsuba.gather(placed[-1][1]).astype(np.float64), arguments[-1].shape[-1]
    assert (found[..., columns:] == 7).all()
    return found[..., :columns]


def _padded(device, array):
    memory = np.full((*array.shape[:-1], array.shape[-1] // 16 * 16 + 16), 7, array.dtype)
    memory[..., : array.shape[-1]] = array
    buffer = device.upload(memory)
    return tsuba.tensor_map(buffer, array.shape, [stride // memory.itemsize for stride in memory.strides]), buffer


def ragged_sizes(generator, device, *tile):
    """One element, whole tiles, and random sizes of several tiles, which are more on a GPU."""
    most, count = (3, 1) if device == "cpu" else (9, 6)
    random = [tuple(int(generator.integers(size, most * size)) for size in tile) for _ in range(count)]
    return [(1,) * len(tile), tile, *random]
