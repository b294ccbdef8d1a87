"""A few random kernels. `python -m tests.races.fuzzing` tries many."""

from tests.races.fuzzing import fuzz


def test_the_prover_agrees_with_checked_runs():
    results = fuzz(range(10))
    assert {result.seed: result.complaint for result in results if result.complaint} == {}
    assert {"none", "found"} <= {result.verdict for result in results}
