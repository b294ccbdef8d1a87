"""Brief, seeded runs of the random programs and of the mutated sources."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

import tsuba
from tests.modules.support import needs_node
from tests.proof import __main__ as command
from tests.proof import agreement, random_unions, robustness
from tests.proof.agreement import Setup
from tests.proof.lockstep import Unspecified, evaluate
from tests.proof.random_programs import Program, generate, kind_of
from tests.proof.random_scalars import FEATURES
from tests.proof.random_statements import cell_type
from tests.proof.shrinking import shrink
from tests.proof.trees import Function, Node, assignment, block, buffer, declare, literal, named, part
from tests.sources import DEVICES

ROOT = robustness.SEEDS[0].parents[3]
THIRTY_TWO_BITS = tuple(feature for feature in FEATURES if feature not in ("narrow", "wide", "halves", "doubles"))


def body_of(*statements):
    return Node("do", None, "@\n@", (block([], "@"), block(statements)))


@pytest.mark.parametrize(
    ("seeds", "setup"),
    [
        pytest.param(range(30), Setup(), id="cpu"),
        pytest.param(range(1400, 1480), Setup(optimised=False), id="unoptimised"),
        pytest.param(range(100, 120), Setup(checked=True), id="checked"),
        pytest.param(range(200, 220), Setup(features=THIRTY_TWO_BITS), id="32 bits"),
        pytest.param(range(300, 320), Setup("cuda", compile_only=True), id="nvrtc"),
        pytest.param(range(400, 480), Setup("cuda"), id="cuda", marks=pytest.mark.gpu),
    ],
)
def test_random_programs_give_the_right_values(seeds, setup):
    if setup.device == "cuda" and not setup.compile_only:
        major, minor = tsuba.device("cuda").capability
        setup = setup._replace(sm=10 * major + minor)
    outcomes = agreement.run(seeds, setup)
    for seed, outcome in outcomes.items():
        assert not outcome.is_fault, agreement.explain(seed, outcome, setup, rounds=10)
    assert sum(outcome.kind in ("agrees", "accepted") for outcome in outcomes.values()) >= len(seeds) * 0.9


@needs_node
@pytest.mark.parametrize("device", DEVICES)
def test_unions_and_classes_give_what_node_does(device):
    major, minor = (9, 0) if device == "cpu" else tsuba.device("cuda").capability
    outcomes = random_unions.run(range(20), Setup(device, features=(), optimised=False, sm=10 * major + minor))
    for program, outcome in outcomes.items():
        assert not outcome.is_fault, agreement.describe(program, outcome)
    assert sum(outcome.kind == "agrees" for outcome in outcomes.values()) >= 15


def test_a_wrong_bit_is_noticed(monkeypatch):
    def spoiled(program, memory, threads):
        evaluate(program, memory, threads)
        memory["i32s"][-1] ^= 1

    monkeypatch.setattr(agreement, "evaluate", spoiled)
    program = Program(0, "alone", body_of(assignment(part(buffer("i32"), 0, "i32"), literal(1))))
    (outcome,) = agreement.outcomes_of([program], Setup(optimised=False))
    assert outcome.is_fault
    assert outcome.detail.startswith("i32s[31] of thread 7")


def test_two_versions_are_compared_and_a_refusal_spares_its_neighbours():
    versions = [
        ("f64s[8] = 1;", "f64s[8] = 1; f64s[31] = 2;"),
        ("f64s[8] = 1;", "f64s[8] = missing;"),
        ("f64s[8] = 0.0;", "f64s[8] = -0.0;"),
    ]
    programs = [Program(0, "added-reads", body_of(Node("twin", None, first, (), second))) for first, second in versions]
    outcomes = agreement.outcomes_of(programs, Setup(optimised=False))
    assert [outcome.kind for outcome in outcomes] == ["agrees", "unknown-name", "differs"]


def test_the_evaluator_notices_a_race():
    def without_barriers(node):
        children = tuple(without_barriers(child) for child in node.children if child.op != "barrier")
        return node._replace(children=children)

    programs = [generate(seed) for seed in range(40) if kind_of(seed) == "team"]
    with pytest.raises(Unspecified, match="race"):
        for program in programs:
            agreement.expected(replace(program, tree=without_barriers(program.tree)), Setup())


def test_map_on_an_array_in_memory_sees_what_its_callback_writes():
    cell = cell_type(FEATURES)
    pair_type = dict(cell.fields)["at"]
    pair = part(part(buffer(cell), 0, cell), "at", pair_type)
    write = Node("assign", "f32", "(@ = @)", (part(pair, 1, "f32"), named("x", "f32")))
    callback = Node("function", Function(("f32", "i32"), "f32"), "(x, _) => @", (write,), ["x", "_"])
    body = body_of(
        assignment(part(pair, 0, "f32"), literal(5)),
        assignment(part(pair, 1, "f32"), literal(6)),
        declare("const", "mapped", pair_type, Node("map", pair_type, "@.map(@)", (pair, callback))),
        assignment(part(buffer("f32"), 0, "f32"), part(named("mapped", pair_type), 1, "f32")),
    )
    program, setup = Program(0, "alone", body), Setup(optimised=False)
    assert agreement.expected(program, setup)["f32s"][0] == 5
    assert agreement.outcomes_of([program], setup)[0].kind == "agrees"


def test_shrinking_keeps_what_fails():
    tree = next(program.tree for program in map(generate, range(100)) if "switch" in str(program))
    small = str(shrink(tree, lambda trees: ["switch" in str(candidate) for candidate in trees]))
    assert "switch" in small
    assert len(small) < 150 < len(str(tree))


def run_or_crash(seeds, setup):
    if 3 in seeds:
        os._exit(1)
    return dict.fromkeys(seeds, agreement.Outcome("agrees"))


def test_the_command_outlives_a_crash_and_resumes(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(agreement, "run", run_or_crash)
    monkeypatch.setattr(command.workers, "stop_on_signals", lambda: None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    options = ["--folder", str(tmp_path), "--jobs", "2", "--batch", "4"]
    assert command.main([*options, "--count", "10"]) == 1
    assert command.main([*options, "--count", "14", "--resume"]) == 1
    logged = [json.loads(line) for line in (tmp_path / "outcomes.jsonl").read_text().splitlines()]
    assert sorted(seed for seed, *_ in logged) == list(range(14))
    assert [path.name for path in tmp_path.glob("*.ts")] == ["3.ts"]
    assert "1 faults in 14 programs" in capsys.readouterr().out


def test_the_evaluator_shares_no_code_with_the_compiler():
    code = "import sys, tests.proof.random_programs, tests.proof.lockstep; sys.exit('tsuba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("path", robustness.SEEDS, ids=lambda path: path.stem)
def test_the_sources_to_mutate_are_valid(path):
    assert not robustness.try_source(robustness.with_imports(path.read_text("utf-8"))).failed


def test_mutants_give_only_diagnostics():
    outcomes, faults = robustness.run(range(250), compile_one_in=25)
    assert not faults, "\n".join(faults.values())
    assert outcomes["accepted"] > outcomes["syntax"] > 0
