"""A wrong reduction, strip or index is an error on the author's line, in the author's terms."""

import numpy as np
import pytest

import tsuba
from tests.modules.tiles.trials import HEADER

MISTAKES = {
    "sum(load(x), 2);": "a tile has the axes 0 and 1, and not 2",
    "sum(fetch(x), 1);": "this takes a tile in registers",
    "argmax(load(x));": "a tile of several rows needs an axis",
    "reduce([load(x), zeros([4, 1])], (a, b) => a, [0, 0]);": "tiles of 4 by 64 and 4 by 1 cannot be combined",
    "reduce([load(x), load(x)], (a, b) => a, [0]);": "the identity has 1 members, and there are 2 tiles",
    "scan(strip(x), (a, b) => a + b, 0);": "`scan` takes a tile, and not a strip",
    "strip(x).mul(load(x));": "a strip goes with another strip or with a tile of one column",
    "load(x).mul(strip(x));": "this takes a tile in registers",
    "const rows = strip(out); store(out, rows); sum(rows);": "a tensor that the kernel has stored to since",
    "store(ids, sum(load(x), 1));": "a tile of 4 by 1 cannot be stored in a region of 1 by 64",
    "storeAdd(out, zeros([4, 8]));": "a tile of 4 by 8 cannot be stored in a region of 4 by 64",
    "zeros(x).add(1);": "`add` makes a new tile and changes nothing",
    "gather(ids, load(x));": "indices are integers, and these are f32",
    "gather(x, load(ids));": "named by a tile of one column, and this one is 1 by 64",
    "scatter(out, load(columnOf(ids)), zeros([8, 64]));": "a tile of 8 by 64 cannot be stored in a region of 4 by 64",
    "load(tileOf(x, [0, 0], [64, 4096]));": "a tile of 64 by 4096 f32 does not fit in registers",
    "scan(load(ids), (a, b) => 0.5 * a + b, 0);": "this tile is combined in u32, and the function gives a float",
}


def source_of(lines):
    return f"""{HEADER}export const probe = tileKernel(
      {{ name: "probe", tile: [4, 64], over: (x) => x.shape }},
      (x: const_view<f32, 2>, ids: view<u32, 1>, out: view<f32, 2>) => {{
        {lines}
      }},
    );"""


@pytest.mark.parametrize("line", MISTAKES)
def test_the_error_is_on_the_authors_line(line):
    source = source_of(line)
    with pytest.raises(tsuba.TsubaError) as caught:
        tsuba.compile(source, device="cpu")
    number = source[: source.index(line)].count("\n") + 1
    assert caught.value.code == "tile" and MISTAKES[line] in str(caught.value)
    assert str(caught.value).startswith(f"source.ts:{number}:") and "@tsuba/tiles" not in str(caught.value)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("load(ids).map((id) => id / 2);", "ambiguous-conversion"),
        ("load(ids).update((id) => id / 2.5);", "type-mismatch"),
    ],
)
def test_no_fraction_is_dropped_unasked(line, code):
    with pytest.raises(tsuba.TsubaError) as caught:
        tsuba.compile(source_of(line), device="cpu")
    assert caught.value.code == code


def test_a_grid_that_leaves_tiles_out_is_refused():
    kernel, x = tsuba.compile(source_of("store(out, load(x));"), device="cpu").probe, np.ones((9, 64), "f4")
    ids, out = np.zeros(1, "u4"), 0 * x
    with pytest.raises(tsuba.TsubaError, match="needs a block for each tile") as caught:
        kernel.launch(x, ids, out, grid=2)
    assert not out.any() and caught.value.file == "source.ts"
    kernel.launch(x, ids, out, grid=7)
    assert out.all()
