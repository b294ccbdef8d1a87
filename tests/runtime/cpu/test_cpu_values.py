"""The CPU gives the GPU's bits. Each test runs on a GPU too, where there is one."""

import ctypes
import ctypes.util
import platform

import ml_dtypes
import numpy as np
import pytest

from tests.sources import DEVICES, probe, run
from tsuba.intrinsics.floats import FAST, FLOATS, MATH

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INDEX = "const i = blockIdxX() * blockDimX() + threadIdxX();\n"


def same(got, expected):
    """Bit for bit, except for the payloads of NaN."""
    got, expected = np.asarray(got).astype(np.float64), np.asarray(expected).astype(np.float64)
    return np.all(
        (np.isnan(got) & np.isnan(expected)) | ((got == expected) & (np.signbit(got) == np.signbit(expected)))
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_every_half_and_every_tie(name, dtype, device):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    widened = probe(f"a: const_ptr<{name}>, out: global_ptr<f32>", INDEX + "out[i] = a[i];", 256, device=device)
    assert same(run(widened, halves, np.zeros(1 << 16, np.float32), grid=256)[1], halves)

    count = int(np.array(np.inf, dtype).view(np.uint16))
    low = halves[:count].astype(np.float64)
    high = np.append(low[1:], 2 * low[-1] - low[-2])
    bits, ties = np.arange(count), (low + high) / 2
    body = INDEX + "near[i] = singles[i];\nonce[i] = doubles[i];"
    params = f"singles: const_ptr<f32>, doubles: const_ptr<f64>, near: global_ptr<{name}>, once: global_ptr<{name}>"
    narrowed, out = probe(params, body, 128, device=device), np.zeros(count, dtype)
    for toward, expected in ((0, bits), (ties, bits + bits % 2), (np.inf, bits + 1)):
        singles = np.nextafter(ties.astype(np.float32), np.float32(toward))
        *_, near, once = run(narrowed, singles, -np.nextafter(ties, toward), out, out, grid=count // 128)
        assert np.array_equal(near.view(np.uint16), expected)
        assert np.array_equal(once.view(np.uint16), expected | 0x8000)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("source", ["f32", "f64"])
def test_conversions_saturate(source, device):
    names = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
    dtypes = [np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in names]
    edges = [sign * 2.0**power for power in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
    x = np.array([*edges, 0.9, -0.9, np.inf, -np.inf, np.nan], f"f{int(source[1:]) // 8}")
    x = np.concatenate([x, np.nextafter(x, 0)])
    params = ", ".join([f"x: const_ptr<{source}>", *(f"to_{name}: global_ptr<{name}>" for name in names)])
    kernel = probe(params, INDEX + "".join(f"to_{name}[i] = x[i] as {name};" for name in names), x.size, device=device)
    for got in run(kernel, x, *(np.zeros(x.size, dtype) for dtype in dtypes))[1:]:
        limits = np.iinfo(got.dtype)
        assert got.tolist() == [int(min(max(v, limits.min), limits.max)) if v == v else 0 for v in x.tolist()]


@pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])
@pytest.mark.parametrize("device", DEVICES)
def test_floats(device, checked):
    body = """
      const product = x[0] * x[0];
      out[0] = product - x[1];
      out[1] = x[0] * x[0] - x[1];
      out[2] = Math.min(x[2], -x[2]);
      out[3] = Math.max(-x[2], x[2]);
      out[4] = Math.max(x[0], x[3]);
      out[5] = x[4] + x[4];
      atomicAdd(addr(out, 6), x[4]);
      const tile = sharedArray<f32>(1);
      tile[0] = x[4];
      atomicAdd(addr(tile, 0), x[4]);
      out[7] = tile[0];
      atomicMin(addr(out, 8), -x[2]);
      atomicMax(addr(out, 9), x[3]);
      out[10] = 1;
      reinterpret<u32>(out)[10] += 1;
      out[11] = out[10];"""
    x = np.array([1 + 2**-12, 1 + 2**-11, 0, np.nan, 2**-140], np.float32)
    kernel = probe("x: const_ptr<f32>, out: global_ptr<f32>", body, device=device, checked=checked)
    expected = [0, 2**-24, -0.0, 0, np.nan, 2**-139, 0, 2**-139, -0.0, np.nan, 1 + 2**-23, 1 + 2**-23]
    assert same(run(kernel, x, np.zeros(12, np.float32))[1], expected)


@pytest.mark.skipif(platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc", reason="sets MXCSR by glibc")
def test_subnormals_survive_a_host_that_flushes_them():
    kernel, x = probe("x: global_ptr<f32>", "x[blockIdxX()] *= 2;"), np.full(16, 1, np.uint32).view(np.float32)
    libm, usual = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint * 8)()
    libm.fegetenv(usual)
    libm.fesetenv((ctypes.c_uint * 8)(*usual[:7], usual[7] | 0x8040))
    try:
        kernel.device.configure(threads=16)  # More than any test has started, so that new ones inherit the mode.
        kernel.launch(x, grid=16)
        assert not (x * 1).view(np.uint32).any()
    finally:
        libm.fesetenv(usual)
        kernel.device.configure()
    assert x.view(np.uint32).tolist() == [2] * 16


@pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])
@pytest.mark.parametrize("device", DEVICES)
def test_warps_of_a_ragged_block(device, checked):
    rows = {
        "laneId() + 100 * warpId()": lambda t: t % 32 + 100 * (t // 32),
        "shfl(t, 3, { width: 8 })": lambda t: t // 8 * 8 + 3,
        "shfl(t, 20)": lambda t: 20 if t < 32 else t,
        "shfl(t, 40)": lambda t: t,
        "shflUp(t, 3, { width: 16 })": lambda t: t - 3 if t % 16 >= 3 else t,
        "shflDown(t, 5)": lambda t: t + 5 if t % 32 < 27 and t + 5 < 48 else t,
        "(shflXor((t as u64) << 40, 2) >> 40) as u32": lambda t: t ^ 2,
        "ballot(t % 2 === 1)": lambda t: 0xAAAAAAAA if t < 32 else 0xAAAA,
        "(warpAll(t < 40) ? 2 : 0) + (warpAny(t === 40) ? 1 : 0)": lambda t: 2 if t < 32 else 1,
        "t % 32 < 4 ? ballot(true, { mask: 15 }) : 0": lambda t: 15 if t % 32 < 4 else 0,
        "syncthreadsCount(t < 35)": lambda t: 35,
        "(syncthreadsAnd(t < 47) ? 2 : 0) + (syncthreadsOr(t === 47) ? 1 : 0)": lambda t: 1,
    }
    if checked:
        del rows["shfl(t, 20)"]  # It is reported, as the last warp lacks that lane.
    body = "const t = (threadIdxZ() * 3 + threadIdxY()) * 8 + threadIdxX();\n"
    body += "".join(f"out[{48 * row} + t] = {text};\n" for row, text in enumerate(rows))
    kernel = probe("out: global_ptr<u32>", body, None, device=device, checked=checked)
    (out,) = run(kernel, np.zeros((len(rows), 48), np.uint32), block=(8, 3, 2))
    assert dict(zip(rows, out.tolist(), strict=True)) == {text: list(map(f, range(48))) for text, f in rows.items()}


@pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])
def test_active_mask_follows_branches_and_exits(checked):
    body = """
      const t = threadIdxX();
      if (t >= 24) return;
      if (t % 2 === 0) out[t] = activeMask();
      let n: u32 = t;
      while (n > 1) n = n % 2 === 0 ? n >> 1 : 3 * n + 1;
      out[32 + t] = activeMask() + n - n;"""
    (out,) = run(probe("out: global_ptr<u32>", body, 32, checked=checked), np.zeros(64, np.uint32))
    assert out[:24:2].tolist() == [0x555555] * 12 and out[32:56].tolist() == [0xFFFFFF] * 24


@pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])
@pytest.mark.parametrize("device", DEVICES)
def test_variables_keep_their_values_across_waits(device, checked):
    body = """
      const t = threadIdxX(), kept = localArray<u32>(4), into = addr(kept, 1), pair = loadVec(out, 2 * t, 2);
      let carried = t;
      rounds: for (let i: u32 = 0; i < n; i++) {
        const fresh = localArray<u32>(2);
        fresh[i % 2] += carried;
        switch (i % 3) {
          case 0: carried += shflXor(carried, 1); continue rounds;
          case 1: syncthreads();
          default: into[i % 3] += fresh[0] + fresh[1];
        }
        let k = 0;
        do { syncwarp(); carried += k; } while (++k < 3);
      }
      out[2 * t] = carried + pair[0];
      out[2 * t + 1] = kept[2] + 3 * kept[3] + pair[1];"""
    t = np.arange(64)
    carried, kept = t.copy(), np.zeros((3, 64), int)
    for i in range(7):
        kept[i % 3] += carried
        carried = carried + (3 if i % 3 else carried[t ^ 1])
    kernel = probe("out: global_ptr<u32>, n: u32", body, 64, device=device, checked=checked)
    out, _ = run(kernel, np.ones((64, 2), np.uint32), 7)
    assert np.array_equal(out.T, [carried + 1, kept[1] + 3 * kept[2] + 1])


@pytest.mark.parametrize("device", DEVICES)
def test_atomics_from_every_core(device):
    body = INDEX + """
      atomicAdd(addr(words, 0), 1);
      atomicSub(addr(words, 1), 2);
      atomicMax(addr(words, 2), i);
      atomicMin(addr(words, 3), -(i as i64));
      atomicOr(addr(words, 4), (1 as i64) << (i % 40));
      atomicXor(addr(words, 5), i);
      atomicAdd(addr(sums, 0), 0.5);
      if (i % 128 === 0) atomicAdd(addr(halves, 1), 1);"""  # fmt: skip
    kernel = probe("words: global_ptr<i64>, sums: global_ptr<f64>, halves: global_ptr<f16>", body, 128, device=device)
    n = 1 << 17
    words, sums, halves = run(kernel, np.zeros(6, np.int64), np.zeros(1), np.zeros(2, np.float16), grid=n // 128)
    assert [*words, *sums, *halves] == [n, -2 * n, n - 1, 1 - n, 2**40 - 1, 0, n / 2, 0, n // 128]


def test_every_float_function_runs():
    functions = [each for each in FLOATS + FAST + MATH if each.evaluate]
    operands = [[1.5 if each.name == "Math.acosh" else 0.625, 0.25, 3][: len(each.params)] for each in functions]
    for name, dtype in (("f32", np.float32), ("f64", np.float64)):
        calls = []
        for each, xs in zip(functions, operands, strict=True):
            arguments = ", ".join(f"(one * {x}) as {each.accepts[0] if each.accepts else name}" for x in xs)
            calls.append(f"out[{len(calls)}] = {each.name}({arguments});")
        out, _ = run(probe(f"out: global_ptr<{name}>, one: {name}", "\n".join(calls)), np.zeros(len(calls), dtype), 1)
        assert out == pytest.approx(
            [each.evaluate(*xs) for each, xs in zip(functions, operands, strict=True)], rel=1e-6
        )


@pytest.mark.parametrize("guard", ["if (i >= n) return;\nout[i] += 1;", "if (i < n) out[i] += 1;\nout[i + 512] += 2;"])
def test_blocks_inside_on_and_past_the_edge(guard):
    kernel = probe("out: global_ptr<u32>, n: u32", INDEX + guard, 128)
    for n in (0, 1, 128, 300, 512):
        out, _ = run(kernel, np.zeros(1024, np.uint32), n, grid=4)
        assert out.tolist() == [1] * n + [0] * (512 - n) + [0 if "return" in guard else 2] * 512


@pytest.mark.parametrize(
    ("guard", "passes"),
    [
        ("if (i <= n) out[i] = 1;", lambda i: i <= 300),
        ("if (i > n) return; out[i] = 1;", lambda i: i <= 300),
        ("if (i >= n) out[i] = 1;", lambda i: i >= 300),
        ("if (i < n) return; out[i] = 1;", lambda i: i >= 300),
        ("if (((blockIdxX() * 0xffffffc0 + threadIdxX()) as u32) < n) out[i] = 1;", lambda i: i % 128 >= i // 128 * 64),
        ("const end = n + 2 * threadIdxX(); if (i < end) out[i] = 1;", lambda i: i < 300 + 2 * (i % 128)),
        ("if (i < out.length - n) out[i] = 1;", lambda i: i < 212),
    ],
)
def test_the_last_thread_speaks_for_its_block_only_where_it_can(guard, passes):
    out, _ = run(probe("out: global_ptr<u32>, n: u32", INDEX + guard, 128), np.zeros(512, np.uint32), 300, grid=4)
    assert out.tolist() == [passes(i) for i in range(512)]
