"""`derivative` against PyTorch for each operation, and against finite differences for seeded random programs."""

import random

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, probe, run, source_of
from tests.tensorcore.support import build_for_cuda
from tsuba.check.derivatives.rules import RULES
from tsuba.intrinsics import floats

UNARY = "sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh"
FAST = "exp2 exp log2 log sin cos tanh sqrt rsqrt"
# Each is a function of `x` and `y`, which lie between 0 and 1, beside the same in terms of PyTorch's `t`.
OPERATIONS = {
    **{f"Math.{name}(x * y)": f"t.{name}(x * y)" for name in UNARY.split()},
    **{f"{name}(x * y)": f"t.{name}(x * y)" for name in ("erf", "erfc", "exp2", "rsqrt")},
    **{f"Math.{name}(x * 9) * y": f"t.{name}(x * 9) * y" for name in ("floor", "ceil", "trunc", "round", "sign")},
    **{f"Math.{name}(x, y - 0.5)": f"t.{name}(x, y - 0.5)" for name in ("hypot", "atan2", "pow")},
    **{f"Math.{name}(x * x, y)": f"t.{name}imum(x * x, y)" for name in ("min", "max")},
    **{text: text for text in ("x / y - y", "-x * y + x", "x ** 3 / 2 ** y", "x ** 5.5", "(x * 7) % y")},
    "Math.acosh(x + y + 1)": "t.acosh(x + y + 1)",
    "Math.cbrt(-x * y)": "-((x * y) ** (1 / 3))",
    "Math.abs(x * x - y)": "t.abs(x * x - y)",
    "copysign(x * x - 0.3, y - 0.5)": "t.copysign(x * x - 0.3, y - 0.5)",
    "clamp(x * x, 0.2, y + 0.2)": "t.minimum((x * x).clamp(min=0.2), y + 0.2)",
    "expf(fma(x, y, x))": "t.exp(x * y + x)",
}
APPROXIMATE = {
    **{f"fast.{name}(x * y)": f"t.{name}(x * y)" for name in FAST.split()},
    "fast.rcp(x + y)": "1 / (x + y)",
    "fast.div(x * x, x + y)": "x * x / (x + y)",
}


def results_of(functions, of, points, device):
    """For each point and each function of `x` and `y`: its value, its derivatives by both, and one by both in turn."""
    forms = "[f, derivative(f), derivative(f, 1), derivative(derivative(f), 1)]"
    body = f"""const i = blockIdxX(), x = points[2 * i], y = points[2 * i + 1];
        [{", ".join(f"(x: {of}, y: {of}) => {text}" for text in functions)}].forEach((f, k) =>
          {forms}.forEach((form, j) => (out[(i * {len(functions)} + k) * 4 + j] = form(x, y))));"""
    kernel, dtype = probe(f"points: const_ptr<{of}>, out: global_ptr<{of}>", body, device=device), f"float{of[1:]}"
    out = np.zeros((len(points), len(functions), 4), dtype)
    return run(kernel, points.astype(dtype), out, grid=len(points))[1]


def assert_like_pytorch(operations, of, tolerance, device):
    torch = pytest.importorskip("torch")
    points = np.random.default_rng(0).uniform(0.1, 0.9, (16, 2)).astype("f4").astype("f8")
    got = results_of(operations, of, points, device)
    x, y = (torch.tensor(column, requires_grad=True) for column in points.T)

    def slope(value, by):
        (found,) = torch.autograd.grad((value + 0 * x * y).sum(), by, create_graph=True)
        return found

    for index, (text, same) in enumerate(operations.items()):
        value = eval(same.replace("(x * 7) % y", "t.fmod(x * 7, y)"), {"t": torch, "x": x, "y": y})
        expected = torch.stack([value, slope(value, x), slope(value, y), slope(slope(value, x), y)], 1).detach()
        np.testing.assert_allclose(got[:, index], expected, rtol=tolerance, atol=tolerance, err_msg=text)


def test_every_float_function_has_a_rule():
    assert {each.name for each in (*floats.FLOATS, *floats.MATH, *floats.FAST) if each.cuda} <= RULES.keys()


@pytest.mark.parametrize("device", DEVICES)
def test_each_operation_agrees_with_pytorch(device):
    assert_like_pytorch(OPERATIONS, "f64", 1e-11, device)
    assert_like_pytorch(APPROXIMATE, "f32", 1e-5 if device == "cpu" else 5e-3, device)


def random_function(choices, of):
    """The body of a function of `x` and `y`, with branches, loops, arrays, records, calls and closures."""
    names = ["x", "y"]

    def value(depth=2):
        if depth == 0:
            return choices.choice([*names, *names, f"({choices.uniform(-1, 1):.2f} as {of})"])
        a, b, c = (value(depth - 1) for _ in range(3))
        return choices.choice(
            [
                f"({a} * {b} + {c})",
                f"({a} / (1 + {b} ** 2))",
                f"Math.{choices.choice(['sin', 'tanh', 'atan', 'abs'])}({a})",
                f"Math.{choices.choice(['min', 'max'])}({a}, {b})",
                f"Math.sqrt(Math.max({a} - 0.11, 0))",
                f"({a} > 0.13 ? Math.log({a}) : {b})",
                f"((z: {of}) => {{ if (z < {a} - 0.17) return z * {b}; return Math.cos(z); }})({c})",
            ]
        )

    lines = []
    for name in "abc":
        index = f"Math.floor(Math.abs({value(0)}) * 7.3) % 3"
        lines.append(
            choices.choice(
                [
                    f"const {name} = {value()};",
                    f"let {name} = {value(0)}; if ({value(1)} > 0.07) {name} = {value()}; else {name} *= {value(1)};",
                    f"let {name}: {of} = 0.5, old{name}: {of} = 0; for (let k = 0; k < {value(0)} * 3.1 + 2; k++) {{ "
                    f"[old{name}, {name}] = [{name}, Math.sin(old{name} + {value(1)})]; if ({name} > 0.9) break; }}",
                    f"const row{name} = localArray<{of}>(3); row{name}[1] = {value(1)}; "
                    f"row{name}[{index}] += {value(1)}; const {name} = row{name}[1] * row{name}[2] + row{name}[0];",
                    f"const list{name} = [{{ v: {value(1)} }}, {{ v: {value(1)} }}, {{ v: {value(0)} }}]; "
                    f"list{name}[{index}].v *= {value(0)}; const {name} = list{name}[{index}].v;",
                    f"let {name} = {value(0)}; switch ({index}) {{ case 0: {name} += {value(1)}; "
                    f"case 1: {name} *= {value(1)}; break; default: {name} = 0.25; }}",
                ]
            )
        )
        names.append(name)
    return f"{{ {' '.join(lines)} return a * b + c + {value()}; }}"


def random_functions(of, count=5):
    return [random_function(random.Random(seed), of) for seed in range(count)]


POINTS = np.random.default_rng(1).uniform(-1, 1, (40, 2)).astype("f4").astype("f8")


@pytest.mark.parametrize("device", DEVICES)
def test_random_programs_agree_with_finite_differences(device):
    step = 1e-6
    moves = np.array([[0, 0], [step, 0], [-step, 0], [0, step], [0, -step]])
    points = (moves[:, None] + POINTS).reshape(-1, 2)
    got = np.concatenate([results_of([text], "f64", points, device) for text in random_functions("f64")], 1)
    here, right, left, above, below = got.reshape(5, len(POINTS), -1, 4)
    differences = np.stack([(right - left)[..., 0], (above - below)[..., 0], (above - below)[..., 1]], -1) / (2 * step)
    np.testing.assert_allclose(here[..., 1:], differences, rtol=1e-5, atol=1e-6, equal_nan=False)
    assert (here[..., 1:] != 0).mean() > 0.5


EDGES = [
    ("(x: f32) => x / (1 + Math.exp(-1.702 * x))", [-200, -52, 0, 200], [0, 0, 0.5, 1]),
    ("(x: f32) => fast.rcp(1 + fast.exp(-x))", [-200, 0, 200], [0, 0.25, 0]),
    ("(x: f32) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)))", [0, 200], [0.5, 1]),
    ("(x: f32) => Math.sqrt(Math.max(x, 0))", [-1, 4], [0, 0.25]),
    ("(x: f32) => { const root = Math.sqrt(x); return x > 0 ? root : x; }", [-1, 0], [1, 1]),
    ("(x: f32) => { let y = 0; if (x > 0) y = x; return Math.sqrt(y); }", [-1, 4], [0, 0.25]),
    ("(x: f32) => Math.exp(-((x < 0 ? -Infinity : x) ** 2))", [-1, 0], [0, 0]),
    ("(x: f32) => Math.pow(x, table[0]) + Math.pow(0, x + 1) + Math.hypot(x, 0)", [0], [0]),
    ("(x: f32) => (x > 5 ? table[x as u32] * x : x * table[1])", [2], [3]),
    ("(x: f16) => ((x * x) as f16) + ((x as i32) + 1)", [3], [6]),
    ("(x: f32) => (x > 0 ? 1 : 0)", [1], [0]),
    ("Math.sin", [0], [1]),
    ("derivative((x: f32) => { let square = x * x; square += 0; return square / (1 + square); })", [0], [2]),
    ("(x: f32) => x * derivative((y: f32) => x * y + y)(x)", [3], [7]),
    ('intrinsic({ ptx: "mul.f32 %0, %1, %1;" }, (x: f32): f32 => x * x)', [3], [6]),
]


@pytest.mark.parametrize("device", DEVICES)
def test_corners_overflow_and_paths_not_taken(device):
    calls = [f"derivative({text})((zero + {at}) as f16)" for text, points, _ in EDGES for at in points]
    body = "".join(f"out[{index}] = {call};\n" for index, call in enumerate(calls))
    top = 'import { intrinsic } from "@tsuba/gpu/tensorcore.js";'
    kernel = probe("out: global_ptr<f32>, table: const_ptr<f32>, zero: f32", body, top=top, device=device)
    got, *_ = run(kernel, np.zeros(len(calls), "f4"), np.array([0, 3], "f4"), 0.0)
    np.testing.assert_allclose(got, [slope for *_, slopes in EDGES for slope in slopes], atol=1e-6)


def test_the_code_shares_what_the_rules_have_in_common():
    body = "out[0] = derivative((x: f32) => Math.sin(x) * Math.cos(x) / (1 + Math.exp(x)))(out[1]);"
    code = build_for_cuda(source_of("out: global_ptr<f32>", body), 80)["sm_80/probe.cu"].decode()
    assert [code.count(f"{name}f(") for name in ("sin", "cos", "exp")] == [1, 1, 1]


@pytest.mark.parametrize("device", DEVICES)
def test_a_tile_is_mapped_by_a_derivative_with_its_coordinates(device):
    source = """
        import { derivative } from "@tsuba/gpu/lang.js";
        import type { f32, u32, view } from "@tsuba/gpu/types.js";
        import { load, store, tileKernel } from "@tsuba/tiles/index.js";
        const TILE = [4, 32];
        const score = (x: f32, row: u32, column: u32) => (column > row ? -Infinity : 30 * Math.tanh(x / 30));
        export const slopes = tileKernel({ name: "slopes", tile: TILE, over: (x) => x.shape }, (x: view<f32, 2>) => {
          store(x, load(x).map(derivative(score)).map(Math.sqrt));
        });
    """
    x = np.random.default_rng(2).normal(0, 20, (9, 37)).astype("f4")
    (got,) = run(tsuba.compile(source, device=device).slopes, x, grid=None)
    np.testing.assert_allclose(got, np.tril(1 / np.cosh(x / 30)), rtol=1e-4)
