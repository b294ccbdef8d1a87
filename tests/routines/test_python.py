from pathlib import Path

import numpy as np
import pytest

import tsuba
from tests.runtime.cuda.support import refused
from tests.sources import DEVICES
from tests.webgpu.conftest import gpu  # noqa: F401

ROUTINES, FACTS = ((Path(__file__).parent / name).read_text() for name in ("routines.ts", "facts.ts"))


@pytest.fixture(scope="module", params=[*DEVICES, "webgpu"])
def made(request):
    if request.param == "webgpu":
        request.getfixturevalue("gpu")
    return tsuba.compile(ROUTINES, device=request.param)


@pytest.fixture(scope="module", params=DEVICES)
def facts(request):
    return tsuba.compile(FACTS, device=request.param).facts


def on_device(made, array):
    return made.scale.device.upload(array)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


@pytest.mark.parametrize("length", [0, 1, 64, 72, 1000, 1001])
def test_a_routine_chooses_its_launches_by_shape(made, length):
    for _ in range(3):  # A GPU repeats later calls by another path.
        total = made.total.f32(on_device(made, counting(length)))
        assert tsuba.gather(total).tolist() == [length * (length - 1) / 2]


@pytest.mark.parametrize("shape", [(5,), (1, 5), (4, 40), (1, 1, 3), (3, 2, 7), (2, 0, 7)])
def test_a_padded_result_has_the_rank_of_the_input(made, shape):
    for by in (2.0, 3.0, 0.5):
        assert np.array_equal(tsuba.gather(made.scale(on_device(made, counting(*shape)), by)), counting(*shape) * by)


def test_a_launch_writes_only_the_view_that_it_is_given(made):
    torch = pytest.importorskip("torch")
    if made.scale.device.kind == "webgpu":
        pytest.skip("PyTorch has no tensors there")
    x, whole = (torch.tensor(counting(3, 5, 6), device=str(made.scale.device)) for _ in range(2))
    expected = whole.clone()
    for by in (2.0, 3.0, 4.0):
        made.scale.launch(x[:, :2, 1:], whole[:, 1:3, :5], by)
        expected[:, 1:3, :5] = x[:, :2, 1:] * by
        assert torch.equal(whole, expected)
    result = made.scale(x.permute(2, 0, 1)[:3], 2)
    assert isinstance(result, torch.Tensor) and torch.equal(result, x.permute(2, 0, 1)[:3] * 2)


def test_a_routine_may_hand_on_part_of_an_array(made):
    x, out = on_device(made, counting(3, 5)), on_device(made, np.zeros((3, 5), np.float32))
    made.scaleCorner.launch(x, out)
    assert np.array_equal(tsuba.gather(out), np.pad(2 * counting(3, 5)[1:, 1:], [(0, 1), (1, 0)]))


def test_a_routine_may_launch_others_and_have_several_results(made):
    turned, total = tsuba.gather(made.turnAndTotal(on_device(made, counting(9, 16))))
    assert np.array_equal(turned, counting(9, 16).T) and total.tolist() == [counting(9, 16).sum()]


def test_overloads_go_by_the_number_and_types_of_arguments(made):
    for dtype in (np.float32, np.int32, np.float32):
        total = tsuba.gather(made.total(on_device(made, counting(80, dtype=dtype))))
        assert total.dtype == dtype and total.tolist() == [3160]
    x, turned, total = (on_device(made, counting(*shape)) for shape in [(2, 3), (3, 2), (1,)])
    made.total.launch(x, turned, total)
    assert tsuba.gather(total).tolist() == [15]
    assert list(made.total) == ["f32", "i32"]
    with refused("type-mismatch", "got (f64), and takes one of these:\n  (x: f32[])\n  (x: i32[])"):
        made.total(on_device(made, np.zeros(3)))


def test_a_plan_sees_scalars_lengths_and_alignment(facts):
    out, other = facts.device.upload(np.zeros(5, np.uint64)), facts.device.upload(counting(7))
    for seed, step, given, seen in [(2**64 - 1, 4, other, 107), (5, 4, other, 107), (6, 5, None, 0), (7, 6, None, 0)]:
        facts.launch(out, given, {"seed": seed, "step": step})
        expected = [seed, seen, [10, 20, 30][step % 3], 60 // step, facts.device.multiprocessors]
        assert tsuba.gather(out).tolist() == expected


def test_a_refused_call_launches_nothing(facts):
    out, short = (facts.device.upload(np.zeros(length, np.uint64)) for length in (5, 4))
    with refused("assertion", "that step is unlucky") as caught:
        facts.launch(out, None, {"seed": 1, "step": 13})
    assert "unlucky" in FACTS.split("\n")[caught.value.line - 1]
    with refused("launch-config", "divides by zero"):
        facts.launch(out, None, {"seed": 1, "step": 0})
    with refused("out-of-bounds"):
        facts.launch(short, None, {"seed": 1, "step": 1})
    with refused("launch-config", "no `results`"):
        facts(out)
    assert not tsuba.gather(out).any() and not tsuba.gather(short).any()


def test_wrong_calls_name_their_fault(made):
    x = on_device(made, counting(4, 2, 2))
    with refused("type-mismatch", "rank up to 3"):
        made.scale(on_device(made, counting(1, 1, 1, 1)), 2)
    with refused("launch-config", "`by` is missing"):
        made.scale(x)
    with refused("launch-config", "no option `grid`"):
        made.scale.launch(x, x, 2, grid=1)
    with refused("expects", "`x.shape[0] <= 3`, and got x.shape = [4, 2, 2]."):
        made.scale(x, 2)
    with refused("expects", "The result `out` of routine `scale` must have the shape [2, 0], and has [3]."):
        made.scale.launch(on_device(made, counting(2, 0)), on_device(made, counting(3)), 2)
    with refused("launch-config", "no option `by`"):
        made.scale(x, by=2)
    with refused("aliasing"):
        made.scale.launch(y := on_device(made, counting(2, 2)), y, 2)


def test_a_checked_run_reports_a_read_of_fresh_scratch():
    source = ROUTINES.replace("    rowSums.launch({}, splitAxis(x, 0, parts), sums.row(0));\n", "")
    made = tsuba.compile(source, device="cpu", checked=True)
    with refused("uninitialized"):
        made.total(on_device(made, counting(80)))


def test_a_result_that_no_launch_gets_is_refused():
    source = ROUTINES.replace("    rowSums.launch({}, sums, out);\n", "")
    total = tsuba.compile(source, device="cpu").total
    assert tsuba.gather(total(total.f32.device.upload(counting(8)))) == 28
    with refused("uninitialized", "launches no kernel that writes its result `out`"):
        total(total.f32.device.upload(counting(80)))


def test_a_generic_helper_may_pick_a_kernel_by_its_type():
    source = """
        import type { f32, i32, view } from "@tsuba/gpu/types.js";
        import { kernel, routine, typeName } from "@tsuba/gpu/lang.js";
        const make = <T extends number>(name: string) =>
          ({ put: kernel({ name, block: 1, grid: () => 1 }, (out: view<T, 1>) => out.set(0, 7)) });
        const BY_TYPE: any = { f32: make<f32>("of_f32"), i32: make<i32>("of_i32") };
        function start<T>(out: view<T, 1>) {
          const { put } = BY_TYPE[typeName<T>()];
          put.launch({}, out);
        }
        export const seven = routine({ name: "seven", results: () => ({ out: [1] }) },
          (out: view<i32, 1>) => start<i32>(out));
    """
    assert tsuba.gather(tsuba.compile(source, device="cpu").seven()).tolist() == [7]
