"""What a union costs, and how it stops a kernel. The values are tested in accepted/."""

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, IMPORTS, probe, run
from tsuba.ir import walk

_TOP = """
type Shape = { kind: "circle"; radius: f32 } | { kind: "square"; side: f32 };
const shapeOf = (n: u32): Shape => (n % 2 ? { kind: "circle", radius: n } : { kind: "square", side: 2 });
const find = (n: u32): { t: f32 } | undefined => (n % 3 ? { t: n } : undefined);
const isFound = (hit: unknown) => hit !== undefined;
"""


@pytest.mark.parametrize(
    "body, guards",
    [
        ("const hit = find(n); out[0] = hit!.t + hit!.t;", 1),
        ("const hit = find(n); if (!hit) return; out[0] = hit.t;", 0),
        ("const hit = find(n), ok = isFound(hit); if (n > 4 && ok) out[0] = hit.t;", 0),
        ("let hit = find(n); while (!hit) hit = find(++n); for (let i = 0; i < n; i++) out[i] = hit.t;", 0),
        ("let hit = find(n); if (!hit) return; for (let i = 0; i < n; i++) { out[i] = hit.t; hit = find(i); }", 1),
        ("let hit = find(n); const lose = () => { hit = find(n + 1); }; if (hit) { lose(); out[0] = hit.t; }", 1),
        ("const s = shapeOf(n); switch (s.kind) { case 'circle': return; } out[0] = s.side;", 0),
        ("out[0] = (shapeOf(n) as { side: f32 }).side;", 1),
    ],
)
def test_only_a_use_that_may_find_nothing_is_guarded(body, guards, check):
    package, errors = check(
        f'{_TOP} kernel({{ name: "k", block: 1 }}, (out: global_ptr<f32>, n: u32) => {{ {body} }});'
    )
    assert not errors
    (kernel,) = package.kernels[0].variants.values()
    assert sum(effect.op == "require" for effect in walk.effects(kernel.body)) == guards


@pytest.mark.parametrize("device", DEVICES)
def test_a_use_of_nothing_stops_the_kernel(device):
    body = "out[0] = find(ids[0])!.t + (bias ? bias.get(1) : 100);"
    params = "out: global_ptr<f32>, ids: const_ptr<u32>, bias: const_view<f32, 1> | null"
    kernel, out = probe(params, body, top=_TOP, device=device), np.zeros(1, np.float32)
    assert run(kernel, out, np.uint32([4]), None)[0] == 104
    assert run(kernel, out, np.uint32([4]), np.float32([1, 2]))[0] == 6
    with pytest.raises(tsuba.TsubaError, match="this needs a value, but finds undefined") as caught:
        run(kernel, out, np.uint32([3]), None)
    assert caught.value.code == "assertion"


_OPTIONAL = """
type Bias = const_view<f32, 1> | null;
const plain = kernel({ name: "plain", block: 1, grid: () => 1 }, (out: view<f32, 1>) => out.set(1, -1));
const biased = kernel({ name: "biased", block: 1, grid: () => 1 }, (out: view<f32, 1>, bias: Bias) => {
  out.set(0, bias?.get(bias.shape[0] - 1) ?? 100);
});
export const both = routine({ name: "both" }, (out: view<f32, 1>, bias: Bias) => {
  if (bias === null) plain.launch({}, out);
  biased.launch({}, out, bias);
});
"""


@pytest.mark.parametrize("device", DEVICES)
def test_a_routine_hands_on_a_view_that_may_be_null(device):
    both, place = tsuba.compile(IMPORTS + _OPTIONAL, device=device).both, tsuba.device(device)
    for bias, expected in ((None, [100, -1]), (place.upload(np.float32([3, 4])), [4, 0])):
        both.launch(out := place.upload(np.zeros(2, np.float32)), bias)
        assert tsuba.gather(out).tolist() == expected
