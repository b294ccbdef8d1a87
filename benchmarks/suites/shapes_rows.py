"""The library's softmax and norms at the shapes of real models, on random values with cold caches."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import tsuba
from benchmarks.harness import Measurement, benchmark, require, require_gpu
from benchmarks.shapes import MODELS, cold_seconds, over_shapes
from benchmarks.suites.memory_bound import EPSILON, expect_close

MODES = ("default", "max-autotune-no-cudagraphs")


class Work(NamedTuple):
    operation: str
    rows: int
    columns: int
    element: str = "bfloat16"


def works() -> Iterator[Work]:
    tokens, sampled = cycle((1, 16384, 128, 4096, 16, 8192, 512)), cycle((1, 1024, 32, 2048))
    for name, model in MODELS.items():
        norm = "layerNorm" if name.startswith(("GPT", "BERT", "ViT")) else "rmsNorm"
        yield from (Work(norm, next(tokens), model.width) for _ in range(2))
    for vocabulary in dict.fromkeys(model.vocabulary for model in MODELS.values()):
        yield Work("softmax", next(sampled), vocabulary)
    # The norms of each head's queries, and a router's softmax over its experts.
    yield from (Work("rmsNorm", 16384 * 32, 128), Work("layerNorm", 16384 * 16, 64), Work("softmax", 16384, 32))
    # Attention's scores: of ViT, BERT and GPT-2, and of one token in a long context.
    yield from (Work("softmax", 64 * 16 * 197, 197), Work("softmax", 8 * 16 * 512, 512))
    yield from (Work("softmax", 4 * 12 * 1024, 1024), Work("softmax", 4096, 32768), Work("softmax", 256, 262144))
    yield from (Work("softmax", 512, 128256, "float32"), Work("layerNorm", 8192, 768, "float32"))


def of_torch(operation: str) -> Callable[..., Any]:
    functional = require("torch.nn.functional")
    operations: dict[str, Callable[..., Any]] = {
        "softmax": lambda x: x.softmax(-1),
        "rmsNorm": lambda x, weight: functional.rms_norm(x, x.shape[-1:], weight, EPSILON),
        "layerNorm": lambda x, weight, bias: functional.layer_norm(x, x.shape[-1:], weight, bias, EPSILON),
    }
    return operations[operation]


def seconds_of(library: Any, work: Work) -> tuple[float, float]:
    """Tsuba's time, and that of the faster of the peer's modes."""
    torch, theirs = require("torch"), of_torch(work.operation)
    draw = partial(torch.randn, device="cuda", dtype=getattr(torch, work.element))
    vectors = ["softmax", "rmsNorm", "layerNorm"].index(work.operation)
    inputs = [draw(work.rows, work.columns), *(draw(work.columns) for _ in range(vectors))]
    torch.compiler.reset()
    runs = {mode: partial(torch.compile(theirs, mode=mode, dynamic=False), *inputs) for mode in MODES}
    runs["Tsuba"] = partial(getattr(library, work.operation), *inputs, *[EPSILON][:vectors])
    exact = theirs(*(given.double() for given in inputs))
    for name, run in runs.items():
        expect_close(run(), exact, 1e-5 if work.element == "float32" else 5e-3, f"{work} of {name}")
    times = cold_seconds(runs)
    return times.pop("Tsuba"), min(times.values())


@benchmark(peer="torch.compile", target=1.05)
def shapes_rows() -> Measurement:
    require_gpu()
    require("triton")
    library = tsuba.load("@tsuba/kernels")
    return over_shapes({"{} {} x {} {}".format(*work): seconds_of(library, work) for work in works()})
