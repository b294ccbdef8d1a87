"""The run-time's means for collective and asynchronous intrinsics, each tried in the place of a fence."""

import numpy as np
import pytest

import tsuba
from tests.sources import source_of
from tsuba.intrinsics import INTRINSICS, Until

RUNTIME = "_self.block->runtime"
COPY = f"*(unsigned*)_shared = 7, {RUNTIME}->access_later(_self, _shared, 4, ts::writes, {{site}}, 1, 1)"
FLAG = "_self.block->counters, ts::Scope::block"


@pytest.fixture
def launch(monkeypatch, no_race_prover):
    def run(body, first, second="0", *, effect="memory", block=64, cluster=1):
        """`first()` and `second()` in the body run the C++ given."""
        for name, cpu, kind in (("threadfenceBlock", first, effect), ("threadfenceSystem", second, "memory")):
            monkeypatch.setitem(INTRINSICS, name, INTRINSICS[name]._replace(cpu=cpu, effect=kind))
        top = "const first = () => threadfenceBlock(), second = () => threadfenceSystem();"
        source = source_of("out: global_ptr<u32>", f"const t = threadIdxX();\n{body}", block, top)
        source = source.replace('"probe"', f'"probe", cluster: [{cluster}, 1, 1]')
        out = np.zeros(512, np.uint32)
        try:
            tsuba.compile(source, device="cpu", checked=True).probe.launch(out, grid=cluster)
        except tsuba.TsubaError as error:
            return error.code
        return out[-1]

    return run


@pytest.mark.parametrize(("partner", "expected"), [(127, 1), (128, "race")])
def test_a_warpgroup_meets(launch, partner, expected):
    body = f"out[t] = 1;\nfirst();\nif (t === 0) out[511] = out[{partner}];"
    meet = "ts::meet(_self, {site}, ts::Group::warpgroup, true, nullptr)"
    assert launch(body, meet, effect="warp", block=256) == expected


@pytest.mark.parametrize(("group", "expected"), [("cluster", 41), ("block", "race")])
def test_a_cluster_meets_and_shares_memory(launch, group, expected):
    body = """
      const tile = sharedArray<u32>(1);
      tile[0] = 0;
      first();
      if (blockIdxX() === 1) second();
      first();
      if (blockIdxX() === 0) out[511] = tile[0];"""
    meet = f"ts::meet(_self, {{site}}, ts::Group::{group}, true, nullptr)"
    remote = f"*(unsigned*)(_shared - 1024) = 41, {RUNTIME}->access(_self, _shared - 1024, 1, 4, ts::writes, {{site}})"
    assert launch(body, meet, remote, effect="barrier", block=1, cluster=2) == expected


@pytest.mark.parametrize(
    ("between", "expected"),
    [("if (t === 0) second();\nsyncthreads();", 7), ("syncthreads();", "race"), ("if (t === 0) second();", "race")],
)
def test_a_copy_is_ordered_by_its_wait_alone(launch, between, expected):
    body = f"const tile = sharedArray<u32>(1);\nif (t === 0) first();\n{between}\nif (t === 9) out[511] = tile[0];"
    assert launch(body, COPY, f"{RUNTIME}->await(_self, 1, 1)") == expected


@pytest.mark.parametrize(("producer", "expected"), [(63, 7), (64, "deadlock")])
def test_a_thread_waits_until_a_copy_is_delivered(launch, producer, expected):
    body = f"""
      const tile = sharedArray<u32>(1);
      if (t === {producer}) first();
      second();
      if (t === 0) out[511] = tile[0];"""
    start = f"{COPY}, {RUNTIME}->deliver(_self, 1, 1, {FLAG}), _self.block->counters[0] = 1"
    wait = Until(f"_self.block->counters[0] && ({RUNTIME}->acquire(_self, {FLAG}), true)")
    assert launch(body, start, wait) == expected


@pytest.mark.parametrize("body", ["if (t < 8) first();", "if (t < 8) first();\nelse first();"])
def test_a_barrier_that_the_compiler_cannot_see_diverge(launch, body):
    meet = "ts::meet(_self, {site}, ts::Group::block, true, nullptr)"
    assert launch(body, meet, effect="warp") == "divergent-barrier"
