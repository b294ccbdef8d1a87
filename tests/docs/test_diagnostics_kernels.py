"""The example of each diagnostic of kernels gives that code, and its fix gives none."""

import re
import subprocess

import numpy as np
import pytest

import tsuba
from tests.docs.pages import blocks, code_of
from tests.sources import IMPORTS, run
from tests.workspaces import command, write_workspace
from tsuba.build.model import Request
from tsuba.build.passes import compile_units
from tsuba.build.unit import Unit
from tsuba.diagnostics import Report
from tsuba.toolchain.pin import Pin
from tsuba.workspace import parse_target

TENSORCORE = 'import { sharedTile, wgmma, wgmmaCommit, wgmmaWait } from "@tsuba/gpu/tensorcore.js";'


def in_kernel(before="", after="", spec='{ name: "k", block: 64 }'):
    return f"kernel({spec}, (out: global_ptr<f32>, n: u32): void => {{ {{ {before} {{ BLOCK\n{after} }} }} }});"


BODY = in_kernel()
HELD = """const held = unroll(64).map((i) => out[i * 1024 + threadIdxX()]);
syncthreads();
for (const i of unroll(64)) out[i * 1024 + threadIdxX()] = held[63 - i];"""
TILES = "const a = sharedTile<f16>(64, 64), b = sharedTile<f16>(64, 64), sums = localArray<f32>(32);"
STORE = "wgmmaCommit(); wgmmaWait(0); out[threadIdxX()] = sums[0];"

# The module in which each block stands, at BLOCK.
BUILT = {
    "diagnostics.md#address-space ts": BODY,
    "diagnostics.md#aliasing ts": BODY,
    "diagnostics.md#ambiguous-conversion ts": BODY,
    "diagnostics.md#assertion ts": BODY,
    "diagnostics.md#capability ts": BODY,
    "diagnostics.md#derivative ts": in_kernel(after="out[1] = slope(out[0]);", spec='{ name: "k", block: 1 }'),
    "diagnostics.md#divergent-barrier ts": BODY,
    "diagnostics.md#kernel-spec ts": "BLOCK",
    "diagnostics.md#limit ts": BODY,
    "diagnostics.md#literal-range ts": BODY,
    "diagnostics.md#local-memory ts": in_kernel(
        "const keys = reinterpret<u32>(out);", "syncthreads(); out[threadIdxX()] = counts[3];"
    ),
    "diagnostics.md#not-constant ts": BODY,
    "diagnostics.md#tile ts": """import { dot, fetch, store, tileKernel, tileOf } from "@tsuba/tiles/index.js";
    tileKernel({ name: "k", tile: [16, 16], over: (a, c) => c.shape }, (a: const_view<f16, 2>, c: view<f32, 2>) => {
      BLOCK
    });""",
    "diagnostics.md#out-of-bounds ts": BODY,
    "diagnostics.md#race ts": BODY,
    "diagnostics.md#read-only ts": BODY,
    "diagnostics.md#recursion ts": BODY,
    "diagnostics.md#serialized ts": in_kernel(TILES, STORE, '{ name: "k", block: 128 }'),
    "diagnostics.md#shared-limit ts": BODY,
    "diagnostics.md#spill ts": f"BLOCK\nkernel(spec, (out: global_ptr<f32>) => {{ {HELD} }});",
    "diagnostics.md#syntax ts": in_kernel("const x = out[1], k = out[2];"),
    "diagnostics.md#tuning ts": 'BLOCK\nkernel({ name: "k", block: threads }, () => {});',
    "diagnostics.md#type-arithmetic ts": BODY,
    "diagnostics.md#type-mismatch ts": BODY,
    "diagnostics.md#uninitialized ts": BODY,
    "diagnostics.md#unknown-name ts": BODY,
    "diagnostics.md#unsigned-compare ts": BODY,
    "diagnostics.md#unsupported ts": BODY,
}

PROVED = {
    "diagnostics.md#needless-barrier ts": BODY,
    "diagnostics.md#unproved ts": """kernel({ name: "k", block: 64 },
      (keys: const_ptr<u32>, counts: global_ptr<u32>) => { BLOCK });""",
}

# What comes before each block, in a kernel of 64 threads whose `x` and `counts` are zeros.
CHECKED = {
    "diagnostics.md#deadlock ts": "const ready = counts;",
    "diagnostics.md#divergent-warp ts": "const n = 20; let total: f32 = 0;",
    "diagnostics.md#division-by-zero ts": "const means = counts, sums = counts;",
    "diagnostics.md#misaligned ts": "",
    "diagnostics.md#overflow ts": "const n = counts[0] + 2 ** 31, out = addr(x, t);",
}


@pytest.mark.parametrize("key", BUILT, ids=code_of)
def test_found_by_a_build(key):
    def codes(text):
        target = parse_target("90a" if "wgmma" in text else 80)
        report, source = Report(), IMPORTS + TENSORCORE + BUILT[key].replace("BLOCK", text)
        compile_units([Unit.of_text(source, "source")], Request("cuda", (target,), Pin(), "cuda", False), report)
        return {each.code for each in report}

    assert [codes(text) for text in blocks(key)] == [{code_of(key)}, set()]


@pytest.mark.parametrize("key", PROVED, ids=code_of)
def test_found_by_a_strict_proof(key, tmp_path):
    def codes(text):
        package = write_workspace(tmp_path, files={"src/main.ts": IMPORTS + PROVED[key].replace("BLOCK", text)})
        shown = subprocess.run(command("prove", package, "--strict"), capture_output=True, text=True).stderr
        return re.findall(r": \w+\[([\w-]+)\]: ", shown)

    assert [codes(text) for text in blocks(key)] == [[code_of(key)], []]


def test_found_by_a_checked_run():
    source = IMPORTS
    for key, before in CHECKED.items():
        for role, text in zip(("example", "fix"), blocks(key), strict=True):
            source += f"""kernel({{ name: "{code_of(key)} {role}", block: 64 }},
              (x: global_ptr<f32>, counts: global_ptr<u32>) => {{ const t = threadIdxX(), i = t; {before}\n{text} }});
            """
    kernels = tsuba.compile(source, device="cpu", checked=True)

    def code(name):
        try:
            run(kernels[name], np.zeros(256, "f4"), np.zeros(64, "u4"))
        except tsuba.TsubaError as error:
            return error.code

    codes = list(map(code_of, CHECKED))
    assert [(code(f"{each} example"), code(f"{each} fix")) for each in codes] == [(each, None) for each in codes]
