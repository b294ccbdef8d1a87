"""What is particular to routines on a GPU: the path for repeated calls, pools, streams and graphs."""

import gc
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tsuba
from tests.routines.test_python import FACTS, ROUTINES, counting
from tests.runtime.cuda.support import address, fake_only, last_launch, libcuda, real_only, refused
from tests.runtime.cuda.test_libraries import torch  # noqa: F401
from tsuba.runtime.python import arrays, results, specialize
from tsuba.runtime.python.cuda import streams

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
        again.scale._run((x, out, by), stream)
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


@pytest.fixture
def host_tensors(monkeypatch):
    """PyTorch, whose tensors on the host pass for those of the first fake card."""
    library, on_card = pytest.importorskip("torch"), specialize.ACCESS["torch"]
    describe, locate, maker = arrays._tensor, arrays.locate, results._tensor_maker
    on_host = replace(on_card, usable=on_card.usable.replace("is_cuda", "is_cpu"), here="")
    monkeypatch.setitem(specialize.ACCESS, "torch", on_host)
    monkeypatch.setattr(arrays, "_tensor", lambda *given: describe(*given)._replace(place="cuda:0"))
    monkeypatch.setattr(arrays, "locate", lambda value: locate(value) and locate(value)._replace(place="cuda:0"))
    monkeypatch.setattr(results, "_tensor_maker", lambda _, card, *rest: maker(library, tsuba.device("cpu"), *rest))
    monkeypatch.setattr("tsuba.runtime.python.routine.allocating_for", lambda *_: nullcontext())
    monkeypatch.setattr(streams, "_torch_stream", lambda _: lambda index: 0)
    return library


def outcome(call, *arguments):
    before = last_launch().number
    try:
        call(*arguments)
    except tsuba.TsubaError as error:
        return error.code, last_launch().number - before
    return last_launch().number - before, last_launch().number > before and seen()


@fake_only
def test_repeated_calls_hand_on_scalars_as_first_ones_do(gpu):
    routine = tsuba.compile((Path(__file__).parents[2] / "routines/scalars.ts").read_text(), device="cuda").handOn
    out, pick = gpu.alloc(1, "f64"), random.Random(1).choice
    floats, counts = [0.0, -0.0, 0.1, 3, float("inf"), 1e39], [0, 1, 2, 3]
    for _ in range(150):
        arguments = out, pick(floats[1:3]), pick(floats[:3]), pick(floats), pick(counts), pick([1, 2, 2**40])
        expected = outcome(routine._run, arguments, None)
        assert [outcome(routine.launch, *arguments) for _ in range(2)] == [expected] * 2, arguments


@fake_only
def test_repeated_calls_on_random_views_agree_with_first_ones(host_tensors, made):
    memory, pick = host_tensors.zeros(400), random.Random(2).choice
    for _ in range(300):
        shape, layouts = pick([(2, 3), (1, 2, 3)]), [(6, 3, 1), (6, 3, 1), (6, 1, 2), (0, 0, 1)]
        x, out = (memory.as_strided(shape, pick(layouts)[-len(shape) :], pick([0, 3, 64, 128])) for _ in range(2))
        expected = outcome(made.scale._run, (x, out, 2.0), None)
        version = memory._version
        assert outcome(made.scale.launch, x, out, 2.0) == expected
        assert (memory._version > version) == (expected[0] == 1)


@fake_only
def test_repeated_calls_skip_the_general_path(gpu, monkeypatch):
    made = tsuba.compile(ROUTINES, device="cuda")
    floats, integers, out = gpu.alloc(800, "f32"), gpu.alloc(9, "i32"), gpu.alloc(1, "f32")
    made.total.launch(floats, out)
    made.total(floats), made.total(integers)
    monkeypatch.setattr(made.total.f32, "_plan_on", None)
    monkeypatch.setattr(made.total.i32, "_plan_on", None)
    made.total.launch(floats, out)
    for x in (floats, integers):
        total = made.total(x)
        assert (total.shape, total.dtype) == ((1,), x.dtype) and address(total).to_bytes(8, "little") in seen()[0]
    with pytest.raises(TypeError, match="not callable"):
        made.total(gpu.alloc(801, "f32"))


@fake_only
def test_a_repeated_call_gives_new_tensors(host_tensors, made):
    x = host_tensors.zeros(2, 3)
    kept = [made.scale(x, 2.0) for _ in range(40)]
    assert kept[-1].data_ptr().to_bytes(8, "little") in seen()[0]
    assert len({out.data_ptr() for out in kept}) == 40 and {(out.shape, out.stride()) for out in kept} == {
        ((2, 3), (3, 1))
    }
    assert any(out._version == 0 for out in kept)  # The general path counts its write.


def test_the_memory_of_a_result_is_used_again_only_where_its_work_is_in_order(made, gpu):
    x, stream, spares = gpu.alloc((7, 11), "f32"), gpu.stream(), gpu._spares
    spares.empty()
    first, second = made.scale(x, 2.0), made.scale(x, 2.0)
    known = address(first)
    first.free()
    assert known != address(second) and address(made.scale(x, 2.0)) == known
    spares.empty()
    made.scale.launch(second, x, 2.0, stream=stream)
    second.free()
    made.scale(x, 2.0).__dlpack__()
    assert not spares._blocks
    for rows in range(4):
        made.scale(gpu.alloc((rows + 1, 1), "f32"), 2.0)
    assert spares._bytes == 40


@fake_only
def test_a_result_in_a_cycle_is_not_freed_while_it_is_kept(made, gpu):
    x = gpu.alloc((3, 13), "f32")
    cycle = [made.scale(x, 2.0)]
    cycle.append(cycle)
    gc.collect()
    used = libcuda().fakeBytesInUse()
    del cycle
    gc.collect()
    assert libcuda().fakeBytesInUse() == used and gpu._spares._blocks[x.nbytes]


@real_only
def test_a_result_waits_for_the_last_reader_of_its_memory(torch, made, gpu):  # noqa: F811
    x, copy, side = gpu.upload(counting(4, 8)), gpu.alloc((4, 8), "f32"), torch.cuda.Stream()
    for _ in range(3):
        doubled = made.scale(x, 2.0)
        with torch.cuda.stream(side):
            torch.cuda._sleep(50_000_000)
            made.scale.launch(doubled, copy, 1.0)
        del doubled
        made.scale(x, 3.0)
        assert np.array_equal(tsuba.gather(copy), 2 * counting(4, 8))


@fake_only
def test_scratch_is_given_back_on_its_stream(made, gpu):
    x, out, stream = gpu.alloc(800, "f32"), gpu.alloc(1, "f32"), gpu.stream()
    made.total.launch(x, out)
    used, launches = libcuda().fakeBytesInUse(), last_launch().number
    for _ in range(3):
        made.total.launch(x, out, stream=stream)
    assert (libcuda().fakeBytesInUse(), last_launch().number) == (used, launches + 6)


@real_only
def test_results_belong_to_the_stream_that_is_named(torch, made):  # noqa: F811
    x, side = torch.ones(800, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    for stream in (side, side.cuda_stream, side):
        torch.cuda._sleep(50_000_000)
        torch.full((1,), 7.0, device="cuda")  # Its memory is free again before it is written.
        total = made.total(x, stream=stream)
        torch.cuda.synchronize()
        assert total.item() == 800


@real_only
def test_repeated_calls_take_views_of_cupy(made):
    x = pytest.importorskip("cupy").arange(24, dtype=np.float32).reshape(4, 6)
    for part in [x, x.T, x[::-1, 1:]] * 3:
        assert (made.scale(part, 2.0) == 2 * part).all()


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
