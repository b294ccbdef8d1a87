"""Which launches a kernel's checks refuse. The checks are worked out directly, so nothing is compiled."""

from functools import cache

import pytest

from tests.ir.support import checked_kernel
from tests.sources import source_of
from tsuba import races
from tsuba.runtime.python import formulas

PARAMS = "x: const_ptr<u32>, a: global_ptr<u32>, b: global_ptr<u32>, n: u32, m: u32"
START = "const t = threadIdxX(), i = blockIdxX() * blockDimX() + t;"


@cache
def analysed(body, block=64):
    return races.analyse(checked_kernel(source_of(PARAMS, f"{START}\n{body}", block)))


def refusal(found, n=100, m=100, grid=(2, 1, 1), block=(64, 1, 1), shift=1 << 20):
    """Its code. `b` starts `shift` elements after `a`."""
    assert found.error is None
    facts = {"argument": [1 << 30, 2 << 30, (2 << 30) + 4 * shift, n, m], "length": [1 << 16] * 3}
    facts |= {"grid": grid, "block": block}
    for check in found.checks:
        if not eval(formulas.source_of(check["holds"], lambda kind, at: str(facts[kind][at])), dict(formulas.NAMES)):
            return check["code"]
    return None


@pytest.mark.parametrize(
    "body, racing, sound",
    [
        ("if (i < n) a[i >> 1] = 1;", {}, {"n": 1}),
        ("if (i < n) a[i] += a[i ^ 1];", {}, {"n": 1}),
        ("const row = i / m; if (i < n) a[(row * 2 * m + i % m + 1) >> 1] = 1;", {"m": 7}, {"n": 1}),
        ("const row = i / m; if (row < n) a[row * n + i % m] = 1;", {"n": 20, "m": 21}, {"n": 21, "m": 21}),
        ("if (i < n && x[i] > 3) a[0] += 1;", {}, {"n": 1}),
        ("if (i < n) { const v = a[n - 1 - i]; syncwarp(); a[i] = v; }", {}, {"n": 20}),
        ("const id: u32 = i; if (id < n) a[id] = 1;", {"grid": (2**26 + 1, 1, 1)}, {"grid": (2**26, 1, 1)}),
        ("for (let r = 0; r < 8; r++) a[((t >> 3) * 8 + r) * m + blockIdxX() * 8 + (t & 7)] = 1;", {"m": 15}, {}),
        ("threadfence(); if (i < n) a[i >> 1] = 1; threadfence();", {}, {"n": 1}),
        ("if (t === 0) while (atomicLoad(b) === 0) {} syncthreads(); if (i < n) a[i >> 1] = 1;", {}, {"n": 1}),
        ("if (t === 0) { a[i] = 1; if (atomicAdd(b, 1) === gridDimX() - 1) a[1] = a[0]; }", {}, {"grid": (1, 1, 1)}),
    ],
)  # fmt: skip
def test_only_the_launch_that_races_is_refused(body, racing, sound):
    assert (refusal(analysed(body), **racing), refusal(analysed(body), **sound)) == ("race", None)


def test_rows_by_warps_take_only_blocks_whose_warps_are_counted():
    found = analysed(
        "const row = blockIdxX() * (blockDimX() / 32) + warpId(); if (row < n) a[row * 32 + laneId()] = 1;", None
    )
    assert found.verdict == "none"
    assert [refusal(found, block=block) for block in ((96, 1, 1), (48, 1, 1), (32, 2, 1))] == [None, "race", "race"]
    assert refusal(found, block=(48, 1, 1), grid=(1, 1, 1)) is None


@pytest.mark.parametrize(
    "body, in_place",
    [
        ("if (i < n) b[i] = a[i];", None),
        ("if (i < n) b[i] = a[i + 1];", "race"),
        ("if (i < n) b[i] = a[x[i]];", "race"),
        ("if (i < n) { a[i] = 1; atomicAdd(b, 1); }", "race"),
        ("if (i < n) { if (a[i] !== x[i]) atomicAdd(b, 1); a[i] = x[i]; }", "race"),
    ],
)
def test_two_parameters_in_one_buffer(body, in_place):
    found = analysed(body)
    assert found.verdict == "none" and refusal(found) is None
    assert (refusal(found, shift=0), refusal(found, shift=3)) == (in_place, "race")


@pytest.mark.parametrize(
    "body",
    [
        "if (x[i] === n) a[0] = i;",
        "a[x[i]] = i;",
        "if (i < n) a[m + i] = a[x[i]];",
        "const pivot = x[0]; if (i !== pivot) a[i] -= a[pivot];",
        "if (x[i] % 2 === 0) a[i] = a[i + 1];",
        "if (t === 0) { while (atomicCAS(b, 0, 1, { order: 'acquire' }) !== 0) {} a[0] += 1; atomicStore(b, 0); }",
    ],
)
def test_data_that_may_keep_a_promise_is_no_witness(body):
    assert (analysed(body).verdict, refusal(analysed(body)), refusal(analysed(body), m=0)) == ("unknown", None, None)


@pytest.mark.parametrize("test", ["v > 5 && v < 3", "(v as f32) * (v as f32) < 0", "(v | 1) === 2"])
def test_a_write_that_no_data_leads_to_is_not_counted(test):
    found = races.analyse(checked_kernel(source_of(PARAMS, f"const v = x[0]; if ({test}) a[0] = 1;", 64)))
    assert refusal(found) is None


def test_a_write_that_some_data_leads_to_is():
    found = analysed("if (x[i] === 12345 && x[i + 1] < n) a[i] = 1;")
    assert found.verdict == "none"
    assert [refusal(found, n=n, grid=(2, 2, 1)) for n in (0, 100)] == [None, "race"]


def test_a_partial_warp_is_refused_where_each_warp_takes_a_row():
    row = "const row = blockIdxX() * (blockDimX() >> 5) + (t >> 5);"
    found = analysed(f"{row} if (row < n) for (let c = t % 32; c < m; c += 32) a[row * m + c] = 1;", None)
    assert found.verdict == "none"
    assert [refusal(found, block=(threads, 1, 1)) for threads in (64, 80)] == [None, "race"]


def test_a_product_beyond_53_bits_refuses_nothing():
    found = analysed("if (i < n * m * n) a[i] = 1;")
    largest = 2**32 - 1
    assert [refusal(found, n=largest, m=largest), refusal(found, grid=(2, 2, 1))] == [None, "race"]
    assert "'floor'" not in repr(found.checks)


@pytest.mark.parametrize(
    "body, code",
    [
        ("s[t] = 1; syncwarp(); for (let w = 1; w < blockDimX(); w *= 2) a[i] += s[(t + w) % blockDimX()];", "race"),
        (
            "if (t < 32) s[t] = 1; syncthreads(); for (let w = 1; w < blockDimX(); w *= 2) a[i] += s[w];",
            "uninitialized",
        ),
    ],
)
def test_a_fault_that_needs_a_large_block_refuses_only_those(body, code):
    found = analysed(f"const s = sharedArray<u32>(1024); {body}", None)
    assert [refusal(found, block=(threads, 1, 1)) for threads in (16, 32, 128, 256)] == [None, None, code, code]


@pytest.mark.parametrize("body", ["a[x[i]] = 1;", "if (i < n) b[i] = a[i + 1];"])
def test_a_verdict_is_kept_until_a_line_moves(body, monkeypatch):
    first = analysed(body)
    with monkeypatch.context() as patch:
        patch.setattr(races, "Subject", None)
        again = analysed.__wrapped__(body)
    assert (again.verdict, again.checks, again.assumed_apart) == (first.verdict, first.checks, first.assumed_apart)
    assert first.unknown is None or again.unknown.later.span.text == first.unknown.later.span.text
    assert {check["line"] - 1 for check in analysed(f"\n{body}").checks} == {check["line"] for check in first.checks}
