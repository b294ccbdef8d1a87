"""Random trials of a tile kernel: the seed picks its tile, type and threads, and each array's size and layout."""

import math
from functools import cache

import ml_dtypes
import numpy as np
import pytest

import tsuba
from tests.sources import IMPORTS

TYPES = {
    "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f64": np.float64,
    "i8": np.int8, "u8": np.uint8, "i16": np.int16, "i32": np.int32, "u32": np.uint32, "i64": np.int64,
}  # fmt: skip
TILES = [(1, 1000), (1, 2048), (3, 50), (4, 768), (8, 128), (16, 24), (33, 7), (48, 40), (64, 64), (100, 1), (2, 2100)]
NAMES = (
    "argmax, argmin, columnOf, corner, dot, fetch, full, gather, load, max, min, preciseSum, random, randomBits, "
    "randomNormal, reduce, scan, scatter, scatterAdd, store, storeAdd, stream, strip, sum, tileKernel, tileOf, zeros"
)
HEADER = f'{IMPORTS}import {{ {NAMES} }} from "@tsuba/tiles/index.js";\n'
GAP = 77


def trials(cpu, webgpu=()):
    """Runs a test with these seeds here, and with many on a GPU."""
    cases = [*(("cpu", seed) for seed in cpu), *(("webgpu", seed) for seed in webgpu)]
    cases += [pytest.param("cuda", seed, marks=pytest.mark.gpu) for seed in range(12)]
    return pytest.mark.parametrize(("device", "seed"), cases)


@cache
def has_webgpu():
    return any(str(device).startswith("webgpu") for device in tsuba.devices())


class Trial:
    def __init__(self, device, seed, topic, tiles=TILES, kinds=tuple(TYPES)):
        if device == "webgpu" and not has_webgpu():
            pytest.skip("needs a WebGPU adapter")
        self.device, self.random = device, np.random.default_rng([seed, *topic.encode()])
        self.kind = self.pick([kind for kind in kinds if device != "webgpu" or not kind.endswith("64")])
        self.tile = self.pick(tiles)
        self.threads = self.pick([None, None, 64, 96, 256] + [512] * (device != "webgpu"))
        # With a product in the kernel, all tiles lie as the tensor cores' sums do.
        self.has_product = seed % 3 == 2 and self.tile[1] <= 128
        print(self.kind, self.tile, self.threads, "threads", "with a product" * self.has_product)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def compile(self, params, body, over="x.shape"):
        """In the source, `T` is the type, `R` and `C` are the tile's sizes, and `top` and `left` are its corner."""
        product = "dot(zeros<f16>([64, 16]), zeros<f16>([16, 32]));" * self.has_product
        source = f"""{HEADER}
        type T = {self.kind};
        const [R, C] = {list(self.tile)};
        export const probe = tileKernel(
          {{ name: "probe", tile: [R, C], threads: {self.threads or "undefined"},
            over: (x) => {over}, aligned: false }},
          ({params}) => {{
            const [top, left] = corner().slice(-2); {product}
            {body}
          }},
        );"""
        self.kernel = tsuba.compile(source, device=self.device, checked=self.device == "cpu").probe

    def shapes(self):
        """Whole tiles, less than one, several with ragged edges, and none."""
        rows, columns = self.tile

        def sizes(most):
            return tuple(int(self.random.integers(1, most * size + 1)) for size in self.tile)

        return [(2 * rows, 2 * columns), sizes(1), sizes(3), (rows + 1, math.ceil(sizes(3)[1] / 16) * 16), (0, columns)]

    def numbers(self, *shape, kind=None):
        """Whole and small, so that every order of adding gives one sum."""
        kind = kind or self.kind
        return self.random.integers(0 if kind[0] == "u" else -9, 10, shape).astype(TYPES[kind])

    def launch(self, *arguments):
        """Gives the arguments back. Each array lies in a larger one, whose other elements must stay as they are."""
        placed = [self._scattered(each) if isinstance(each, np.ndarray) else (each, None, None) for each in arguments]
        self.kernel.launch(*(argument for argument, _, _ in placed))
        results = []
        for argument, buffer, places in placed:
            memory = None if buffer is None else tsuba.gather(buffer)
            results.append(argument if buffer is None else memory[places])
            assert buffer is None or (np.delete(memory, places.ravel()) == GAP).all()
        return results

    def _scattered(self, array):
        order, strides, span = [*range(array.ndim)], [0] * array.ndim, self.pick([1, 1, 1, 1, 2])
        for axis in order if self.random.random() < 0.15 else order[::-1]:
            strides[axis] = span * self.pick([1] * 9 + [-1])
            span = max(span * array.shape[axis], 1) + self.pick([0, 0, 0, 1, 16])
        places = np.tensordot(strides, np.indices(array.shape), 1)
        offset = self.pick([0, 0, 0, 1, 16]) - int(places.min(initial=0))
        memory = np.full(math.ceil((span + 20) / 4) * 4, GAP, array.dtype)
        memory[places + offset] = array
        buffer = self.kernel.device.upload(memory)
        return tsuba.tensor_map(buffer, array.shape, strides, offset), buffer, places + offset


def blank(*shape, kind="f32"):
    return np.full(shape, 99, TYPES[kind])


def assert_same(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_array_equal(found.astype(np.float64), np.asarray(expected, np.float64))
