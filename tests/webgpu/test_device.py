"""The wgpu device in Python."""

import subprocess
import sys

import numpy as np
import pytest

import tsuba
from tests.sources import IMPORTS, probe, run


def refusal(call, *arguments, **options):
    with pytest.raises(tsuba.TsubaError) as caught:
        call(*arguments, **options)
    return caught.value.code, str(caught.value)


@pytest.mark.parametrize("size", [0, 1, 6, 17])
def test_copies_of_any_size(gpu, size):
    data = np.arange(size, dtype="u1") + 1
    copy = gpu.alloc(size, "u8")
    copy.copy_from(gpu.upload(data), stream=gpu.stream())
    assert tsuba.gather(copy).tolist() == data.tolist()
    on_cpu = tsuba.device("cpu").alloc(size, "u8")
    on_cpu.copy_from(copy)
    assert tsuba.gather(on_cpu).tolist() == data.tolist()


def test_every_kind_of_argument(gpu):
    params = "out: global_ptr<f32>, a: u8, b: bool, c: i16, d: i64, e: { h: f16; pair: [i8, bf16] }, unused: f64, "
    params += "v: view<i32, 2>, none: global_ptr<f32> | null, some: const_ptr<f32> | null"
    values = (
        "a, b ? 1 : 0, c, (d >> 32) as i32, e.h, e.pair[0], e.pair[1], v.get(1, 2), none ? 1 : 0, some ? some[0] : 0"
    )
    body = "".join(f"out[{at}] = {each};" for at, each in enumerate(values.replace("1, 2", "1,2").split(", ")))
    given = 200, True, -300, -(2**35), {"h": 1.5, "pair": (-7, 0.25)}, 0.1, np.arange(6, dtype="i4").reshape(2, 3)
    out = run(probe(params, body, device=gpu), np.zeros(10, "f4"), *given, None, np.full(1, 9, "f4"))[0]
    assert out.tolist() == [200, 1, -300, -8, 1.5, -7, 0.25, 5, 0, 9]


def test_the_launch_gives_the_block(gpu):
    body = "out[threadIdxY() * blockDimX() + threadIdxX()] = blockDimY() * 100 + shflXor(threadIdxX(), 1);"
    kernel = probe("out: global_ptr<u32>", body, None, device=gpu)
    assert run(kernel, np.zeros(6, "u4"), block=(2, 3))[0].tolist() == [301, 300] * 3
    assert run(kernel, np.zeros(4, "u4"), block=4)[0].tolist() == [101, 100, 103, 102]


def test_a_grid_longer_than_one_dispatch(gpu):
    kernel = probe("out: global_ptr<u32>", "out[blockIdxX()] = gridDimX() - blockIdxX();", device=gpu)
    np.testing.assert_array_equal(run(kernel, np.zeros(70000, "u4"), grid=70000)[0], np.arange(70000, 0, -1))


def test_two_parameters_may_be_one_buffer(gpu):
    body = "a[0] = 5; b[1] = c[0] + 1; a[2] = a === b ? c[1] : -1;"
    kernel = probe("a: global_ptr<i32>, b: global_ptr<i32>, c: global_ptr<i32>", body, device=gpu)
    x, y = (gpu.upload(np.zeros(3, "i4")) for _ in range(2))
    kernel.launch(x, x, x, grid=1)
    assert tsuba.gather(x).tolist() == [5, 6, 6]
    kernel.launch(x, y, y, grid=1)
    assert [each.tolist() for each in tsuba.gather([x, y])] == [[5, 6, -1], [0, 1, 0]]


def test_one_buffer_with_two_kinds_of_access_is_refused_by_name(gpu):
    kernel = probe("bins: global_ptr<u32>, keys: global_ptr<u32>", "atomicAdd(addr(bins, keys[0]), 1);", device=gpu)
    x = gpu.upload(np.zeros(4, "u4"))
    code, message = refusal(kernel.launch, x, x, grid=1)
    assert code == "aliasing" and "`keys` and `bins`" in message


@pytest.mark.parametrize(
    "limit",
    [
        "maxComputeWorkgroupStorageSize",
        "maxStorageBuffersPerShaderStage",
        "maxStorageBufferBindingSize",
        "maxComputeWorkgroupSizeX",
        "maxComputeInvocationsPerWorkgroup",
    ],
)
def test_a_limit_of_the_adapter_is_named(gpu, monkeypatch, limit):
    gpu.synchronize()
    monkeypatch.setitem(gpu.limits, "".join(f"-{each.lower()}" if each.isupper() else each for each in limit), 0)
    kernel = probe("out: global_ptr<u32>", "out[0] = ballot(true);", device=gpu)
    code, message = refusal(run, kernel, np.zeros(1, "u4"))
    assert code == "capability" and limit in message and "`probe`" in message


def test_mistakes_are_caught_before_anything_runs(gpu):
    spec = '{ name: "k", block: 2, grid: (_, n) => n / 2, expects: (_, n) => n % 2 === 0 }'
    body = "(out: global_ptr<u32>, n: u32) => { out[blockIdxX() * 2 + threadIdxX()] = n; }"
    kernel = tsuba.compile(f"{IMPORTS}export const k = kernel({spec}, {body});", device=gpu).k
    x = gpu.upload(np.zeros(5, "u4"))
    kernel.launch(x, 4)
    assert tsuba.gather(x).tolist() == [4, 4, 4, 4, 0]
    assert refusal(kernel.launch, x, 3)[0] == "expects"
    assert refusal(kernel.launch, np.zeros(4, "u4"), 4)[0] == "device-mismatch"
    assert refusal(gpu.alloc, 4, "u32", memory="pinned")[0] == "capability"
    assert refusal(gpu.alloc, 2**33, "u8")[0] == "out-of-memory"
    x.free()
    assert refusal(kernel.launch, x, 4)[0] == "use-after-free"


def test_without_wgpu_the_error_says_what_to_install():
    code = "import sys, tsuba; sys.modules['wgpu'] = None; tsuba.devices(); tsuba.device('webgpu')"
    assert "pip install 'wgpu" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
