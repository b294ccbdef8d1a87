"""The example of tiles that memory bandwidth bounds."""

from functools import partial
from pathlib import Path

import tsuba
from benchmarks.harness import Measurement, benchmark, require, require_gpu
from benchmarks.suites.memory_bound import beside, expect_close, rows_of

EXAMPLE = Path(__file__).parents[2] / "examples/packages/tiles/src/softmax.ts"


@benchmark(peer="a device copy", target=0.97)
def tile_softmax() -> Measurement:
    require_gpu()
    x, out = rows_of(require("torch"))
    ours = partial(tsuba.compile(EXAMPLE.read_text("utf-8")).softmax.launch, x, out)
    ours()
    expect_close(out, x.double().softmax(1), 4e-3, "the softmax")
    return beside(ours, {"copy": partial(out.copy_, x)}, 2 * x.nbytes)
