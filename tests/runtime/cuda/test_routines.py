"""What is particular to routines on a GPU: the path for repeated calls, pools, streams and graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tsuba
from tests.routines.test_python import FACTS, ROUTINES, counting
from tests.runtime.cuda.support import address, fake_only, last_launch, libcuda, real_only, refused
from tests.runtime.cuda.test_libraries import torch  # noqa: F401
from tsuba.runtime import Routine

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def made():
    return tsuba.compile(ROUTINES, device="cuda")


def seen():
    launch = last_launch()
    return bytes(launch.parameters)[: launch.bytes], list(launch.grid), launch.stream


@fake_only
def test_a_repeated_call_launches_what_a_first_one_does(made, gpu, monkeypatch):
    again, stream = tsuba.compile(ROUTINES, device="cuda"), gpu.stream()
    shapes = [(3, 2, 7), (5,), (4, 40)]
    for shape in shapes:
        made.scale.launch(gpu.alloc(shape, "f32"), gpu.alloc(shape, "f32"), 1.0)
    monkeypatch.setattr(made.scale, "_plan_on", None)
    for by, shape in enumerate(shapes):
        x, out = gpu.alloc(shape, "f32"), gpu.alloc(shape, "f32")
        made.scale.launch(x, out, by, stream=stream)
        repeated = seen()
        Routine._launch(again.scale, x, out, by, stream=stream)
        assert repeated == seen() and address(out).to_bytes(8, "little") in repeated[0]


@fake_only
def test_a_repeated_call_is_checked_again(made, gpu):
    x, out = gpu.alloc((2, 2), "f32"), gpu.alloc((2, 2), "f32")
    made.scale.launch(x, out, 2.0)
    with refused("aliasing"):
        made.scale.launch(x, x, 2.0)
    with refused("type-mismatch"):
        made.scale.launch(x, out, "2")
    facts, words = tsuba.compile(FACTS, device="cuda").facts, gpu.alloc(5, "u64")
    for seed in (1, 2):
        facts.launch(words, None, {"seed": seed, "step": 4})
    with refused("assertion"):
        facts.launch(words, None, {"seed": 1, "step": 13})
    with refused("out-of-range"):
        facts.launch(words, None, {"seed": -1, "step": 4})


@fake_only
def test_scratch_is_given_back_on_its_stream(made, gpu):
    x, out, stream = gpu.alloc(800, "f32"), gpu.alloc(1, "f32"), gpu.stream()
    made.total.launch(x, out)
    used, launches = libcuda().fakeBytesInUse(), last_launch().number
    for _ in range(3):
        made.total.launch(x, out, stream=stream)
    assert (libcuda().fakeBytesInUse(), last_launch().number) == (used, launches + 6)


@real_only
def test_streams_and_threads_do_not_share_scratch(made, gpu):
    def totals(value):
        stream, x = gpu.stream(), gpu.upload(np.full(80_000, value, np.int32))
        results = [made.total(x, stream=stream) for _ in range(30)]
        return {int(total[0]) for total in tsuba.gather(results)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(totals, range(4))) == [{80_000 * value} for value in range(4)]


@real_only
@pytest.mark.parametrize("on_tensors", [True, False])
def test_a_graph_captures_scratch(torch, made, gpu, on_tensors):  # noqa: F811
    x, out = gpu.upload(counting(800)), gpu.alloc(1, "f32")
    tensors = torch.from_dlpack(x), torch.from_dlpack(out)
    arguments, graph = tensors if on_tensors else (x, out), torch.cuda.CUDAGraph()
    made.total.launch(*arguments)
    with torch.cuda.graph(graph):
        made.total.launch(*arguments)
    for value in (1, 2):
        tensors[0].fill_(value)
        graph.replay()
        assert tensors[1].item() == 800 * value
