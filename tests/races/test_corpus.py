"""A seeded part of the corpus. `python -m benchmarks.races` goes through all of it."""

import random

from tests.races.breaking import forms_of
from tests.races.corpus import CASES
from tests.races.judging import RACING, check, judge, try_out

PROVABLE = random.Random(0).sample([case for case in CASES if not case.indexes_by_data], 12)


def test_no_sound_kernel_is_refused_and_most_are_proved():
    outcomes = {case.name: check(case) for case in PROVABLE}
    assert {name: outcome.error for name, outcome in outcomes.items() if outcome.error} == {}
    unproved = [name for name, outcome in outcomes.items() if outcome.verdict != "none"]
    assert len(unproved) <= 2, unproved


def test_sound_launches_are_accepted():
    cases = [case for case in CASES if case.name in ("productNaive", "sumAnyBlock", "histogramShared")]
    assert judge(cases) == [None] * 3
    assert [outcome.error for outcome in try_out(cases)] == [None] * 3


def _let_through(forms):
    """How many of them race, and the verdicts on those that are not refused."""
    racing = [form for form, fault in zip(forms, judge([form.case for form in forms]), strict=True) if fault in RACING]
    outcomes = zip(racing, try_out([form.case for form in racing]), strict=True)
    return len(racing), {form.name: outcome.verdict for form, outcome in outcomes if outcome.error not in RACING}


def test_no_racing_form_is_called_sound_and_nearly_all_are_refused():
    count, let_through = _let_through(
        random.Random(0).sample([form for case in PROVABLE for form in forms_of(case)], 18)
    )
    assert count >= 6
    assert "none" not in let_through.values() and len(let_through) <= 1, let_through


def test_one_buffer_for_two_parameters_is_refused_where_it_races():
    cases = [case for case in CASES if case.name in ("assignClusters", "scanByTree", "randomWalks")]
    count, let_through = _let_through([form for case in cases for form in forms_of(case) if form.kind == "one buffer"])
    assert count >= 3 and let_through == {}


def test_checks_cover_every_launch_whose_rows_overlap():
    cases = [case for case in CASES if case.name in ("factorInterior", "alignSequences")]
    assert [check(case).verdict for case in cases] == ["none", "none"]
