"""Each fault is reported with its code, at a line marked `// here`, and with the facts that locate it."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, marked_lines, probe, run, source_of
from tsuba.lower.sites import FAULTS


class Case(NamedTuple):
    code: str
    says: str
    body: str
    block: object = 1
    grid: object = 1
    top: str = ""


PARAMS = "out: global_ptr<u32>, zero: u32"
"""`out` has 64 zeros."""

ANYWHERE = {
    "past the end": Case(
        "out-of-bounds", "write at index 64 of `out`, whose length is 64, by thread (0, 0, 0) of block (0, 2, 0)",
        "if (threadIdxX() === 0) out[blockIdxY() * 32] = 1; // here", 32, (1, 3),
    ),
    "before the start": Case("out-of-bounds", "read at index -1 of", "out[0] = out[(zero as i32) - 1]; // here"),
    "index that wraps back in": Case(
        "out-of-bounds", "index 4294967296 of", "const big = zero + 65536;\nout[big * big] = 1; // here"
    ),
    "address that wraps back in": Case("out-of-bounds", "`out`", "out[((zero as u64) + 1) << 62] = 1; // here"),
    "unsigned index below zero": Case("out-of-bounds", "index -1 of", "addr(out, 8)[zero - 9] = 1; // here"),
    "overflow": Case("overflow", "product", "const big = zero + 2 ** 22;\nout[0] = (big * big * big) % 7; // here"),
    "negative exponent": Case("out-of-range", "power -1", "out[0] = 2 ** (zero - 1); // here"),
    "vector over the end": Case(
        "out-of-bounds", "index 6 of the shared array `tile`, whose length is 6",
        "const tile = sharedArray<u32>(6);\nstoreVec(tile, zero + 4, [1, 2, 3, 4]); // here",
    ),
    "local array": Case(
        "out-of-bounds", "index 4 of the local array `few`",
        "const few = localArray<u32>(4);\nfew[zero + 4] = 1; // here\nout[0] = few[zero];",
    ),
    "table": Case(
        "out-of-bounds", "whose length is 3", "out[0] = PRIMES[zero + 3]; // here",
        top="const PRIMES: u32[] = [2, 3, 5];",
    ),
    "into the next row": Case(
        "out-of-bounds", "index 2 is outside an array, whose length is 2",
        "const rows = [[zero, zero], [zero, zero]];\nout[0] = rows[zero][zero + 2]; // here",
    ),
    "through a chosen pointer": Case(
        "out-of-bounds", "index 4 of the shared array `small`",
        "const small = sharedArray<u32>(4), large = sharedArray<u32>(8);\nlet p = addr(large, 0);\n"
        "for (let i = 0; i < zero + 2; i++) {\n  p[4] = 1; // here\n  p = addr(small, 0);\n}",
    ),
    "in a helper": Case(
        "out-of-bounds", "called from source.ts:6:", "put(addr(out, 60), zero + 4);",
        top="function put(p: global_ptr<u32>, i: u32): void { p[i] = 1; } // here\n",
    ),
    "atomic": Case("out-of-bounds", "`atomicAdd` at index 64", "atomicAdd(addr(out, zero + 64), 1); // here"),
    "loop test": Case("out-of-bounds", "index 64", "let i = zero;\nwhile (out[i] === 0) i++; // here\nout[0] = i;"),
    "before a barrier": Case(
        "out-of-bounds", "thread (64, 0, 0)", "out[threadIdxX()] = 1; // here\nsyncthreads();", 96
    ),
    "while others spin": Case(
        "out-of-bounds", "index 64",
        "if (blockIdxX() === 1) {\n  out[zero + 64] = 1; // here\n  atomicStore(addr(out, 0), 1);\n}\n"
        "while (atomicLoad(addr(out, 0)) === 0) {}", 1, 4,
    ),
    "vector": Case("misaligned", "index 2 of `out`", "out[0] = loadVec(out, zero + 2, 4)[0]; // here"),
    "wider type": Case("misaligned", "write", "reinterpret<u64>(addr(out, zero + 1))[0] = 1; // here"),
    "assertion": Case(
        "assertion", "assertion failed: {thread} is 100%, in thread (3, 0, 0)",
        'assert(threadIdxX() !== 3, "{thread} is 100%"); // here', 8,
    ),
    "values in an assertion": Case(
        "assertion", "assertion failed: -3 of 0.1, true, odd 18446744073709551615 1e-7, in thread (3, 0, 0)",
        "const t = threadIdxX(), all = (zero - 1) as u64, d = zero as f64, parity = t % 2 ? 'odd' : 'even';\n"
        "console.assert(t !== 3, `${-t} of ${d + 0.1}, ${t > 0}, ${parity}`, all, d + 1e-7); // here", 8,
    ),
    "quotient": Case("division-by-zero", "division by zero", "out[0] = 7 / zero; // here"),
    "rounded quotient": Case("division-by-zero", "division", "out[0] = ceilDiv(7, zero); // here"),
    "lazy remainder": Case("division-by-zero", "remainder", "out[0] = out[1] === 0 && 7 % zero > 1 ? 1 : 2; // here"),
}  # fmt: skip

ON_THE_CPU = {
    "two writes": Case("race", "index 5 of `out`", "out[5] = threadIdxX(); // here", 2),
    "two blocks": Case("race", "by thread (0, 0, 0) of block (1, 0, 0)", "out[0] += 1; // here", 1, 2),
    "read that comes first": Case(
        "race", "The earlier read",
        "const tile = sharedArray<u32>(64);\ntile[threadIdxX()] = 1; // here\n"
        "out[threadIdxX()] = tile[63 - threadIdxX()]; // here", 64,
    ),
    "lanes of one warp": Case(
        "race", "index 1", "out[threadIdxX()] = 1; // here\nconst x = shflXor(zero, 1);\n"
        "out[32 + threadIdxX()] = out[threadIdxX() ^ 1] + x; // here", 32,
    ),
    "syncwarp across warps": Case(
        "race", "`out`", "out[threadIdxX()] = 1; // here\nsyncwarp();\nassert(out[threadIdxX() ^ 32] < 2); // here", 64
    ),
    "reader that is neither first nor last": Case(
        "race", "earlier read, by thread (32, 0, 0)",
        "const t = threadIdxX();\nif (t % 32 === 0) assert(out[0] === 0); // here\n"
        "if (t === 0 || t === 64) atomicAdd(addr(out, 1), 1, { order: 'release' });\n"
        "if (t === 95) {\n  while (atomicLoad(addr(out, 1)) < 2) {}\n  out[0] = 1; // here\n}", 96,
    ),
    "bytes under a word": Case(
        "race", "index 0", "if (threadIdxX() === 0) out[0] = 1; // here\nelse reinterpret<u8>(out)[3] = 1; // here", 2
    ),
    "plain read of an atomic sum": Case(
        "race", "`atomicAdd`",
        "const old = atomicAdd(addr(out, 0), 1); // here\nif (threadIdxX() === 31) out[1] = out[0] + old; // here", 32,
    ),
    "relaxed flag": Case(
        "race", "index 1",
        "if (blockIdxX() === 0) {\n  out[1] = 7; // here\n  atomicStore(addr(out, 0), 1, { order: 'relaxed' });\n"
        "} else {\n  while (atomicLoad(addr(out, 0)) === 0) {}\n  out[2] = out[1]; // here\n}", 1, 2,
    ),
    "write after the release": Case(
        "race", "index 1",
        "if (blockIdxX() === 0) {\n  atomicStore(addr(out, 0), 1);\n  out[1] = 7; // here\n"
        "} else {\n  while (atomicLoad(addr(out, 0)) === 0) {}\n  out[2] = out[1]; // here\n}", 1, 2,
    ),
    "fence of one block": Case(
        "race", "index 1",
        "if (blockIdxX() === 0) {\n  out[1] = 7; // here\n  threadfenceBlock();\n  atomicExch(addr(out, 0), 1);\n"
        "} else {\n  while (atomicLoad(addr(out, 0)) === 0) {}\n  out[2] = out[1]; // here\n}", 1, 2,
    ),
    "atomics of one block": Case("race", "scope", "atomicAdd(addr(out, 0), 1, { scope: 'block' }); // here", 1, 2),
    "spin on a plain load": Case(
        "race", "index 0", "if (threadIdxX() === 0) while (out[0] === 0) {} // here\nelse out[0] = 1; // here", 2
    ),
    "shared memory": Case(
        "uninitialized", "index 3 of the shared array `tile`",
        "const tile = sharedArray<u32>(8);\nif (threadIdxX() < 3) tile[threadIdxX()] = 1;\nsyncthreads();\n"
        "out[threadIdxX()] = tile[threadIdxX()]; // here\nsyncthreads();", 8,
    ),
    "what another block left": Case(
        "uninitialized", "block (1, 0, 0)",
        "const tile = sharedArray<u32>(8);\nif (blockIdxX() === 0) tile[0] = 1;\n"
        "out[blockIdxX()] = tile[zero]; // here", 1, 2,
    ),
    "counter never zeroed": Case(
        "uninitialized", "`atomicAdd`", "const count = sharedArray<u32>(1);\natomicAdd(addr(count, 0), 1); // here", 8
    ),
    "false promise": Case(
        "divergent-barrier", "`uniform`", "if (uniform(threadIdxX() < 4)) syncthreads(); // here", 8
    ),
    "half a warp shuffles": Case(
        "divergent-warp", "lane 16",
        "let x = threadIdxX();\nif (x < 16) x = shflXor(x, 16); // here\nout[threadIdxX()] = x;", 32,
    ),
    "a lane that the block lacks": Case(
        "divergent-warp", "lane 16", "out[threadIdxX()] = shflXor(threadIdxX(), 16 + zero); // here", 48
    ),
    "warp split by a barrier": Case(
        "divergent-warp", "thread (16, 0, 0)",
        "if (threadIdxX() < 16) out[threadIdxX()] = ballot(true); // here\nsyncthreads(); // here", 32,
    ),
    "two shuffles": Case(
        "divergent-warp", "`shfl`",
        "const t = threadIdxX();\nif (t < 16) out[t] = shfl(t, 0); // here\nelse out[t] = shfl(t, 1); // here", 32,
    ),
    "lane outside its mask": Case("divergent-warp", "leaves out lane 16", "syncwarp({ mask: 0xffff }); // here", 32),
    "flag never set": Case(
        "deadlock", "none of the 96 running threads", "while (atomicLoad(addr(out, 0)) === 0) {} // here", 32, 3
    ),
    "lock never released": Case(
        "deadlock", "block (1, 0, 0)",
        "let tries = zero, pause = zero + 1;\nwhile (atomicCAS(addr(out, 0), 0, 1) !== 0) { // here\n"
        "  tries++;\n  if (pause < 64) pause *= 2;\n}\nout[1 + blockIdxX()] = tries;", 1, 2,
    ),
    "semaphore with no room": Case(
        "deadlock", "waits for ever",
        "while (atomicAdd(addr(out, 0), 1) >= zero) atomicSub(addr(out, 0), 1); // here", 4,
    ),
    "barrier before the flag": Case(
        "deadlock", "thread (0, 0, 0)",
        "if (threadIdxX() === 0) while (atomicLoad(addr(out, 0)) === 0) {} // here\nsyncthreads();\n"
        "atomicStore(addr(out, 0), 1);", 64,
    ),
}  # fmt: skip


def expect_fault(case, device):
    source = source_of(PARAMS, case.body, case.block, case.top)
    kernel = tsuba.compile(source, device=device, checked=True).probe
    with pytest.raises(tsuba.TsubaError) as caught:
        run(kernel, np.zeros(64, np.uint32), 0, grid=case.grid)
    message = str(caught.value)
    assert caught.value.code == case.code, message
    assert caught.value.line in marked_lines(source), message
    assert case.says in message
    assert {int(line) for line in re.findall(r"  at \S+:(\d+):\d+", message)} == set(marked_lines(source)), message


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ANYWHERE)
def test_fault_on_any_device(name, device):
    expect_fault(ANYWHERE[name], device)


@pytest.mark.usefixtures("no_race_prover")
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_fault_on_the_cpu(name):
    expect_fault(ON_THE_CPU[name], "cpu")


@pytest.mark.parametrize("device", DEVICES)
def test_what_only_looks_like_a_fault(device):
    body = """
      const end = addr(out, 64), tile = sharedArray<u32>(4), past = addr(tile, zero + 4);
      tile[3] = 0;
      past[-1] = 1;
      end[-1] = tile[3];
      out[zero - (zero + 3) + 4] = 2;
      out[2] = zero > 0 ? out[100] / zero : 3;
      out[3] = zero !== 0 && 7 % zero === 0 ? 0 : 4;
      for (let p = addr(out, 4); p !== addr(out, 6); p = addr(p, 1)) p[0] = 5;
      if (missing !== null) missing[0] = 1;"""
    kernel = probe(f"{PARAMS}, missing: global_ptr<u32> | null", body, device=device, checked=True)
    out, *_ = run(kernel, np.zeros(64, np.uint32), 0, None)
    assert [*out[:7], out[63]] == [0, 2, 3, 4, 5, 5, 0, 1]


@pytest.mark.parametrize("device", DEVICES)
def test_the_device_is_usable_after_a_fault(device):
    kernel = probe("out: global_ptr<u32> | null, i: u32", "out![i] = 7;", device=device, checked=True)
    for _ in range(2):
        with pytest.raises(tsuba.TsubaError, match="null or empty") as caught:
            run(kernel, None, 1)
        assert caught.value.code == "out-of-bounds"
        assert run(kernel, np.zeros(2, np.uint32), 1)[0].tolist() == [0, 7]


@pytest.mark.parametrize("device", DEVICES)
def test_each_index_of_a_view_is_checked(device):
    kernel = probe("v: view<f32, 2>, j: i32", "v.set(1, j, 1);", device=device, checked=True)
    for j in (3, -1):
        with pytest.raises(tsuba.TsubaError, match=f"index {j} is outside dimension 1 of `v`, whose length is 3"):
            run(kernel, np.zeros((4, 3), np.float32), j)


def test_view_with_negative_strides():
    kernel = probe("v: view<f32, 2>, i: u32, j: u32", "v.data[i * v.strides[0] + j * v.strides[1]] = 1;", checked=True)
    whole = np.zeros((4, 6), np.float32)
    kernel.launch(whole[::-1, 4:1:-1], 3, 2, grid=1)
    assert np.argwhere(whole).tolist() == [[0, 2]]
    for i, j in ((4, 0), (3, 3)):
        with pytest.raises(tsuba.TsubaError, match="`v`") as caught:
            kernel.launch(whole[::-1, 4:1:-1], i, j, grid=1)
        assert caught.value.code == "out-of-bounds"


def test_arguments_that_overlap_race():
    kernel = probe("a: global_ptr<u32>, b: global_ptr<u32>", "a[threadIdxX()] = b[threadIdxX()];", 8, checked=True)
    x = np.arange(16, dtype=np.uint32)
    kernel.launch(x, x, grid=1)
    kernel.launch(x[:8], x[8:], grid=1)
    with pytest.raises(tsuba.TsubaError) as caught:
        kernel.launch(x[1:], x, grid=1)
    assert caught.value.code == "race"


def test_new_buffers_are_followed_through_launches_and_copies():
    parts = "to: global_ptr<f32>, from: const_ptr<f32>, i: u32", "to[i] = from[i];"
    copy, cpu, ones = probe(*parts, checked=True), tsuba.device("cpu"), np.ones(4, np.float32)

    def is_defined(buffer, index):
        try:
            copy.launch(ones.copy(), buffer, index, grid=1)
        except tsuba.TsubaError as error:
            assert error.code == "uninitialized" and f"index {index} of `from`" in str(error)
            return False
        return True

    first, second, uploaded, lent, unchecked = (cpu.alloc(4, "f32") for _ in range(5))
    copy.launch(first, ones, 1, grid=1)
    second.copy_from(first)
    assert [is_defined(each, i) for each in (first, second) for i in range(3)] == [False, True, False] * 2
    uploaded.copy_from(ones)
    lent.numpy()[:] = 1
    probe(*parts).launch(unchecked, ones, 0, grid=1)
    assert all(is_defined(each, 0) for each in (uploaded, lent, unchecked))


@pytest.mark.usefixtures("no_race_prover")
def test_a_race_is_found_after_old_records_are_collected():
    body = """
      const tile = sharedArray<u32>(32), t = threadIdxX();
      if (t === 0 && blockIdxX() === 0) out[0] = 1;
      for (let i = 0; i < 50000; i++) { tile[t] = i; syncthreads(); }
      if (t === 0 && blockIdxX() === 2) out[1] = out[0];"""
    with pytest.raises(tsuba.TsubaError, match=r"earlier write, by thread \(0, 0, 0\) of block \(0, 0, 0\)"):
        run(probe("out: global_ptr<u32>", body, 32, checked=True), np.zeros(2, np.uint32), grid=3)


def test_the_messages_are_in_the_order_of_the_run_times_faults():
    header = (Path(tsuba.__file__).parent / "runtime/cpu/cpu_kernel.h").read_text()
    assert re.findall(r"\w+", re.search(r"enum Fault : unsigned \{(.*?)\}", header, re.DOTALL)[1])[1:] == list(FAULTS)
