"""A kernel's `console.log` prints what Node prints for the same call."""

import random
import shutil
import subprocess

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, probe, run, source_of

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

PARAMS = "xs: const_ptr<f64>, count: u32, single: f32, n: i32, big: u64, yes: bool"
CALLS = r"""
console.log("i=%d", n, yes, !yes);
console.log();
console.log(yes ? "a" : "b", `${yes ? undefined : n} ${[yes ? null : n, n]}`, { shape: yes ? { kind: "dot" } : { n } });
{ class P { x = n; #y = 1; get z() { return 2; } } class E {} console.log(new P(), [[[new P()]]], new E()); }
console.log("100%", "%d%% of %s", n);
console.log("%d%% of %s, %x %", n, "all", "extra", n);
console.log("only %d and %%");
console.log("%d %d %s", n);
console.log("%d %i %f %s", yes, yes, yes, yes);
console.log("%i %f %d %i %i %i", single, single, xs[1], xs[1], xs[0] * 1e-9, -single);
console.log("%d %d %d %i %f %d %d", "12.5", "x", "", "0x1f and", "2.5e3m", null, undefined);
console.log("%d %d %i %f %d %d", [n], [n, n], [single, n], [single, n], { n }, []);
console.log("%s %s %s %s", xs[1], [n, [n]], { a: { n } }, null);
console.log("%j %j %j", { n, s: 'a"b', u: undefined, list: [single, xs[2], yes, undefined] }, "é", new Int32Array([n]));
console.log("%o and %O%c!", { list: [n, 2], a: { b: { c: { d: n } } } }, "text", "color: red");
console.log(`${n}%d ${xs[1]} ${[n, [single, yes]]} ${{ n }}`, 5, "sum " + n + yes, n + n + "!");
console.log(single, big, -0, 0.1, 1e21, 2 ** 53, true, null, undefined, n < 0 ? 0.1 : 1e300, n < 0 ? 3e9 : 1);
console.log([], {}, [[]], [n], { x: single, y: yes }, [{ n }, { n }], { "a-b": n, é: 1, _c1: 2 });
console.log(["it's", 'say "hi"', `'"`, "a\nb\\\x01"], { a: { b: { c: { d: n }, e: [n], f: [] } } });
console.log(new Float32Array([single, 2]), new Uint8Array(8), ...[n, "spread"]);
console.log({ first: single, second: single, third: single, fourth: [single, single, single, single] });
console.log([n, 1, 22, 333, 4, 55, 6], [yes, n, "a", "bb", null, 1, 2, 3, 4], Array.from({ length: 103 }, (_, i) => i));
console.log({ rows: [[1, 2, 3, 4, 5, 6, 7, n], [n]], text: "ééééééééééééééééééééééééééééééé" });
const point = { n }; console.log(point, `${point.n}`, point.n++);
for (let i = 0; i < count; i++) console.log("%s %i %j", xs[i], xs[i], xs[i], `${xs[i]}`);
"""


def doubles():
    generator = np.random.default_rng(0)
    edges = [0.5, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-323, 2.2250738585072014e-308, 1.7976931348623157e308]
    edges += [1e21, 999999999999999900000.0, 1e23, 1e-6, 1e-7, 123456.789, 2.0**53, 9.5367431640625e-7, 100.0, -0.25]
    anything = generator.integers(0, 1 << 64, 300, "u8").view("f8")
    singles = (generator.normal(size=100) * 10.0 ** generator.integers(-8, 9, 100)).astype("f4")
    return np.concatenate([edges, anything, singles, 2.0 ** np.arange(-1074, 1024, 37)])


def random_literal(chance, depth=0):
    kind = chance.random()
    if depth > 2 or kind < 0.3 * depth + 0.3 * bool(depth):
        return chance.choice(["n", "single", "yes", "big", "'word'", str(chance.randrange(10 ** chance.randint(1, 9)))])
    if kind < 0.8:
        length = chance.choice([1, 2, 3] if depth else [3, 7, 8, 13])
        return f"[{', '.join(random_literal(chance, depth + chance.randint(1, 3)) for _ in range(length))}]"
    fields = (f"{'k' * chance.randint(1, 9)}{index}: {random_literal(chance, depth + 1)}" for index in range(3))
    return f"{{ {', '.join(fields)} }}"


@pytest.mark.parametrize("device", DEVICES)
def test_it_prints_what_node_prints(device, capfd):
    chance, xs = random.Random(0), doubles()
    calls = CALLS + "".join(f"console.log({random_literal(chance)});\n" for _ in range(40))
    script = f"""
        const xs = new Float64Array(Uint8Array.from({list(xs.tobytes())}).buffer), count = xs.length;
        const single = Math.fround(0.1), n = -42, big = 2 ** 52 + 1, yes = true;
        {calls}
    """
    expected = subprocess.run(["node"], input=script, capture_output=True, encoding="utf-8", check=True).stdout
    kernel = probe(PARAMS, calls, device=device)
    capfd.readouterr()
    run(kernel, xs, len(xs), 0.1, -42, 2**52 + 1, True)
    assert capfd.readouterr().out.splitlines() == expected.splitlines()


@pytest.mark.parametrize(
    "code, call",
    [
        ("limit", "console.log(...Array.from({ length: 400 }, () => n));"),
        ("unsupported", 'console.log("%d", `1${n}`);'),
        ("type-mismatch", "console.log({ xs });"),
    ],
)
def test_refused(code, call):
    with pytest.raises(tsuba.TsubaError) as caught:
        tsuba.compile(source_of(PARAMS, call), device="cpu")
    assert caught.value.code == code


def test_threads_that_wait_print_whole_lines_in_a_checked_run(capfd):
    body = 'const t = threadIdxX(); syncthreads(); console.log("%d:", t, { isOdd: t % 2 === 1 }); syncthreads();'
    run(probe("", body, block=2, checked=True))
    assert sorted(capfd.readouterr().out.splitlines()) == ["0: { isOdd: false }", "1: { isOdd: true }"]
