"""Launches the benchmarks' kernels and the library's on small, ragged inputs, for compute-sanitizer to watch.

compute-sanitizer --tool memcheck python -m benchmarks.sanitize [GROUP ...]
"""

import sys
from typing import Any

import ml_dtypes
import numpy as np

import tsuba

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "i32": np.int32, "u8": np.uint8}
RAGGED = 100_003


class Arrays:
    """Each is an allocation of its own, so that a stray access leaves it."""

    def __init__(self, device: Any) -> None:
        self.blank, self.upload = device.alloc, device.upload
        self._random = np.random.default_rng(0)

    def normal(self, kind: str, *shape: int) -> Any:
        return self.upload(self._random.standard_normal(shape).astype(TYPES[kind]))

    def whole(self, kind: str, end: int, *shape: int) -> Any:
        return self.upload(self._random.integers(end, size=shape).astype(TYPES[kind]))


def plain(_: Any, arrays: Arrays) -> None:
    from benchmarks.suites import guarded, parity, streaming
    from benchmarks.suites._cuda_c import launcher
    from benchmarks.suites._timing import compile_file

    for file, suite in {"parity.ts": parity, "guarded.ts": guarded}.items():
        kernels = compile_file(file)
        for work in suite.workloads(scale=32):
            launcher(work, kernels[work.name])()
    kernels, x, out = compile_file("streaming.ts"), arrays.normal("f32", RAGGED), arrays.blank(RAGGED, "f32")
    kernels.add.launch(x, x, out, RAGGED, grid=streaming.blocks(kernels.add, RAGGED, 4))
    kernels.sum.launch(x, arrays.normal("f32", 1), RAGGED, grid=4)


def rows(library: Any, arrays: Arrays) -> None:
    for shape in [(5, 4096), (3, 5001), (300, 64), (3, 50257), (20, 65536), (1, 300_001)]:
        x, weight, out = arrays.normal("bf16", *shape), arrays.normal("bf16", shape[1]), arrays.blank(shape, "bf16")
        library.softmax.bf16.launch(x, out)
        library.rmsNorm.bf16.launch(x, weight, out, 1e-5)
        library.layerNorm.bf16.launch(x, weight, weight, out, 1e-5)
        library.softmaxBackward(x, x)
        library.layerNormBackward(x, weight, x, 1e-5)
        parts = arrays.blank((2, shape[1]), "f32")
        library.rmsNormBackward.bf16.launch(x, weight, x, out, parts, 1e-5)
        library.sumRows.bf16.launch(parts, arrays.blank(shape[1], "bf16"))


def vectors(library: Any, arrays: Arrays) -> None:
    x, out, parts = arrays.normal("f32", RAGGED), arrays.blank(RAGGED, "f32"), arrays.blank(7, "f32")
    library.sum(x)
    library.scan(x)
    library.histogram(arrays.whole("i32", 3000, RAGGED), 3000)
    library.sum.f32.launch(x, parts)
    library.twoPassScan.f32.first.launch(x, parts)
    library.twoPassScan.f32.second.launch(x, parts, out)
    library.scan.f32.launch(x, out, arrays.upload(np.zeros(RAGGED // 16384 + 2, np.uint64)))
    library.histogram.u8.launch(arrays.whole("u8", 256, RAGGED), arrays.upload(np.zeros(256, np.uint32)))


def sort(library: Any, arrays: Arrays) -> None:
    keys, spare = arrays.whole("i32", 2**31, 20_011), arrays.blank(20_011, "i32")
    scratch = arrays.blank(1280 + 1024 * 3, "u32")
    for pairs in (keys, arrays.whole("i32", 50, 1000)):
        library.sort(pairs, pairs)
    library.fill.u32.launch(scratch, 0)
    library.sort.i32.count.launch(keys, scratch)
    for place, (source, target) in enumerate([(keys, spare), (spare, keys)] * 2):
        library.sort.i32.sweep.launch(source, target, scratch, place)


def layouts(library: Any, arrays: Arrays) -> None:
    x = arrays.normal("f32", 130, 67)
    library.transpose.f32.launch(x, turned := arrays.blank((67, 130), "f32"))
    library.tiledMatmul.launch(x, turned, arrays.blank((130, 130), "f32"))
    experts, slots, weights = (arrays.blank((130, 2), kind) for kind in ("i32", "i32", "f32"))
    library.moeTopK.f32.launch(x, experts, weights)
    library.moeAssign.launch(experts, slots, arrays.blank(68, "i32"))
    library.moeDispatch.f32.launch(x, slots, grouped := arrays.blank((260, 67), "f32"))
    library.moeCombine.f32.launch(grouped, slots, weights, x)


def products(library: Any, arrays: Arrays) -> None:
    for m, n, k in [(259, 264, 328), (7, 9000, 520), (17, 40, 8200), (63, 63, 63), (259, 261, 1031)]:
        library.matmul.launch(arrays.normal("bf16", m, k), arrays.normal("bf16", k, n), arrays.blank((m, n), "bf16"))


def fused(library: Any, arrays: Arrays) -> None:
    x, weights, bias = (arrays.normal("bf16", *shape) for shape in [(259, 328), (264, 328), (264,)])
    library.linearGelu.bf16.launch(x, weights, bias, arrays.blank((259, 264), "bf16"))


def attention(library: Any, arrays: Arrays) -> None:
    q, k = arrays.normal("f16", 1, 2, 200, 128), arrays.normal("f16", 1, 1, 333, 128)
    for family in (library.attention, library.causalAttention):
        family.f16[128].launch(q, k, k, arrays.blank(q.shape, "f16"), 0.1)


def tiles(_: Any, arrays: Arrays) -> None:
    from benchmarks.suites.tile_rows import EXAMPLE
    from benchmarks.suites.tiles import compile_example, compile_window

    a, b, c = arrays.normal("bf16", 259, 328), arrays.normal("bf16", 328, 264), arrays.blank((259, 264), "bf16")
    for most_sm in (80, 90):
        compile_example("gemm", f'makeGemm("made", (sum) => sum, {most_sm})').launch(a, b, c)
    q, out = arrays.normal("f16", 1, 2, 333, 128), arrays.blank((1, 2, 333, 128), "f16")
    compile_example("attention", 'makeAttention("made", true)').launch(q, q, q, out, 0.1)
    compile_window().launch(q, q, q, out, 0.1, 100, 20)
    x = arrays.normal("bf16", 3, 5001)
    tsuba.compile(EXAMPLE.read_text("utf-8")).softmax.launch(x, arrays.blank(x.shape, "bf16"))


def decode(library: Any, arrays: Arrays) -> None:
    q, k, out = arrays.normal("f16", 2, 8, 128), arrays.normal("f16", 2, 2, 333, 128), arrays.blank((2, 8, 128), "f16")
    kernels, lengths = library.decode.f16[128], arrays.upload(np.array([333, 70], np.int32))
    kernels.whole.launch(q, k, k, lengths, out, 0.1)
    kernels.split.launch(q, k, k, lengths, parts := arrays.blank((2, 8, 3, 132), "f32"), 0.1)
    kernels.merge.launch(parts, out)


GROUPS = {
    group.__name__: group for group in (plain, rows, vectors, sort, layouts, products, fused, attention, tiles, decode)
}

if __name__ == "__main__":
    gpu = tsuba.device("cuda")
    for name in sys.argv[1:] or GROUPS:
        GROUPS[name](tsuba.load("@tsuba/kernels"), Arrays(gpu))
        gpu.synchronize()
