import collections
import dataclasses
import pickle

import ml_dtypes
import numpy as np
import pytest

import tsuba
from tests.runtime.cuda.support import FAKE, ONES, Packed, Window, fake_only, libcuda, real_only, refused

pytestmark = pytest.mark.gpu
MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_devices(gpu):
    assert tsuba.devices()[0] is gpu is tsuba.device("cuda:0") is tsuba.device(gpu)
    assert (str(gpu), gpu.kind) == ("cuda:0", "cuda")
    assert gpu.name.isprintable() and gpu.memory >= 2**30 and gpu.capability >= (7, 5)
    with refused("no-device", "only `cuda:0`"):
        tsuba.device("cuda:99")


@pytest.mark.parametrize("memory", ["device", "pinned", "unified"])
@pytest.mark.parametrize(
    "array",
    [
        MATRIX.T,
        MATRIX[::-1, ::2],
        MATRIX[:0],
        MATRIX.astype(">f8"),
        MATRIX.astype(ml_dtypes.bfloat16),
        MATRIX > 4,
        np.array(7, np.int8),
        np.array([(1, 2.5), (3, 4.5)], np.dtype([("a", "u1"), ("b", "f8")], align=True)),
    ],
    ids=["transposed", "sliced", "empty", "big-endian", "bf16", "bool", "scalar", "records"],
)
def test_round_trip(gpu, array, memory):
    back = tsuba.gather(gpu.upload(array, memory=memory))
    assert (back.shape, back.dtype.name, back.tolist()) == (array.shape, array.dtype.name, array.tolist())


def test_alloc(gpu):
    assert gpu.alloc(3, "i8").nbytes == 3
    assert gpu.alloc((2, np.int32(3)), "usize").dtype == np.uint64
    assert gpu.alloc(2, np.dtype(("f4", (3,)))).shape == (2, 3)
    for code, shape, dtype in [
        ("out-of-range", -1, "f32"),
        ("type-mismatch", 1.5, "f32"),
        ("type-mismatch", 1, "f33"),
        ("type-mismatch", 1, None),
        ("type-mismatch", 1, object),
        ("out-of-memory", 2**70, "u8"),
        ("out-of-memory", 2 * gpu.memory, "u8"),
    ]:
        with refused(code):
            gpu.alloc(shape, dtype)
    assert tsuba.gather(gpu.upload(ONES)).tolist() == [1] * 4


def test_no_hidden_transfer(gpu):
    x = gpu.upload(ONES)
    for use in (np.asarray, list, pickle.dumps, lambda x: x[0], lambda x: x.numpy()):
        with refused("host-access", "gather"):
            use(x)
    with refused("device-mismatch", "copy_from"):
        gpu.upload(x)


def test_freed(gpu):
    with gpu.upload(ONES) as x:
        assert not x.freed
    x.free()
    for use in (tsuba.gather, lambda x: x.__dlpack__(), lambda x: x.copy_from(ONES), gpu.alloc(4, "f32").copy_from):
        with refused("use-after-free"):
            use(x)


@fake_only
def test_memory_goes_back_when_nothing_shares_it(gpu, kernels):
    def in_use():
        return libcuda().fakeBytesInUse() >> 20

    x = gpu.alloc(2**18, "f32")
    for _ in range(3):
        kernels.axpy.launch(1, x, x, 4, grid=1)
    capsule = x.__dlpack__()
    x.free()
    assert in_use() == 1
    del capsule
    assert in_use() == 0
    x = gpu.alloc(2**18, "f32")
    kernels.axpy.launch(1, Packed(x), x, 4, grid=1)
    del x
    assert in_use() == 1
    gpu.synchronize()
    assert in_use() == 0


@pytest.mark.parametrize("memory", ["pinned", "unified"])
def test_host_visible_memory(gpu, kernels, memory):
    x = gpu.alloc(4, "f32", memory=memory)
    x.numpy()[:] = 2
    kernels.axpy.launch(1, x, x, 4, grid=1)
    seen = x.numpy()
    x.free()
    assert seen.tolist() == [4] * 4


def test_streams_events_and_queued_copies(gpu, kernels):
    first, second = gpu.stream(), gpu.stream()
    staged, x = gpu.upload(ONES, memory="pinned"), gpu.alloc(4, "f32")
    start = first.record()
    x.copy_from(staged, stream=first)
    kernels["late"].launch(x, 9, grid=1, stream=first)
    second.wait(end := first.record())
    staged.copy_from(x, stream=second)
    assert FAKE or not (end.done or second.done)
    second.synchronize()
    assert end.done and second.done and 0 < end.seconds_since(start) < 10
    assert np.from_dlpack(staged).tolist() == [1 if FAKE else 9, 1, 1, 1]
    with refused("type-mismatch", "shape (3,)"):
        x.copy_from(ONES[:3])


@fake_only
def test_copy_between_gpus(gpu):
    other = tsuba.device("cuda:1").alloc((3, 4), "f32")
    other.copy_from(gpu.upload(MATRIX))
    assert tsuba.gather(other).tolist() == MATRIX.tolist()


@fake_only
def test_a_crash_points_to_checked_runs(gpu):
    x = gpu.upload(ONES)
    libcuda().fakeFailNextWait(700)
    with refused("device-fault", "checked=True"):
        tsuba.gather(x)


@real_only
@pytest.mark.parametrize("memory", ["device", "pinned", "unified"])
def test_gather_and_free_wait_for_any_stream(gpu, kernels, memory):
    x, stream = gpu.upload(ONES, memory=memory), gpu._copy_stream
    kernels["late"].launch(x, 5, grid=1, stream=stream)
    assert tsuba.gather(x)[0] == 5
    other = gpu.stream()
    kernels["late"].launch(x, 6, grid=1, stream=other)
    x.free()
    assert other.done
    gpu.synchronize()


def test_gather_keeps_nesting(gpu):
    pair = collections.namedtuple("Pair", "left right")
    box = dataclasses.make_dataclass("Box", ["item"], frozen=True)
    x = gpu.upload(ONES)
    found = tsuba.gather(collections.OrderedDict(a=[pair(x, "text"), (x, 3)], b=box(x), c=ONES))
    assert type(found) is collections.OrderedDict and found["c"] is ONES
    assert found["a"][0].left is found["a"][1][0] is found["b"].item
    assert (found["b"].item.tolist(), found["a"][0].right, found["a"][1][1]) == ([1] * 4, "text", 3)


def test_gather_reads_strided_foreign_arrays(gpu):
    window = Window(gpu.upload(MATRIX), 32, (3, 2), (-16, 8))
    assert tsuba.gather(window).tolist() == MATRIX[::-1, ::2].tolist()


def test_upload_takes_host_tensors(gpu):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(MATRIX, dtype=torch.bfloat16, requires_grad=True)
    for each in (tensor.T, tensor[0, 0], tensor[:0], tensor[:1, 1]):
        found = tsuba.gather(gpu.upload(each))
        assert (found.dtype, found.tolist()) == (ml_dtypes.bfloat16, each.tolist())
