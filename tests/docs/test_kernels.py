"""The manual's kernels compile, and compute what their pages say. kernels/ has what their fragments need."""

import numpy as np
import pytest

import tsuba
from tests.docs.pages import HERE, block, filled
from tests.sources import DEVICES, run
from tests.tensorcore.support import build_for_cuda, need_hopper, product, whole_numbers
from tests.workspaces import write_workspace


def compiled(name, device, sm=None):
    source = filled(HERE / "kernels" / name)
    build_for_cuda(source, sm or 80)
    return tsuba.compile(source, sm=sm, device=device, checked=device == "cpu")


@pytest.mark.parametrize("device", DEVICES)
def test_language(device):
    kernels, x = compiled("language.ts", device), np.linspace(-3, 3, 1030, dtype="f4")
    np.testing.assert_array_equal(run(kernels.relu, x, len(x), grid=2)[0], np.maximum(x, 0))
    np.testing.assert_allclose(run(kernels.sigmoid, x, len(x), grid=2)[0], 1 / (1 + np.exp(-x)), rtol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_derivatives(device):
    kernel, x = tsuba.compile(block("language.md#derivatives ts"), device=device).siluBackward, np.linspace(-9, 9, 300)
    share = 1 / (1 + np.exp(-x))
    got = run(kernel, x.astype("f4"), np.full(300, 2, "f4"), grid=2)[1]
    np.testing.assert_allclose(got, 2 * share * (1 + x * (1 - share)), atol=2e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_safety(device):
    look_up = tsuba.compile(block("safety.md#safety ts"), device=device).lookUp
    table, ids = np.arange(50, dtype="f4"), np.arange(100, dtype="u4") // 2
    np.testing.assert_array_equal(run(look_up, table, ids, np.zeros(100, "f4"), 100, grid=None)[2], ids)
    faults = {"safety.md#safety text 1": (ids, 99), "safety.md#safety text 2": (ids + (np.arange(100) == 99), 100)}
    for key, (given, length) in faults.items():
        with pytest.raises(tsuba.TsubaError) as raised:
            run(look_up, table, given.astype("u4"), np.zeros(length, "f4"), 100, grid=None)
        assert str(raised.value).split() == block(key).split()


@pytest.mark.parametrize("device", DEVICES)
def test_library(device):
    kernels, rows = compiled("library.ts", device), np.ones((2, 16), "f2")
    np.testing.assert_array_equal(run(kernels.shortRows, rows, rows, grid=None)[1], rows / 16)
    assert run(kernels.parity, np.uint32([1, 3, 8]), np.uint32([0]), grid=None)[1] == [10]
    x = np.arange(1000, dtype="f4")
    np.testing.assert_array_equal(run(kernels.scale, x, x, 3.0, grid=None)[1], 3 * x)
    with pytest.raises(tsuba.TsubaError, match=r"x\.shape\[0\] === out\.shape\[0\]") as raised:
        run(kernels.scale, x, x[:4], 3.0, grid=None)
    assert raised.value.code == "expects"


@pytest.mark.parametrize("device", DEVICES)
def test_tensor_cores(device):
    need_hopper(device)
    kernels = compiled("tensor-cores.ts", device, "90a")
    assert run(kernels.tiles, np.float32([0]), 3, 5, 9)[0] == [1]
    q, k, v = (whole_numbers((64, 64), "f16", seed) for seed in range(3))
    out = run(kernels.fragments, q, k, v, np.zeros((64, 64), "f4"))[3]
    np.testing.assert_array_equal(out, product(product(q, k.T), v))
    run(kernels.maps, q)  # It has no result, and a checked run finds a wrong count of bytes.
    x = whole_numbers((61, 32), "f32")
    ring = tsuba.compile(block("tensor-cores.md#a-pipeline ts"), sm="90a", device=device, checked=device == "cpu")
    np.testing.assert_array_equal(run(ring.addColumns, x, np.zeros(32, "f4"))[1], x.sum(0))
    assert run(kernels.reverse, np.uint32([0b1101]))[0] == [0b1011 << 28]


def test_race_and_lock(tmp_path):
    package = write_workspace(tmp_path, files={"src/main.ts": filled(HERE / "kernels/testing.ts")})
    (package / "tsuba.json").write_text(block("workspace.md#tsubajson jsonc"))
    kernels = tsuba.load(package, device="cpu", checked=True)
    assert run(kernels.locked, np.uint32([0]), np.uint32([0]), grid=3)[1] == [12]
    places = np.arange(64, dtype="u4")
    assert run(kernels.scatter, places, np.zeros(64, "f4"))[1].all()
    with pytest.raises(tsuba.TsubaError) as raised:
        run(kernels.scatter, places % 40, np.zeros(64, "f4"))
    assert f"{raised.value}\n" == block("testing.md#debugging-a-race text")
