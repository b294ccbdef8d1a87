"""Tiles that are dealt out by divisions each have one owner, for all sizes. One slip in the arithmetic, and not so."""

import numpy as np
import pytest

import tsuba
from tests.ir.support import checked_kernel
from tests.races.test_rings import form
from tests.sources import IMPORTS
from tsuba import races
from tsuba.races.prover import Prover
from tsuba.races.solver import Solver
from tsuba.races.subject import Subject
from tsuba.target import Target

TOP = f'{IMPORTS}import {{ sharedTile, tmaStore }} from "@tsuba/gpu/tensorcore.js";\n'
TILES = """const [down, across] = [ceilDiv(out.shape[0], 8), ceilDiv(out.shape[1], 64)], t = threadIdxX();"""

# In «a¦b», `a` is sound and `b` is a flaw.
DEALS = {
    "bands that run backwards in turn": f"""{TILES}
        for (let tile = blockIdxX(); tile < down * across; tile += «gridDimX()¦1») {{
          const [band, place] = [Math.floor(tile / (4 * across)), tile % (4 * across)];
          const height: u32 = Math.min(4, down - band * 4), along = Math.floor(place / height);
          const top: u32 = (band * «4¦3» + (place % height)) * 8;
          const left: u32 = («band¦place» % 2 === 0 ? along : across - 1 - along) * 64;
          for (const row of unroll(«8¦9»)) {{
            if (top + row < out.shape[0] && left + t < out.shape[1]) out.set(top + row, left + t, 1);
          }}
        }}""",
    "a box that is stored in the next round": f"""{TILES}
        const box = sharedTile<f16>(8, 64), corner = localArray<u32>(2);
        let has = «false¦true»;
        for (let tile = blockIdxX(); tile < down * across; tile += gridDimX()) {{
          if (has && t «=== 0¦< 2») tmaStore(out, corner, box);
          corner[0] = Math.floor(tile / across) * «8¦4»;
          corner[1] = (tile % across) * «64¦32»;
          has = true;
        }}
        if (has && t === 0) tmaStore(out, corner, box);""",
    "a flag from a loop's last round": """const t = threadIdxX();
        let isDone = false;
        for (let k = 0; k < 4; k++) {
          isDone = t > k;
          if (k === «3¦2») break;
        }
        if (isDone) flat[blockIdxX() * 60 + t] = 1;""",
    "a rotation": """const x = blockIdxX() * 64 + threadIdxX();
        if (x «<¦<=» a) flat[(x + «7¦2 * x») % a] = 1;""",
    "digits in another order": """const i = blockIdxX() * 64 + threadIdxX();
        if (i >= a * b * c) return;
        const [x, y, z] = [i / (b * c), (i / c) % «b¦a», i % c];
        flat[(«z¦y» * «a¦b» + x) * «b¦c» + y] = 1;""",
}


def kernel_of(body):
    params = "out: view<f16, 2>, flat: global_ptr<f32>, a: i32, b: i32, c: i32"
    source = f'{TOP}export const probe = kernel({{ name: "probe", block: 64 }}, ({params}) => {{\n{body}\n}});'
    return checked_kernel(source, Target("cuda", 90, True))


def is_proved(body):
    subject = Subject(kernel_of(body))
    prover, single = Prover(subject), {axis for axis in subject.axes if axis.number}
    families = [family for family in subject.accesses.families if not family.is_shared]
    return all(prover._never_meet(one, other, single) for one in families for other in families)


@pytest.mark.parametrize("name", DEALS)
def test_only_the_sound_deal_is_proved(name):
    body = DEALS[name]
    assert is_proved(form(body))
    assert [flaw for flaw in range(body.count("«")) if is_proved(form(body, flaw))] == []


def test_only_heads_that_fit_their_row_are_told_apart_with_no_solver(monkeypatch):
    body = """const i = blockIdxX() * 64 + threadIdxX(), size = Math.trunc(c / «b¦a»);
        const own = addr(flat, Math.trunc(i / b) * c + (i % b) * size);
        for (let at = 0; at «<¦<=» size; at++) own[at] = 0;
        for (let at = 0; at < «size¦c»; at++) own[at«¦ + 1»] += 1;"""
    monkeypatch.setattr(Solver, "solve", lambda *_: "too hard")
    assert is_proved(form(body))
    assert [flaw for flaw in range(body.count("«")) if is_proved(form(body, flaw))] == []


def test_a_second_block_along_an_idle_axis_is_refused_where_no_witness_can_be_named():
    found = races.analyse(kernel_of(form(DEALS["a box that is stored in the next round"])))
    assert any("whatever `blockIdxY()` or `blockIdxZ()` is" in str(check["message"]) for check in found.checks)


def test_a_kernel_of_the_library_takes_no_second_block_along_an_idle_axis():
    fill = tsuba.load("@tsuba/kernels", device="cpu").fill.f32
    with pytest.raises(tsuba.TsubaError, match="along y and z") as refusal:
        fill.launch(fill.device.upload(np.zeros(8, "f4")), 1.0, grid=(1, 2))
    assert refusal.value.code == "race"
