"""What a hover says, without the protocol."""

import pytest

from tests.lsp.client import position_in
from tests.workspaces import IMPORTS, kernel, write_workspace
from tsuba.check import observer
from tsuba.lower.forms import Lowering
from tsuba.lsp import safety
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


SAFE = (
    IMPORTS
    + """\
import type { i32, u64 } from "@tsuba/gpu/types.js";
import { blockIdxX, storeVec, unchecked } from "@tsuba/gpu/lang.js";
const look = (from: const_ptr<f32>, id: u32): f32 => from[id];
"""
)
SAFE += kernel(
    """const i = blockIdxX() * 32 + threadIdxX(), last = n - 1, four = threadIdxX() * 4;
const tile = sharedArray<f32>(128), counts = [n + 1, n + 2];
tile[four] = unchecked(table)[i];
if (i < n && big > 0) out[i] = look(table, ids[i]) + tile[3];
counts[n % 2] += 1;
if (last + ids[3] < ids[0] * ids[1] * ids[2]) storeVec(out, ids[1] % n, [1, 2]);
for (const k of unroll(3)) out[k] = pairs[counts[0]].y;""",
    params="table: const_ptr<f32>, ids: const_ptr<u32>, pairs: const_ptr<{ x: f32; y: f32 }>, "
    "out: global_ptr<f32>, n: u32, big: u64",
)


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    return teller(tmp_path_factory.mktemp("hover"), TEXT)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    return teller(tmp_path_factory.mktemp("safety"), SAFE)


def test_a_routine_works_on_the_host(tmp_path):
    text = IMPORTS + 'import { routine } from "@tsuba/gpu/lang.js";\n' + kernel()
    text += 'export const r = routine({ name: "r" }, (out: global_ptr<f32>, n: u32) => {\n'
    tell = teller(tmp_path, text + "const half = n / 2, two = 2;\ntwice.launch({ grid: half * two }, out); });")
    assert "**On the host**" in tell("const |half") and "**Constant**: `2`" in tell("half * |two")


def teller(folder, text):
    path = write_workspace(folder.resolve()) / "src/main.ts"
    document = Document(path.as_uri(), path, path, text, 1)
    session = Session()

    def tell(marked):
        at = position_in(text, marked)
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
        ("let |step", "step: integer", "**Uniform**"),
        ("out|[step]", "out[step]: f32", "**Uniform**"),
        ("out|[thread]", "out[thread]: f32", "**Varies**"),
        ("let |moved", "moved: integer", "**Varies**"),
        ("[|moved]", "moved: integer", "**Uniform**"),
        ("[|moved + 1]", "moved: integer", "**Varies**"),
        ("const |pair", "pair: { left: u32, right: u32 }", "**Varies**"),
        ("pair.|left", "pair.left: u32", "**Uniform**"),
        ("|given * 2", "given: u32", "**Varies** between the threads of a block in some"),
        ("|fixed * 3", "fixed: u32", "**Constant** in each use: `1`, `2`, `5`"),
        ("|triple(2)", "triple(…): u32", "**Constant**: `6`"),
        ("let |count", "count: integer", "**Varies** between the threads of a block, as"),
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


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("|four = ", "four: integer"),
        ("|four = ", "**Exact**: it never wraps. A bit operator takes it as `u32`."),
        ("|four = ", "**Range**: 0 to 124.\n\n**Width**: 32 bits in the fast form."),
        ("|counts = ", "counts: integer[2]"),
        ("const |i", "**Range**: 0 to 68,719,476,703.\n\n**Width**: 32 bits in the fast form, where a check makes"),
        ("out[|i]", "**Range**: 0 to 4,294,967,294.\n\n**Width**: 32 bits in the fast form."),
        ("|last = ", "**Range**: -1 to 4,294,967,294."),
        ("|big: u64", "**Range**: 0 to 2^64 - 1.\n\n**Width**: 64 bits in the fast form."),
        ("|n: u32, big", "**Range**: 0 to 2^32 - 1."),
        ("() |* 32", "blockIdxX() * 32: integer"),
        ("|* ids[2]", "**Guarded**: the kernel tests that the product fits 64 bits."),
        ("|% n,", "**Checked at launch**: `n >= 1`, so that the divisor is not zero."),
        ("tile|[four]", "**Proved**: in every launch, the write stays inside the shared array `tile`."),
        ("tile|[3]", "**Proved**: in every launch, the read stays"),
        ("out|[i]", "**Checked at launch**: `n <= out.length`, so that the write stays inside `out`."),
        ("out|[k]", "`out.length >= 3` and 2 more like it, so that"),
        ("from|[id]", "**Guarded**: the kernel tests that the read stays inside `table`."),
        ("= |look(", "**Guarded**: the kernel tests that the read stays inside `table`."),
        ("pairs|[counts", "the read stays inside `pairs`"),
        ("(table)|[i]", "**Vouched for**: only a checked run tests that the read stays inside `table`."),
        (") |storeVec(", "storeVec(…): void"),
        (") |storeVec(", "**Guarded**: the kernel tests that the write of `out` is aligned."),
    ],
)
def test_range_width_and_safety(analysed, marked, words):
    assert words in analysed(marked)


def test_a_kernel_with_an_error_or_of_great_size_is_not_analysed(told, analysed, monkeypatch):
    assert "Range" not in told("const |thread")
    monkeypatch.setattr(safety, "_MOST_STATEMENTS", 3)
    assert analysed("const |i").endswith("`tsuba prove` lists its guards.")


def test_typing_runs_no_analysis(tmp_path, monkeypatch):
    monkeypatch.delattr(Lowering, "form")
    path = write_workspace(tmp_path.resolve()) / "src/main.ts"
    text = IMPORTS + kernel("out[threadIdxX()] = out[32] * 2;")
    session, documents = Session(), [Document(path.as_uri(), path, path, text, 1)]
    assert len(list(session.refresh(documents))) == 1
    assert session.diagnostics(documents) == {}
