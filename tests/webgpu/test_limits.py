"""A kernel past a limit that WGSL guarantees is either compiled to stay within it, or refused."""

import re

import numpy as np
import pytest

import tsuba
from tests.sources import probe, run, source_of
from tests.workspaces import tsuba as command
from tests.workspaces import write_workspace
from tsuba.emit.wgsl import memory, variables

PARAMS = "out: global_ptr<u32>, n: u32"


def array(name, of, length):
    return f"const {name} = localArray<{of}>({length}); {name}[n] = 7; {name}[{length - 1} - n] = 9;"


def with_arrays(room):
    """The code above a kernel, and its body, whose local arrays take more than `room` bytes in all."""
    words, length = room // 4, room // 16
    top = f"""function scramble(n: u32, seed: u32): u32 {{
      const items = localArray<u32>({length});
      items[(n + seed) % {length}] += seed;
      return items[(n + 1) % {length}] + items[(n + seed) % {length}];
    }}"""
    calls = "".join(f"out[{8 + seed}] += scramble(n, {seed});" for seed in range(1, 10))
    loop = f"for (let i = 0; i < n; i++) {{ kept[i] += i + 1; out[i] = kept[i >> 1]; {calls} }}"
    both = array("a", "u32", words) + array("b", "u32", words // 2)
    return {
        "many calls": (top, calls),
        "an array that a loop keeps": (top, f"const kept = localArray<u32>({length}); {loop}"),
        "two large arrays": ("", f"{both} out[0] = a[2 * n - 3] + a[{words - 4} + out[5]] + b[n + out[5]];"),
        "bytes": ("", array("a", "u8", room) + f"out[0] = a[2 * n - 3] + a[{room - 4} + out[5]];"),
    }


def nested(count, level, innermost):
    return innermost if count == 0 else level.replace("@", nested(count - 1, level, innermost))


CHAIN = "".join(f"if (out[{index + 8}] > 0) out[1] = {index}; else " for index in range(10))
# The code above the kernel, and its body.
LARGE = {
    "long table": (
        "const TABLE = new Uint32Array(2500).map((_, i) => i * 7);",
        "out[0] = TABLE[n]; out[1] = TABLE[n + 1021]; out[2] = TABLE[2499 - n];",
    ),
    "many cases": (
        "",
        f"switch (n + 1050) {{ {''.join(f'case {2 * value + 1}: ' for value in range(1030))} out[0] = 1; break; "
        "default: out[0] = 2; }",
    ),
    **with_arrays(8192),
}
DEEP = {
    "statements": nested(28, "if (out[1]++ < 100) { @ }", "out[0] = 1;"),
    "expression": f"out[0] = {nested(90, '((@ * n + 1) ^ 5)', 'n')};",
    "choice": f"out[0] = {''.join(f'n === {150 - value} ? {value} : ' for value in range(150))} 0;",
}
# The adapters that run on the processor take minutes to compile arrays of the real sizes, so these use lower limits.
SMALL = {
    "table": ("const TABLE = new Uint32Array(21).map((_, i) => i * 7);", "out[0] = TABLE[n] + TABLE[20 - n];"),
    **with_arrays(256),
}


def bytes_of(declarations):
    return sum(4 * int(length) for length in re.findall(r"array<\w+, (\d+)>", "".join(declarations)))


@pytest.mark.parametrize("name", LARGE)
def test_a_large_shader_stays_within_the_limits(name, tmp_path):
    top, body = LARGE[name]
    package = write_workspace(tmp_path, files={"src/main.ts": source_of(PARAMS, body, top=top)})
    command("build", package, "--device", "webgpu")
    shader = (package / "generated/webgpu/probe.wgsl").read_text()
    assert bytes_of(re.findall(r"(?m)^ +var .*", shader)) <= 8192
    assert bytes_of(re.findall(r"(?m)^var<private> .*", shader)) <= 8192
    assert all(int(length) <= 2047 for length in re.findall(r"array<\w+, (\d+)>\((?!\))", shader))
    assert all(line.count(",") < 1022 for line in re.findall(r"(?m)^ +case .*", shader))


def check_against_the_cpu(top, body, gpu, browser, folder):
    package = write_workspace(folder, files={"src/main.ts": source_of(PARAMS, body, top=top)})
    out = np.zeros(32, "u4")
    expected = run(probe(PARAMS, body, top=top), out, 3)[0].tolist()
    assert any(expected)
    assert run(tsuba.load(package, device=gpu).probe, out, 3)[0].tolist() == expected
    module = browser.serve(next(package.glob("generated/*.webgpu.js")).read_bytes())
    assert browser.launch(module, "probe", {"out": out, "n": 3}, 1)["out"].tolist() == expected
    return (package / "generated/webgpu/probe.wgsl").read_text()


@pytest.mark.parametrize("name", DEEP)
def test_deep_nesting(name, gpu, browser, tmp_path):
    check_against_the_cpu("", DEEP[name], gpu, browser, tmp_path)


@pytest.mark.parametrize("name", SMALL)
def test_code_that_was_fitted_to_a_limit_keeps_its_meaning(name, gpu, browser, tmp_path, monkeypatch):
    for module in (memory, variables):
        monkeypatch.setattr(module, "VARIABLE_BYTES", 256)
    monkeypatch.setattr(memory, "_LONGEST_CONSTRUCTOR", 15)
    monkeypatch.setattr(memory, "_ROW", 8)
    shader = check_against_the_cpu(*SMALL[name], gpu, browser, tmp_path)
    assert "var<private>" in shader or "% 8u]" in shader or "insertBits" in shader


REFUSED = {
    "two spaces of 8,192 bytes": (
        PARAMS,
        "".join(array(name, "u32", 1500) for name in "abc") + "out[0] = a[n] + b[n] + c[n];",
    ),
    "127 levels deep": (PARAMS, nested(12, CHAIN + "{ out[2]++; @ out[3]++; }", "out[0] = 1;")),
    "at most 1,020 numbers": ("out: global_ptr<u32>, many: FixedArray<u32, 1019>", "out[0] = many[0];"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refused(words):
    with pytest.raises(tsuba.TsubaError, match=words) as caught:
        tsuba.compile(source_of(*REFUSED[words]), device="webgpu")
    assert caught.value.code == "capability"
