"""Choices by size, and tuning from Python."""

import json
import random
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import tsuba
from tests.modules.support import install, needs_node
from tests.runtime.cuda.support import refused
from tests.workspaces import write_workspace
from tsuba.cli import measuring
from tsuba.diagnostics import Report
from tsuba.run import timing
from tsuba.run.ranges import NOISE, divide
from tsuba.workspace import Inputs, open_workspace
from tsuba.workspace.tuning import Range, read_recorded, write_lock

# The first candidate wastes time on long arrays, and the second on short ones. The third leaves the last element out.
SOURCE = """\
import type { const_view, view } from "@tsuba/gpu/types.js";
import { routine, tuned } from "@tsuba/gpu/lang.js";
const add = kernel(
  { name: "add", block: 1, grid: () => 1 },
  (x: const_view<f32, 1>, out: view<f32, 1>, waste: u32, lacks: u32, index: u32, mark: global_ptr<u32>) => {
    let noise: u32 = 1;
    for (let round: u32 = 0; round < waste; round++) noise = ((noise ^ (noise >> 7)) * 69069 + 1) & 0xffffff;
    for (let i = lacks; i < x.shape[0]; i++) out.set(i, 2 * x.get(i));
    mark[0] = noise === 5 ? 9 : index;
    mark[1] += 1;
  },
);
export const twice = routine(
  { name: "twice", results: (x) => ({ out: x.shape }) },
  (x: const_view<f32, 1>, mark: global_ptr<u32>, out: view<f32, 1>) => {
    tuned("twice", ["short", "long", "wrong"], { by: [x.shape[0], 7] }, (kind, index) => {
      const isSlow = kind !== "wrong" && (kind === "short") === x.shape[0] > 50;
      add.launch({}, x, out, isSlow ? 20000000 : 0, kind === "wrong" ? 1 : 0, index, mark);
    });
  },
);
"""
BENCH = """\
import { bench } from "@tsuba/bench/index.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { twice } from "./main.js";
for (const n of [10, 1000])
  bench(`twice ${n}`, () => {
    const x = toGpu(new Float32Array(n).fill(1)), out = toGpu(new Float32Array(n)), mark = toGpu(new Uint32Array(2));
    return { run: () => twice.launch({}, x, mark, out), result: out };
  });
"""
RANGES = [{"upTo": [100, None], "value": "short"}]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(timing, "_EVICTED_BYTES", {"cpu": 2**14, "cuda": 2**29})
    monkeypatch.setattr(timing, "_WARM_UP_SECONDS", 0)
    monkeypatch.setattr(timing, "_MOST_SAMPLES", 7)


def entry(root, name="twice"):
    lock = json.loads((root / "tsuba.tuning.json").read_text())
    assert lock["schema"] == 2
    (found,) = lock["choices"][name].values()
    return found


def chosen(package, sizes, device="cpu"):
    kernels, place = tsuba.load(package, device=device), tsuba.device(device)
    marks = [place.upload(np.zeros(2, np.uint32)) for _ in sizes]
    for size, mark in zip(sizes, marks, strict=True):
        kernels.twice(place.upload(np.ones(size, np.float32)), mark)
    return [int(mark[0]) for mark in tsuba.gather(marks)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_python_tunes_by_size(tmp_path, device):
    package, place = write_workspace(tmp_path, SOURCE, sm="all" if device == "cuda" else 80), tsuba.device(device)
    mark, arrays = place.upload(np.zeros(2, np.uint32)), [place.upload(np.ones(n, np.float32)) for n in (3, 10, 1000)]
    cases = {f"of {x.size}": lambda kernels, x=x: {"out": kernels.twice(x, mark)} for x in arrays}
    with pytest.warns(UserWarning) as notes:
        times = tsuba.tune(package, cases | {"broken": lambda kernels: 1 / 0}, device=device)
    dropped, broken = (str(note.message) for note in notes)
    assert "\"wrong\" was dropped: in 'of 3', it gives another result: result['out'] has" in dropped
    assert "'broken' was left out: ZeroDivisionError" in broken
    assert list(times["twice"]) == ['"short"', '"long"'] and not tsuba.gather(mark).any()
    found = entry(tmp_path)
    assert (found["ranges"], found["value"], list(found["kernels"])) == (RANGES, "long", ["app/add"])
    assert chosen(package, [1, 100, 101, 5000], device) == [0, 0, 1, 1]
    assert "choices" not in (package / "generated/manifest.json").read_text()
    assert tsuba.tune(package, cases, device=device) == {}


def test_python_tunes_a_kernel_that_works_in_place(tmp_path):
    source = """import { tuned } from "@tsuba/gpu/lang.js";
    const { by } = tuned("grow", [{ by: 2.0 }, { by: 2.001 }]);
    export const grow = kernel({ name: "grow", block: 1 }, (x: global_ptr<f32>) => { x[0] *= by; });"""
    package, x = write_workspace(tmp_path, source), np.ones(2, np.float32)

    def case(kernels):
        kernels.grow.launch(x, grid=1)
        return x

    assert len(tsuba.tune(package, [case], device="cpu", rtol=0.01)["grow"]) == 2 and x.tolist() == [1, 1]
    with refused("tuning", "it returns no array"):
        tsuba.tune(package, [lambda kernels: kernels.grow.launch(x, grid=1)], device="cpu", force=True)
    with refused("tuning", "no choice's name holds 'other'"):
        tsuba.tune(package, [case], device="cpu", filter="other")
    with refused("type-mismatch", "`cases` takes"):
        tsuba.tune(package, case)


@needs_node
def test_the_command_tunes_by_size(tmp_path, capsys):
    install(tmp_path, "koffi", "esbuild")
    package = write_workspace(tmp_path, SOURCE.replace(', "wrong"]', "]"), {"src/twice.bench.ts": BENCH})
    assert measuring.tune(str(package), "cpu", None, False) == 0
    assert '"short" up to [100, any], then "long" is now in' in capsys.readouterr().out
    assert entry(tmp_path)["ranges"] == RANGES


def test_ranges_that_do_not_fit_are_reported(tmp_path):
    package = write_workspace(tmp_path, SOURCE)

    def write(*ranges):
        found = {"value": "long", "device": "a card", "candidates": "", "kernels": {}, "ranges": ranges}
        (tmp_path / "tsuba.tuning.json").write_text(json.dumps({"schema": 2, "choices": {"twice": {"cpu": found}}}))

    write({"upTo": [5, 6], "value": "short"}, {"upTo": [5, 7], "value": "wrong"}, {"upTo": [9, None], "value": "gone"})
    with pytest.warns(UserWarning, match='"gone" is no longer a candidate'):
        assert chosen(package, [5, 9, 10]) == [2, 0, 1]
    write({"upTo": [5], "value": "short"})
    with pytest.warns(UserWarning, match="other sizes"):
        assert chosen(package, [5]) == [1]
    write({"upTo": ["5"], "value": "short"})
    with refused("config", "must be an integer"):
        chosen(package, [5])


def test_a_released_lock_file_opens_whole(tmp_path):
    released = Path(__file__).with_name("schema1.tuning.json")
    source = """import { tuned } from "@tsuba/gpu/lang.js";
    const { threads } = tuned("twice", [{ threads: 64, waste: 20000 }, { threads: 32, waste: 0 }]);
    export const twice = kernel({ name: "other", block: threads }, () => {});"""
    package = write_workspace(tmp_path, source)
    shutil.copy(released, tmp_path / "tsuba.tuning.json")
    assert tsuba.load(package, device="cpu").twice.block == (32, 1, 1)
    workspace = open_workspace(package, Report()).workspace
    write_lock(workspace, read_recorded(workspace, Inputs()))
    assert (tmp_path / "tsuba.tuning.json").read_text() == released.read_text().replace('"schema": 1', '"schema": 2')


def test_boundaries_lie_midway_by_ratio_and_neighbours_merge():
    winners = {1: "a", 4: "a", 100: "b", 400: "b", 10_000: "a", 20_000: "a"}
    times = {(size,): {value: 1 if value == best else 2 for value in "ab"} for size, best in winners.items()}
    assert divide(times) == ((Range((20,), "a"), Range((2000,), "b")), "a")
    assert divide({(1,): {"a": 1, "b": 1.005}, (9,): {"a": 2, "b": 1}}) == ((), "b")


def test_every_measured_size_gets_a_candidate_near_its_best():
    chance = random.Random(0)
    for rank in [1, 2, 3] * 20:
        points = chance.sample(list(product([0, 1, 2, 30, 31, 4096], repeat=rank)), 6 if rank == 1 else 12)
        times = {point: {value: chance.choice([1, 1.005, 1.5, 3]) for value in "abc"} for point in points}
        ranges, rest = divide(times)
        for point, seconds in times.items():
            value = next((part.value for part in ranges if part.holds(point)), rest)
            assert seconds[value] <= NOISE * min(seconds.values())
