"""Each `// error: code` in refused/ is reported on its line, and nothing else is."""

import re
from pathlib import Path

import pytest

from tsuba import limits
from tsuba.resolve import locate

FILES = sorted((Path(__file__).parent / "refused").glob("*.ts"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_marked_lines(path, check):
    text = path.read_text("utf-8")
    lines = enumerate(text.split("\n"), 1)
    marked = {(number, found[1]) for number, line in lines if (found := re.search(r"// error: ([\w-]+)", line))}
    errors = [each for each in check(text)[1] if each.severity == "error"]
    reported = {(each.position.span.line, each.code): each.message for each in errors}
    assert {place: message for place, message in reported.items() if place not in marked} == {}
    assert marked - set(reported) == set()


def test_error_names_its_chain_of_calls(check):
    _, (error,) = check("""const inner = (p: const_ptr<f32>) => { p[0] = 1; };
        const outer = (p: const_ptr<f32>) => inner(p);
        kernel({ name: "k" }, (p: const_ptr<f32>): void => { outer(p); outer(p); });""")
    assert (error.code, error.position.span.line) == ("read-only", 1)
    assert [span.text for span in error.position.callers()] == ["inner(p)", "outer(p)"]


def test_arithmetic_in_a_size_warns_with_the_valid_form(check):
    _, (warning,) = check('const N = 4; kernel({ name: "k" }, (): void => { sharedArray<f16, (N + 1) * 2>(); });')
    assert (warning.severity, warning.code) == ("warning", "type-arithmetic")
    assert "sharedArray<f16>((N + 1) * 2)" in warning.help


@pytest.mark.parametrize(
    "top, body",
    [
        ("", "for (const i of unroll(60000)) for (const j of unroll(60000)) out[i] += j;"),
        ("const f = (n: number): number => f(n + 1);", "out[0] = f(0);"),
        ("const f = (x: f32, n: number): f32 => (n ? f(x, n - 1) + f(x + 1, n - 1) : x);", "out[0] = f(out[1], 40);"),
        ("function s() { let t = 'ab'; for (;;) t += t; } const S = s();", "out[0] = S.length;"),
        ("const A = new Float32Array(2 ** 30);", "out[0] = A[0];"),
    ],
    ids=["unrolling", "compile-time-recursion", "inlining", "string", "array"],
)
def test_runaway_input_meets_a_limit(top, body, check, monkeypatch):
    monkeypatch.setattr(limits, "MAX_KERNEL_STATEMENTS", 5_000)
    _, errors = check(f'{top} kernel({{ name: "k" }}, (out: global_ptr<f32>): void => {{ {body} }});')
    assert {each.code for each in errors} == {"limit"}


@pytest.mark.parametrize(
    "body, code, advice",
    [
        ("a[0] = a[1e2];", "type-mismatch", "exponent"),
        ("if (a[0] === -1) a[1] = 0;", "unsigned-compare", r"`\(-1 as u32\)`"),
        ("if (a[0] === ~0) a[1] = 0;", "ambiguous-conversion", "^[^-]*`0xffffffff`[^-]*$"),
        (
            "let x = a[0]; while (x !== 1) x = x % 2 ? 3 * x + 1 : x / 2;",
            "ambiguous-conversion",
            "x: i64.*x: u32` wraps",
        ),
        ("a[0] = 300 as u8;", "literal-range", "255, which is the greatest.*44, which is its low 8 bits"),
        ("const y: u32 = a[0] + 1e6;", "type-mismatch", "^an f32 rounds integers"),
    ],
    ids=["exponent", "minus-one", "all-ones", "collatz", "cast", "rounded"],
)
def test_help_leads_to_the_right_value(body, code, advice, check):
    _, (found,) = check(f'kernel({{ name: "k" }}, (a: global_ptr<u32>): void => {{ {body} }});')
    assert found.code == code
    assert re.search(advice, found.help)


LIBRARY = """import { kernel, sharedArray, staticAssert } from "@tsuba/gpu/lang.js";
import type { f32, global_ptr } from "@tsuba/gpu/types.js";
const even = (rows: number) => staticAssert(rows % 2 === 0, `${rows} rows cannot be halved`, "take an even number");
export const halve = (rows: number) => even(rows);
export const reserve = (count: number) => sharedArray<f32>(count);
export const made = (spare: number, body: (out: global_ptr<f32>) => void) =>
  kernel({ name: "k" }, (out: global_ptr<f32>): void => { reserve(spare)[0] = 0; body(out); });
"""


@pytest.mark.parametrize(
    "spare, body, expected",
    [
        (1, "halve(3);\nhalve(4);\nhalve(5);", [("tile", "halve(3)", 0), ("tile", "halve(5)", 0)]),
        (1, "reserve(1 << 20)[0] = 1;", [("shared-limit", "reserve(1 << 20)", 1)]),
        (1, "out[0] = [1];", [("type-mismatch", "out[0]", 0)]),
        (1 << 20, "", [("shared-limit", "made(1048576, (out) => {  })", 1)]),
    ],
    ids=["assertion", "shared-memory", "callback", "the-library's-own-body"],
)
def test_error_in_a_shipped_module_is_on_the_authors_line(spare, body, expected, check, monkeypatch, tmp_path):
    (tmp_path / "tiles/src").mkdir(parents=True)
    (tmp_path / "tiles/tsuba.json").write_text(
        '{ "schema": 1, "name": "tiles", "kind": "lib", "entry": "src/index.ts" }'
    )
    (tmp_path / "tiles/src/index.ts").write_text(LIBRARY)
    monkeypatch.setattr(locate, "SHIPPED", tmp_path)
    imports = 'import { halve, made, reserve } from "@tsuba/tiles/index.js";'
    _, errors = check(f"{imports} made({spare}, (out) => {{ {body} }});")
    assert [(each.code, each.position.span.text, len(each.notes)) for each in errors] == expected
    assert not any(span.source.is_shipped for each in errors for span in each.position.callers())
    if expected[0][0] == "tile":
        assert (errors[0].message, errors[0].help) == ("3 rows cannot be halved", "take an even number")


@pytest.mark.parametrize(
    "block, statement, found",
    [
        ("8", "x[0] = warpReduce(x[0], plus);", ["error"]),
        ("[16, 3]", "for (let i = 0; i < 9; i++) x[i] = warpScan(x[i], plus, 0).total;", ["error"]),
        ("48", "x[0] = shflXor(x[0], 16);", ["warning"]),
        ("48", "x[0] = warpReduce(x[0], plus, 16) + shflDown(x[0], 16) + shfl(x[0], 15) + shfl(x[0], 40);", []),
        ("48", "if (warpId() === 0) x[0] = warpReduce(x[0], plus);", []),
        ("48", "if (warpId() > 0) return; x[0] = warpReduce(x[0], plus);", []),
    ],
)
def test_a_lane_that_the_block_lacks(block, statement, found, check):
    _, diagnostics = check(f"""import {{ plus, warpReduce, warpScan }} from "@tsuba/kernels/collectives.js";
        kernel({{ name: "k", block: {block} }}, (x: global_ptr<f32>): void => {{ {statement} }});""")
    assert [(one.severity, one.code) for one in diagnostics] == [(kind, "divergent-warp") for kind in found]


def test_a_typed_array_as_a_parameter_is_told_the_pointer(check):
    _, (error,) = check('kernel({ name: "k" }, (x: Float32Array): void => {});')
    assert "`global_ptr<f32>`" in error.help
