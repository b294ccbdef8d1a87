"""The generated CUDA C, and the machine code that it leads to."""

import json
import re

import pytest

from tests.modules.support import ROOT
from tests.sources import IMPORTS, source_of
from tests.workspaces import tsuba, write_workspace
from tools.intrinsics import generated_files
from tsuba.intrinsics import INTRINSICS, LANG

PARAMS = "a: const_ptr<f32>, out: global_ptr<f32>, n: u32"


def build(tmp_path, source, sm=90, files=None):
    """The text, the PTX and the manifest's entry of the one kernel."""
    package = write_workspace(tmp_path, files={"src/main.ts": source, **(files or {})}, sm=sm)
    tsuba("build", package)
    (variant,) = json.loads((package / "generated/manifest.json").read_text())["kernels"][0]["variants"]
    cubin = package / "generated" / variant["binary"]
    return cubin.with_suffix(".cu").read_text(), cubin.with_suffix(".ptx").read_text(), variant


def test_reads_like_the_source(tmp_path):
    body = "let sum = 0;\nfor (let k = 0; k < n; k++) {\n  sum += a[k] * 0.1;\n}\nif (sum > 0) out[threadIdxX()] = sum;"
    text, _, _ = build(tmp_path, source_of(PARAMS, body, block=64))
    assert text[text.index("#line") :] == (
        '#line 4 "/tsuba/app/src/main.ts"\n'
        'extern "C" __global__ void __launch_bounds__(64) tsuba_probe('
        "const float* __restrict__ a, float* out, unsigned n, "
        "long long out_length, ts::fault_record _faults) {\n"
        '#line 5 "/tsuba/app/src/main.ts"\n'
        "  float sum = 0.0f;\n"
        "  for (unsigned k = 0u; k < n; ++k) {\n"
        "    sum = fmaf(a[k], 0.1f, sum);\n"
        "  }\n"
        "  if (sum > 0.0f) out[threadIdx.x] = sum;\n"
        "}\n"
    )


def test_lines_of_an_inlined_helper_reach_the_ptx(tmp_path):
    helper = f"{IMPORTS}\n\nexport function clear(p: global_ptr<f32>): void {{\n  p[0] = 0;\n}}"
    source = source_of(PARAMS, "clear(out);", top='import { clear } from "./helper.js";')
    _, ptx, _ = build(tmp_path, source, files={"src/helper.ts": helper})
    (number,) = re.findall(r'\.file\s+(\d+) "/tsuba/app/src/helper.ts"', ptx)
    assert re.search(rf"\.loc\s+{number} 6 ", ptx)


def test_names_and_strings_stay_text(tmp_path):
    source = rf"""{IMPORTS}
        interface float4 {{ class: f32; größe: f32; "a b": f32; a_b: f32 }}
        const sin = [1, 2, 3];
        export const k = kernel({{ name: "*/ exp\n\\ ??/ ../é", block: 1 }},
        (new_: global_ptr<float4>, __x: u32, EOF: u32): void => {{
          const fmaf = new_[0].class, ts = sin[__x], min = Math.min(__x, EOF);
          const 変数 = sharedArray<f32>(4), _ = 1.5 * fmaf;
          変数[0] = 0;
          変数[min] = fmaf * ts + _ + new_[1]["a b"] + new_[1].a_b;
          main: for (const float4 of unroll(2)) for (let t = 0; t < EOF; t++) if (t > float4) continue main;
          new_[0].größe = 変数[0];
          console.log('%s "\\ ??/ é', `${{__x}}%d`);
        }});"""
    text, ptx, _ = build(tmp_path, source)
    assert text.isascii() and "vprintf" in ptx
    assert r'"%s%%d \"\\ \?\?/ \303\251\n"' in text


def test_constant_offsets_go_into_the_address(tmp_path):
    body = "const base = threadIdxX() * n; let sum = 0; for (let k = 0; k < 16; k++) sum += a[base + k];"
    _, ptx, _ = build(tmp_path, source_of(PARAMS, body + "out[threadIdxX()] = sum;", block=64))
    loads = re.findall(r"ld\.global\.nc\.f32\s+%\w+, \[(%\w+)", ptx)
    assert len(loads) == 16 and len(set(loads)) == 1


@pytest.mark.parametrize("element, count", [("f32", 4), ("bf16", 8), ("u8", 16), ("f64", 2)])
def test_a_vector_is_one_access(tmp_path, element, count):
    body = f"const i = threadIdxX() * {count}; storeVec(out, i, loadVec(a, i, {count}).map((x) => x * 2));"
    _, ptx, variant = build(tmp_path, source_of(f"a: const_ptr<{element}>, out: global_ptr<{element}>", body, block=64))
    assert (ptx.count("ld.global"), ptx.count("st.global")) == (1, 1)
    assert [(each["align"], each["written"]) for each in variant["arguments"]] == [(16, False), (16, True)]


def test_a_pointer_that_may_be_written_counts_as_written(tmp_path):
    params = "a: global_ptr<f32>, b: global_ptr<f32>, c: global_ptr<f32>, n: u32"
    _, _, variant = build(tmp_path, source_of(params, "let p = a; for (let i = 0; i < n; i++) { p[i] = c[i]; p = b; }"))
    assert [each.get("written") for each in variant["arguments"]] == [True, True, False, None]


def test_all_of_the_shared_memory(tmp_path):
    body = "const x = sharedArray<u8>(227 * 1024 - 1024), y = sharedArray<f32>(256, { align: 1024 });"
    _, _, variant = build(
        tmp_path, source_of(PARAMS, body + "x[0] = 0; y[0] = 0; x[n] = 1; y[n] = 2; out[0] = x[0] + y[0];")
    )
    assert variant["dynamic_shared_bytes"] == 227 * 1024


def test_every_atomic_and_shuffle_assembles(tmp_path):
    atomics = [each for each in INTRINSICS.values() if each.form.startswith("atomic") and each.module == LANG]
    atomics.remove(INTRINSICS["atomicAddVec"])  # It takes no scope.
    operands = {"atomicCAS": ", 1, 2", "atomicLoad": ""}
    types = sorted({str(of) for each in atomics for of in each.accepts})
    lines = [f"const s_{of} = sharedArray<{of}>(1); if (threadIdxX() === 0) s_{of}[0] = 0;" for of in types]
    lines += ["syncthreads();"]
    lines += [
        f'{each.name}({space}_{of}{operands.get(each.name, ", 1")}, {{ scope: "{scope}" }});'
        for each in atomics
        for of in each.accepts
        for space, scope in (("g", "system"), ("s", "block"))
    ]
    lines += [
        f"g_{of}[2 + threadIdxX()] = shflUp(shflDown(shflXor(shfl(g_{of}[1], 1), 1), 1), 1, {{ width: 8 }});"
        for of in types
    ]
    _, ptx, _ = build(tmp_path, source_of(", ".join(f"g_{of}: global_ptr<{of}>" for of in types), "\n".join(lines), 48))
    assert "atom.relaxed.sys.global.add.noftz.bf16" in ptx and "st.release.cta.shared.b64" in ptx


@pytest.mark.parametrize("path, text", generated_files().items(), ids=generated_files())
def test_declarations_and_reference_are_current(path, text):
    assert (ROOT / path).read_text("utf-8") == text, "run `make docs`"
