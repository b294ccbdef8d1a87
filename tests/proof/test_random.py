"""Brief, seeded runs of the two generators."""

import subprocess
import sys

import pytest

import tsuba
from tests.proof import agreement, robustness
from tests.proof.agreement import BATCH, Setup
from tests.proof.evaluator import evaluate
from tests.proof.random_programs import generate
from tests.proof.random_scalars import FEATURES
from tests.proof.shrinking import shrink

THIRTY_TWO_BITS = tuple(each for each in FEATURES if each not in ("narrow", "wide", "halves", "doubles"))


@pytest.mark.parametrize(
    ("first", "batches", "setup"),
    [
        pytest.param(0, 2, Setup(), id="cpu"),
        pytest.param(100, 1, Setup(checked=True), id="checked"),
        pytest.param(200, 1, Setup(features=THIRTY_TWO_BITS), id="32 bits"),
        pytest.param(300, 1, Setup("cuda", compile_only=True), id="nvrtc"),
        pytest.param(400, 4, Setup("cuda"), id="cuda", marks=pytest.mark.gpu),
    ],
)
def test_random_programs_agree_with_the_evaluator(first, batches, setup):
    if setup.device == "cuda" and not setup.compile_only:
        major, minor = tsuba.device("cuda").capability
        setup = setup._replace(sm=10 * major + minor)
    outcomes = {}
    for start in range(first, first + batches * BATCH, BATCH):
        outcomes |= agreement.run(range(start, start + BATCH), setup)
    for seed, outcome in outcomes.items():
        assert not outcome.is_fault, agreement.explain(seed, outcome, setup, rounds=10)
    assert sum(each.kind in ("agrees", "compiles") for each in outcomes.values()) > len(outcomes) * 0.6


def test_a_wrong_bit_is_noticed(monkeypatch):
    def spoiled(program, memory):
        evaluate(program, memory)
        memory["u64s"][-1] ^= 1

    monkeypatch.setattr(agreement, "evaluate", spoiled)
    assert agreement.run([0], Setup())[0].kind == "differs"


def test_shrinking_keeps_what_fails():
    program = next(each for each in map(generate, range(100)) if "switch" in str(each))
    small = str(shrink(program, lambda programs: ["switch" in str(each) for each in programs]))
    assert "switch" in small
    assert len(small) < 150 < len(str(program))


def test_the_evaluator_shares_no_code_with_the_compiler():
    code = "import sys, tests.proof.random_programs, tests.proof.evaluator; sys.exit('tsuba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=robustness.SEEDS[0].parents[3]).returncode == 0


@pytest.mark.parametrize("path", robustness.SEEDS, ids=lambda path: path.stem)
def test_the_sources_to_mutate_are_valid(path):
    assert not robustness.try_source(robustness.with_imports(path.read_text("utf-8"))).failed


def test_mutants_give_only_diagnostics():
    outcomes, faults = robustness.run(range(250), compile_one_in=25)
    assert not faults, "\n".join(faults.values())
    assert outcomes["accepted"] > outcomes["syntax"] > 0
