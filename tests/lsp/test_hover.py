"""What a hover says, without the protocol."""

import pytest

from tests.lsp.client import position_in
from tests.workspaces import IMPORTS, kernel, write_workspace
from tsuba.check import observer
from tsuba.lsp.hover import hover
from tsuba.lsp.session import Session
from tsuba.lsp.units import Document

MODULE = """
const TILE = 4 * 8;
const SHAPE = { rows: 2, steps: [1, 2.5], name: "a`b" };
const double = (given: u32): u32 => given * 2;
const triple = (fixed: u32): u32 => fixed * 3;
function late(): u32 { let count = 0; count += threadIdxX(); return count; }
function unused(never: u32): u32 { return never; }
"""
BODY = """
const thread = threadIdxX();
const half = n / TILE;
const tile = sharedArray<f32>(TILE);
const own = localArray<f32>(2);
own[half % 2] = out[thread];
let sum = 0;
let moved = n;
out[moved] = 1;
for (let step = 0; step < n; step++) sum += out[step];
if (thread < 4) moved = 0;
out[moved + 1] = sum + SHAPE.rows + own[0];
const pair = { left: n, right: thread };
tile[pair.left] = out[pair.right];
syncthreads();
out[double(n) + double(thread) + triple(1) + triple(2) + late()] = tile[0];
out[0] = missing;
"""
TEXT = IMPORTS + MODULE + kernel(BODY, params="out: global_ptr<f32>, n: u32")
TEXT += kernel("out[triple(5)] = 1;", "second")


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    path = write_workspace(tmp_path_factory.mktemp("hover").resolve()) / "src/main.ts"
    document = Document(path.as_uri(), path, path, TEXT, 1)
    session = Session()

    def tell(marked):
        at = position_in(TEXT, marked)
        found = hover(session.observe([document], document, at.line + 1), at.line + 1, at.character + 1)
        return found and found.markdown

    return tell


@pytest.mark.parametrize(
    ("marked", "signature", "verdict"),
    [
        ("const |TILE", "TILE: number", "**Constant**: `32`"),
        ("n / TIL|E", "TILE: number", "**Constant**: `32`"),
        ("SHAPE.|rows", "SHAPE.rows: number", "**Constant**: `2`"),
        (
            "|SHAPE.rows",
            "SHAPE: { rows: number, steps: number[2], name: string }",
            '**Constant**: `` { rows: 2, steps: [1, 2.5], name: "a`b" } ``',
        ),
        ("|out: global_ptr<f32>, n", "out: global_ptr<f32>", "**Uniform**"),
        ("const |half", "half: u32", "**Uniform**"),
        ("const |thread", "thread: u32", "**Varies** between the threads of a block, as"),
        ("thread = |threadIdxX", "threadIdxX(): u32", "**Varies**"),
        ("const |tile", "tile: f32[32]", "It lies in shared memory."),
        ("const |own", "own: f32[2]", "**Varies**"),
        ("let |sum", "sum: f32", "**Uniform**"),
        ("|sum +=", "sum: f32", "**Uniform**"),
        ("let |step", "step: u32", "**Uniform**"),
        ("out|[step]", "out[step]: f32", "**Uniform**"),
        ("out|[thread]", "out[thread]: f32", "**Varies**"),
        ("let |moved", "moved: u32", "**Varies**"),
        ("[|moved]", "moved: u32", "**Uniform**"),
        ("[|moved + 1]", "moved: u32", "**Varies**"),
        ("const |pair", "pair: { left: u32, right: u32 }", "**Varies**"),
        ("pair.|left", "pair.left: u32", "**Uniform**"),
        ("|given * 2", "given: u32", "**Varies** between the threads of a block in some"),
        ("|fixed * 3", "fixed: u32", "**Constant** in each use: `1`, `2`, `5`"),
        ("|triple(2)", "triple(…): u32", "**Constant**: `6`"),
        ("let |count", "count: u32", "**Varies** between the threads of a block, as"),
    ],
)
def test_type_and_verdict(told, marked, signature, verdict):
    assert told(marked).startswith(f"```ts\n{signature}\n```\n\n{verdict}")


@pytest.mark.parametrize("marked", ["return |never", "|missing", "|syncthreads();", "|for (", "const |double"])
def test_it_is_silent_where_it_knows_nothing(told, marked):
    assert told(marked) is None


def test_it_says_when_it_has_not_examined_every_kernel(told, monkeypatch):
    monkeypatch.setattr(observer, "_MOST_STATEMENTS", 1)
    assert told("|fixed * 3").endswith("`1`, `2`\n\nMany kernels use this, and only the first were examined.")
