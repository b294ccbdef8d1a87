"""Kernels keep the language's meaning, under both compilers of WGSL."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tsuba
from tests.modules.support import needs_node
from tests.proof import agreement, random_unions
from tests.proof.random_scalars import FEATURES
from tests.sources import probe, run
from tests.workspaces import tsuba as command
from tests.workspaces import write_workspace
from tsuba.emit.glue import write_glue

SOURCE = (Path(__file__).parent / "agreeing.ts").read_text("utf-8")
CASES = re.findall(r'^agree\("(.*?)"', SOURCE, re.M)
# Some kernels read lanes that their block lacks, to compare what the devices give.
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*division-by-zero"),
    pytest.mark.filterwarnings("ignore:.*divergent-warp"),
]
LEFT_OUT = ("doubles", "fusion", "barriers", "atomics", "write-backs", "respelled-swaps", "lookups")
SUBSET = tuple(feature for feature in FEATURES if feature not in LEFT_OUT)
INTEGERS = tuple(each for each in SUBSET if each not in ("halves", "singles"))


def arguments():
    return {"out": np.zeros(1024, "i4"), "input": np.arange(256, dtype="i4"), "n": 5}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return write_workspace(tmp_path_factory.mktemp("agreeing"), files={"src/main.ts": SOURCE})


@pytest.fixture(scope="module")
def expected(package):
    kernels = tsuba.load(package, device="cpu")
    return {name: run(kernels[name], *arguments().values(), grid=2)[0].tolist() for name in CASES}


@pytest.fixture(scope="module")
def kernels(package, gpu):
    return tsuba.load(package, device=gpu)


@pytest.fixture(scope="module")
def module(package, browser):
    command("build", package, "--device", "webgpu")
    return browser.serve(next(package.glob("generated/*.webgpu.js")).read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_wgpu_agrees_with_the_cpu(name, kernels, expected):
    assert any(expected[name])
    assert run(kernels[name], *arguments().values(), grid=2)[0].tolist() == expected[name]


@pytest.mark.parametrize("name", CASES)
def test_chromium_agrees_with_the_cpu(name, browser, module, expected):
    assert browser.launch(module, name, arguments(), 2)["out"].tolist() == expected[name]


def check_random_programs(seeds, setup):
    outcomes = agreement.run(seeds, setup)
    for seed, outcome in outcomes.items():
        assert not outcome.is_fault, agreement.explain(seed, outcome, setup, rounds=5)
    assert sum(each.kind == "agrees" for each in outcomes.values()) > len(outcomes) / 2


def test_random_programs_on_wgpu(gpu):
    if "llvmpipe" not in gpu.name:
        pytest.skip("compares floats bit for bit, which holds on Mesa's driver for the processor")
    check_random_programs(range(10, 20), agreement.Setup("webgpu", features=SUBSET))


@needs_node
def test_unions_and_classes_on_wgpu(gpu):
    outcomes = random_unions.run(range(30, 36), agreement.Setup("webgpu", features=()))
    assert {outcome.kind for outcome in outcomes.values()} - {"aliasing"} == {"agrees"}


def launch_in(browser):
    def launch(output, arrays, grid, _):
        script = write_glue(output.manifest, output.files)["random.webgpu.js"]
        return browser.launch(browser.serve(script), "all", arrays, grid)

    return launch


def test_random_programs_in_chromium(browser, monkeypatch):
    """Its adapter takes the freedom that WGSL gives it with floats, so these have integers alone."""
    monkeypatch.setattr(agreement, "launch", launch_in(browser))
    check_random_programs(range(20, 40), agreement.Setup("webgpu", features=INTEGERS))


def test_halves_convert_exactly(gpu):
    body = """
        const i = blockIdxX() * 64 + threadIdxX();
        wide[i] = all[i];
        half[i] = x[i];
        brain[i] = x[i];
    """
    types = {"all": "f16", "wide": "f32", "x": "f32", "half": "f16", "brain": "bf16"}
    kernel = probe(", ".join(f"{name}: global_ptr<{of}>" for name, of in types.items()), body, 64, device=gpu)
    every = np.arange(1 << 16, dtype="u2").view("f2")
    with np.errstate(all="ignore"):
        # Ties, and their neighbours.
        x = (
            every.astype("f4").view("u4") + np.resize(np.array([0x1000, 0xFFF, 0x1001, 0x8000, 0], "u4"), 1 << 16)
        ).view("f4")
        wanted = every.astype("f4"), x.astype("f2"), x.astype(ml_dtypes.bfloat16)
    _, wide, _, half, brain = run(
        kernel, every, np.zeros_like(x), x, np.zeros_like(every), np.zeros_like(wanted[2]), grid=1024
    )
    for got, want in zip((wide, half, brain), wanted, strict=True):
        np.testing.assert_array_equal(got.astype("f4"), want.astype("f4"))
