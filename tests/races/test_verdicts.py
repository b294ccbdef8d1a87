"""Each kind of ordering, with a sound kernel and one that lacks it."""

import numpy as np
import pytest

import tsuba
from tests.ir.support import checked_kernel
from tests.sources import probe, source_of
from tsuba import races
from tsuba.races import solver

PARAMS = "x: const_ptr<u32>, out: global_ptr<u32>, n: u32"
START = "const s = sharedArray<u32>(128), t = threadIdxX(); let v: u32 = 0;"
COPIES = 'import { cpAsync, cpAsyncCommit, cpAsyncWait, namedBarrierSync } from "@tsuba/gpu/tensorcore.js";'

# Each is sound, and races without the text between the bars.
ORDERED = {
    "a barrier": "s[t] = 1; |syncthreads();| v = s[63 - t];",
    "the next round": "for (let k = 0; k < n; k++) { s[t] = k; syncthreads(); v += s[63 - t]; |syncthreads();| }",
    "a loop with no rounds": "s[t] = 1; for (let k = 0; k < n; k++) syncthreads(); |syncthreads();| v = s[63 - t];",
    "a branch": "s[t] = 1; if (n > 3) syncthreads(); |else syncthreads();| v = s[63 - t];",
    "a jump": "for (let k = 0; ; k++) { s[t] = k; syncthreads(); v += s[63 - t]; |syncthreads();| if (k > n) break; }",
    "a stride that halves": "s[t] = 1; syncthreads(); "
    "for (let w = 32; w > 0; w >>= 1) { if (t < w) s[t] += s[t + w]; |syncthreads();| }",
    "two buffers that swap": "let [a, b] = [addr(s, 0), addr(s, 64)]; a[t] = 1; "
    "for (let k = 0; k < n; k++) { |syncthreads();| b[t] = a[63 - t]; [a, b] = [b, a]; }",
    "swaps that data decides": "s[t] = x[t]; syncthreads(); for (let j = 1; j < 64; j *= 2) { "
    "const u = t ^ j; if (u > t && s[t] > s[u]) { const h = s[t]; s[t] = s[u]; s[u] = h; } |syncthreads();| }",
    "a warp": "s[t] = 1; |syncwarp();| v = s[t ^ 1];",
    "two warps": "s[t] = 1; syncwarp(); |syncthreads();| v = s[t ^ 32];",
    "a named barrier": "s[t] = 1; |namedBarrierSync(1 + (t >> 5), 32);| v = s[t ^ 1];",
    "a copy": "cpAsync(addr(s, t), addr(x, t), 1); cpAsyncCommit(); |cpAsyncWait(0);| syncthreads(); v = s[63 - t];",
    "an atomic": "if (t === 0) s[0] = 0; |syncthreads();| atomicAdd(addr(s, 0), 1);",
    "a vector": "if (t < 16) storeVec(s, t * 4, [1, 2, 3, 4]); |syncthreads();| v = s[t];",
}


def analysed(body, block=64, params=PARAMS, start=START):
    return races.analyse(checked_kernel(source_of(params, f"{start}\n{body}", block, COPIES)))


@pytest.mark.parametrize("name", ORDERED)
def test_only_the_sound_form_is_proved(name):
    before, order, after = ORDERED[name].split("|")
    assert analysed(before + order + after).verdict == "none"
    assert analysed(before + after).error.code == "race"


def test_only_the_lanes_that_name_a_row_of_a_matrix_count():
    top = 'import { ldmatrix } from "@tsuba/gpu/tensorcore.js";'
    body = "const s = sharedArray<f16>(256); s[threadIdxX()] = 1; syncthreads(); ldmatrix(addr(s, laneId() * 8), N);"
    one, two = (races.analyse(checked_kernel(source_of("", body.replace("N", count), 64, top))) for count in "12")
    assert (one.verdict, two.error.code) == ("none", "uninitialized")


def test_rows_of_a_block_are_different_threads():
    body = "const y = threadIdxY(); s[y * 32 + t] = 1; if (y === 0) v = s[32 + t];"
    assert analysed(body, (32, 2)).verdict == "found"


def test_the_message_has_the_threads_the_index_and_the_values():
    error = analysed("s[t] = 1;\nif (n === 3 && t === 0) out[0] = s[7];").error
    assert error.message == (
        "thread (7, 0, 0) writes index 7 of the shared array `s` on line 6, and thread (0, 0, 0) reads it on line 7, "
        "with nothing to order them, when `n` is 3"
    )
    assert "syncthreads()" in error.help and [note.span.line for note in error.notes] == [6]


def test_expects_rules_values_out():
    source = source_of(PARAMS, f"{START} s[t * n] = 1;", 64)
    assert races.analyse(checked_kernel(source)).verdict == "found"
    assert (
        races.analyse(checked_kernel(source.replace("name:", "expects: (x, out, n) => n > 0, name:"))).verdict == "none"
    )


@pytest.mark.parametrize(
    "body, reason",
    [
        ("out[x[t]] = t;", "an index depends on data"),
        ("if (t === 0) { s[0] = 1; atomicStore(out, 1); } if (t === 1 && atomicLoad(out) === 1) v = s[0];", "atomics"),
        ("if ((n as f32) * 0.5 < 0) out[0] = 1;", "whether they happen"),
    ],
)
def test_what_cannot_be_told_is_unknown(body, reason):
    found = analysed(body)
    assert found.verdict == "unknown" and reason in found.unknown.reason


def test_a_witness_does_not_make_distances_negative():
    body = """const d = sharedArray<f32>(64), i = t >> 3, j = t & 7; d[t] = given[t]; syncthreads();
      for (let k = 0; k < 8; k++) { const via = d[i * 8 + k] + d[k * 8 + j];
        if (via < d[t]) d[t] = via; syncthreads(); }"""
    assert analysed(body, params="given: const_ptr<f32>").verdict == "unknown"


def test_a_read_of_what_nobody_wrote():
    error = analysed("if (t < n) s[t] = 1; syncthreads(); v = s[t];").error
    assert error.code == "uninitialized" and "when `n` is" in error.message
    assert analysed("if (t === 0) s[n + 127] = 1; syncthreads(); v = s[127];").verdict == "none"  # Or it faults first.


def test_an_answer_is_asked_for_once(monkeypatch):
    body = ORDERED["a stride that halves"].replace("|", "")
    assert analysed(body).verdict == "none"
    monkeypatch.setattr(solver, "_Z3", None)
    assert analysed(body).verdict == "none"


def test_a_plain_kernel_needs_no_solver(monkeypatch):
    monkeypatch.setattr(solver.Solver, "solve", None)
    assert analysed("const i = blockIdxX() * 64 + threadIdxX(); if (i < n) out[i] = x[i];", start="").verdict == "none"


@pytest.fixture(scope="module")
def rows():
    body = "for (let c = threadIdxX(); c < n; c += 32) out[blockIdxX() * stride + c] = from[blockIdxX() * n + c];"
    return probe("from: global_ptr<u32>, out: global_ptr<u32>, n: u32, stride: u32", body, 32)


@pytest.mark.parametrize(
    "n, stride, grid, start, says",
    [
        (50, 50, 4, 500, None),
        (50, 0, 1, 500, None),
        (0, 0, (4, 2), 500, None),
        (50, 50, (0, 2), 500, None),
        (50, 50, 4, 0, None),
        (50, 49, 4, 500, "thread (17, 0, 0) of block (0, 0, 0) writes"),
        (50, 50, (4, 2), 500, "whatever `blockIdxY()` or `blockIdxZ()` is"),
        (50, 51, 4, 0, "Pass arrays that do not overlap."),
        (50, 50, 4, 1, "Pass arrays that do not overlap."),
    ],
)
def test_only_a_launch_that_races_is_refused(rows, n, stride, grid, start, says):
    memory = np.arange(1000, dtype=np.uint32)
    arguments = memory[:500], memory[start:], n, stride
    if says is None:
        rows.launch(*arguments, grid=grid)
        assert memory[start : start + n].tolist() == list(range(n)) or 0 in np.ravel(grid)
        return
    with pytest.raises(tsuba.TsubaError) as caught:
        rows.launch(*arguments, grid=grid)
    assert (caught.value.code, caught.value.line) == ("race", 5) and says in str(caught.value)
    assert (memory == np.arange(1000)).all()


def test_an_empty_view_is_no_witness_of_an_unwritten_read():
    body = """const group = Math.floor(x.shape[0] / 2);
      for (let key = t; key < given[0]; key += group * 64) v += x.get(0);
      s[t] = v; syncthreads(); v = s[63 - t];"""
    assert analysed(body, params="x: const_view<u32, 1>, given: const_ptr<i32>").error is None
