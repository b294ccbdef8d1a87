"""The intrinsics by which a library follows a kernel as it is compiled."""

import numpy as np
import pytest

import tsuba

HEAD = """
import {
  askIfAllAgree, blockDimX, blockIdxX, flowPath, kernel, launchWith, originOf, recall, rehearse, remember, sharedArray,
  typeName,
} from "@tsuba/gpu/lang.js";
import type { f16, global_ptr, i32, u32, view } from "@tsuba/gpu/types.js";
function wrap<A extends unknown[]>(body: (...args: A) => void) {
  return kernel({ name: "made", grid: () => 1 }, (...args: Parameters<typeof body>) => {
    launchWith({ block: 1 });
    body(...args);
  });
}
"""


def result_of(body):
    source = f"{HEAD}export const made = wrap((out: global_ptr<i32>, n: u32) => {{ {body} }});"
    out = np.zeros(1, np.int32)
    tsuba.compile(source, device="cpu").made.launch(out, 3)
    return out[0]


def test_a_rehearsal_leaves_only_what_it_remembers():
    body = """
    remember("calls", 0);
    const count = () => remember("calls", recall<number>("calls")! + 1);
    rehearse(() => { out[0] = 100; sharedArray<i32>(2 ** 20)[0] = 1; for (let i = 0; i < n; i++) count(); });
    count();
    out[0] += recall<number>("calls")! + 10 * blockDimX() + (typeName<f16>() + typeName(n) === "f16u32" ? 20 : 0);
    """
    assert result_of(body) == 32


def test_the_path_has_branches_loops_and_jumps():
    body = """
    const letters = () => flowPath().map((at) => at < 0 ? "L" : "B").join("");
    const note = () => remember("seen", recall<string>("seen") + letters() + ",");
    remember("seen", "");
    note();
    for (let i = 0; i < n; i++) { note(); if (i === 1) continue; note(); }
    (() => { if (n > 5) { note(); return; } note(); })();
    note();
    out[0] = recall<string>("seen") === ",L,LB,B,B,," ? 1 : 0;
    """
    assert result_of(body) == 1


@pytest.mark.parametrize(
    ("text", "agrees"),
    [
        ("for (let i = 0; i < n; i++) ask(i * n, 4);", True),
        ("if (blockIdxX() > n) out[0] = 1; ask(n);", True),
        ("ask(n + blockIdxX());", False),
        ("let x = 0; for (let i = 0; i < n; i++) { ask(x); x = blockIdxX(); }", False),
        ("for (let i = 0; i < n; i++) { ask(n); if (i === blockIdxX()) break; }", False),
        ("if (blockIdxX() > n) return; ask(n);", False),
        ("const xs = [0, 0]; xs[n % 2] = blockIdxX(); ask(xs[0]);", False),
    ],
)
def test_agreement_follows_data_and_control(text, agrees):
    body = f"""
    const ask = (...values: number[]) => remember("answer", askIfAllAgree(...values));
    rehearse(() => {{ {text} }});
    out[0] = recall<() => boolean>("answer")!() ? 1 : 0;
    """
    assert result_of(body) == agrees


def test_a_view_leads_back_to_its_parameter():
    source = f"""{HEAD}export const made = wrap((x: view<i32, 1>, out: view<i32, 1>) => {{
      [out, x, x.slice(1), out.withUnitStride()].map((part) => originOf(part)).forEach(({{ name, isParameter }}, i) =>
        out.set(i, (name === originOf(x).name ? 2 : 0) + (isParameter ? 1 : 0)));
    }});"""
    out = np.zeros(4, np.int32)
    tsuba.compile(source, device="cpu").made.launch(np.zeros(2, np.int32), out)
    assert out.tolist() == [1, 3, 2, 0]
