"""A mistake with tiles is an error on the author's line, in the author's terms."""

import pytest

from tests.modules.support import ROOT, needs_tsc, tsc
from tests.modules.tiles.forms import source_of
from tests.tensorcore.support import build_for_cuda
from tsuba import TsubaError

PARAMS = ["a: const_view<f16, 2>", "b: const_view<bf16, 2>", "c: view<f32, 2>"]
MISTAKES = {
    "dot(zeros<f16>([64, 32]), zeros<f16>([64, 32]));": "a tile of 64 by 32 cannot be multiplied by one of 64 by 32",
    "dot(fetch(a), fetch(b));": "a tile of f16 cannot be multiplied by one of bf16",
    "zeros([32, 64]).addDot(fetch(a), fetch(a));": "a product of 64 by 64 cannot be added to a tile of 32 by 64",
    "zeros<f16>(c).addDot(fetch(a), fetch(a));": "products of f16 are added up in f32",
    "zeros(c).add(zeros([64, 2]));": "tiles of 64 by 64 and 64 by 2 do not fit together",
    "store(c, zeros([8, 8]));": "a tile of 8 by 8 cannot be stored in a region of 64 by 64",
    "store(c, fetch(a));": "this takes a tile in registers",
    "zeros([512, 512]);": "a tile of 512 by 512 f32 does not fit in registers",
    "fetch(tileOf(a, [0, 0], [256, 256]));": "take 128 KiB up to here, and this target has 98",
    "fetch(tileOf(a, [0, 0], [8, 12]));": "12 of f16 are 24",
    "tileOf(a, [0], [8, 8]);": "this view has 2 dimensions",
    "const part = zeros(c).slice([60, 0], [8, 8]);": "does not lie in a tile of 64 by 64",
    "store(c.slice(8), fetch(c).load());": "cannot `stream` or `fetch` a tensor that it also stores to",
    "let at = 0; stream(4, () => [tileOf(a, [at, 0])]).forEach(() => { at += 64; });": "several steps ahead",
    "let at = 0; stream(4, () => [tileOf(a, [at++, 0])]).forEach(() => {});": "several steps ahead",
    "const x = fetch(a); inThreads(() => { x.load(); });": "inside a closure that each thread runs",
    "let total: f32 = 0; store(c, zeros(c).map((x) => (total += x)));": "elements cannot change `total`",
    "const seen = { most: 0.5 }; zeros(c).update((x) => { seen.most = x; return x; });": "cannot change `seen_most`",
    "zeros(c).update((x, row) => { c.set(row, 0, x); return x; });": "elements cannot change memory",
    "dot(tileOf(a), a);": "a product takes tiles",
    "zeros([top, 8]);": "a tile's sizes are constants",
    "stream(4, () => tileOf(a)).forEach(() => {});": "gives an array of regions",
    "forRowsWhere(full<bool>([64, 1], true), () => store(c, zeros(c)));": "a store takes all rows",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_the_error_is_on_the_authors_line(line):
    source = source_of(PARAMS, line, (64, 64))
    with pytest.raises(TsubaError) as caught:
        build_for_cuda(source, 120)
    number = source[: source.index(line)].count("\n") + 1
    assert caught.value.code == "tile" and MISTAKES[line] in str(caught.value)
    assert str(caught.value).startswith(f"source.ts:{number}:") and str(caught.value).count("error[") == 1
    assert "@tsuba/tiles" not in str(caught.value)


@needs_tsc
def test_tsc_checks_shapes_and_types():
    assert tsc(cwd=ROOT / "tests/modules/tiles/shapes").stdout == ""
