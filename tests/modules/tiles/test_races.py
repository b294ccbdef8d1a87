"""A build trusts the tile library inside a block. So its kernels are proved here, and others are still searched."""

import pytest

import tsuba
from tests.modules.support import ROOT
from tests.modules.tiles.forms import imitated, source_of
from tsuba import races
from tsuba.build.passes import check_unit
from tsuba.build.unit import Unit
from tsuba.races.tiles import is_all_tiles
from tsuba.target import Target

PARAMS = ["a: const_view<f32, 2>", "c: view<f32, 2>"]
TARGETS = {"gemm": [80], "window": ["90a"], "attention": [], "softmax": []}


def kernel_of(source, sm):
    (unit := Unit.of_text(source, "source")).verdicts.waits = True
    kernel, *_ = check_unit(unit, [target := Target.named(f"sm_{sm}")]).kernels
    assert not unit.report.failed
    return kernel.variants[target]


@pytest.mark.parametrize(("name", "sm"), [(name, sm) for name, usual in TARGETS.items() for sm in imitated(*usual)])
def test_the_examples_are_proved_whole(name, sm):
    kernel = kernel_of((ROOT / f"examples/packages/tiles/src/{name}.ts").read_text("utf-8"), sm)
    assert is_all_tiles(kernel) and races.analyse(kernel).verdict == "none"


@pytest.mark.parametrize(
    "body",
    [
        "let own = 0; inThreads(({ thread }) => { own = thread; }); if (own > 99999) store(c, load(a));",
        "store(c, load(a).map((x) => x + threadIdxX()));",
        "syncthreads(); store(c, load(a));",
    ],
)
def test_code_for_threads_ends_the_trust(body):
    assert not is_all_tiles(kernel_of(source_of(PARAMS, body, (8, 64)), 80))


@pytest.mark.parametrize(
    "body",
    [
        "const s = sharedArray<f32>(1); inThreads(({ thread }) => { s[0] = thread; }); store(c, full(c, s[0]));",
        "const s = sharedArray<f32>(1); store(c, full(c, s[0]));",
    ],
)
def test_the_authors_own_shared_memory_is_searched(body):
    with pytest.raises(tsuba.TsubaError) as raised:
        tsuba.compile(source_of(PARAMS, body, (8, 64)), device="cpu")
    assert raised.value.code in ("race", "uninitialized")
