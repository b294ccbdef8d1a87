"""`atomicAddVec`, and `isAligned`, which lets a kernel use vectors on arrays that may start anywhere."""

import re

import ml_dtypes
import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, probe, run, source_of
from tests.tensorcore.support import build_for_cuda

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64, "i32": np.int32}
PARAMS = ", ".join(f"{name}s: global_ptr<{name}>" for name in TYPES)
COUNTS = {name: [count for count in (1, 2, 4, 8) if count * np.dtype(of).itemsize <= 16] for name, of in TYPES.items()}
# For each count, every thread adds -1, 0, 1, ... to eight elements. The shared array's sums go to the next eight.
ADDITIONS = "\n".join(
    f"""{{ const kept = sharedArray<{name}>(8), i = threadIdxX();
    kept[i] = 0; syncthreads();
    for (const count of {counts}) for (const at of unroll(0, 8, count)) {{
      const values = unroll(at, at + count).map((k) => k - 1);
      atomicAddVec(addr({name}s, at), values);
      atomicAddVec(addr(kept, at), values);
    }}
    syncthreads(); atomicAddVec(addr({name}s, 8 + i), [kept[i]]); }}"""
    for name, counts in COUNTS.items()
)


def ptx_of(source, sm):
    files = build_for_cuda(source, sm)
    return "".join(text.decode() for path, text in files.items() if path.endswith(".ptx") and "general" not in path)


def assert_sums(kernel):
    results = run(kernel, *(np.zeros(16, of) for of in TYPES.values()), grid=1)
    for counts, got in zip(COUNTS.values(), results, strict=True):
        assert got.astype(float).tolist() == [8 * len(counts) * (k - 1) for k in range(8)] * 2


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("device", DEVICES)
def test_every_type_and_count_adds_up(device, checked):
    assert_sums(probe(PARAMS, ADDITIONS, block=8, device=device, checked=checked))


@pytest.mark.gpu
def test_the_forms_for_older_cards_add_up(monkeypatch):
    monkeypatch.setattr("tsuba.check.elaborate.context.World.target_has", lambda world, sm, specific=False: sm < 90)
    assert_sums(probe(PARAMS, ADDITIONS + "// Not the build that the cache may hold.", block=8, device="cuda"))


@pytest.mark.parametrize("sm, vectors, swaps", [(75, 0, True), (90, 12, False)])
def test_a_target_gets_its_widest_additions(sm, vectors, swaps):
    ptx = ptx_of(source_of(PARAMS, ADDITIONS, 8), sm)
    assert len(re.findall(r"red\.\S*\.v\d\.", ptx)) == vectors
    assert ("cas.b32" in ptx, "add.noftz.f16x2" in ptx) == (swaps, True)


@pytest.mark.parametrize("checked", [False, True])
def test_an_addition_keeps_to_its_array_and_its_alignment(checked):
    body = "atomicAddVec(addr(sums, at[0]), [1, 2, 3, 4]);"
    kernel = probe("sums: global_ptr<f32>, at: const_ptr<u32>", body, checked=checked)
    for index, code in (2, "misaligned"), (8, "out-of-bounds"):
        with pytest.raises(tsuba.TsubaError) as raised:
            run(kernel, np.zeros(10, "f4"), np.array([index], "u4"))
        assert raised.value.code == code


def test_a_plain_access_races_with_any_element_of_an_addition():
    body = "const s = sharedArray<f32>(4); if (threadIdxX()) atomicAddVec(s, [1, 2, 3, 4]); else s[3] = 0;"
    with pytest.raises(tsuba.TsubaError) as raised:
        probe("", body, block=2)
    assert raised.value.code == "race"


COPY = """const i = threadIdxX() * 4, line = x.row(blockIdxX()), n = line.shape[0];
    if (isAligned(line, 16) && line.strides[0] === 1 && i + 4 <= n) {
      line.loadVec(i, 4).forEach((value, k) => out.set(blockIdxX(), i + k, -value));
    } else for (let k = i; k < Math.min(i + 4, n); k++) out.set(blockIdxX(), k, line.get(k));"""


NUMBERS = np.arange(1, 37, dtype="f4").reshape(4, 9)


def assert_vectors_where_aligned(kernel, numbers, start=0):
    """`numbers` lie `start` elements past a multiple of 16 bytes."""
    out, expected = kernel.device.alloc((4, 9), "f32"), NUMBERS.copy()
    kernel.launch(numbers, out, grid=4)
    expected[[(start + 9 * row) % 4 == 0 for row in range(4)], :8] *= -1
    assert tsuba.gather(out).tolist() == expected.tolist()


def shifted(start, device):
    torch = pytest.importorskip("torch")
    return torch.zeros(start + 36, device=device)[start:].view(4, 9).copy_(torch.from_numpy(NUMBERS))


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("device", DEVICES)
def test_a_kernel_that_asks_takes_an_array_at_any_address(device, checked):
    kernel = probe("x: const_view<f32, 2>, out: view<f32, 2>", COPY, 3, "", device, checked)
    for start in range(5):
        assert_vectors_where_aligned(kernel, shifted(start, device), start)


def test_the_question_proves_the_vectors_under_it_and_no_others():
    params = "x: const_view<f32, 1>, out: global_ptr<f32>"
    body = "if (isAligned(x, 16) && x.strides[0] === 1 && x.shape[0] >= 8) out[0] = x.loadVec(4, 4)[1];"
    assert "atom" not in ptx_of(source_of(params, body), 80)  # A guard would record its fault with one.
    kernel = probe(params, body.replace("16", "8"))
    out = kernel.device.alloc(1, "f32")
    with pytest.raises(tsuba.TsubaError) as raised:
        kernel.launch(shifted(2, "cpu").view(-1), out, grid=1)
        tsuba.gather(out)
    assert raised.value.code == "misaligned"
