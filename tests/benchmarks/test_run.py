import json

from benchmarks import run
from benchmarks.harness import Measurement, benchmark, expect, require


@benchmark(peer="a slow peer", target=3)
def quick():
    return Measurement(0.5, 2.0, {"GB/s": 12.5})


@benchmark(peer="an absent peer")
def absent():
    require("no_such_module_anywhere")


@benchmark(peer="a right peer")
def wrong():
    expect(1 + 1 == 3, "the sums differ")


def test_ratio_is_the_peers_time_over_ours(tmp_path, capsys):
    assert run.run([("demo", quick), ("demo", absent)], tmp_path / "out.json") == 0
    (result,) = json.loads((tmp_path / "out.json").read_text())
    assert (result["name"], result["peer"], result["ratio"], result["GB/s"]) == ("quick", "a slow peer", 4, 12.5)
    assert "skipped: needs no_such_module_anywhere" in capsys.readouterr().out


def test_wrong_result_fails_the_run_and_gives_no_figure(tmp_path):
    assert run.run([("demo", wrong), ("demo", quick)], tmp_path / "out.json") == 1
    assert [result["name"] for result in json.loads((tmp_path / "out.json").read_text())] == ["quick"]


def test_names_are_unique():
    names = [each.name for held in run.find_suites().values() for each in held]
    assert len(names) == len(set(names))
