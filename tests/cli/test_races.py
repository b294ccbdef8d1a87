"""What `tsuba prove`, `check` and `build` say of races."""

import json

import pytest

from tests.workspaces import kernel, tsuba, write_package, write_workspace
from tsuba.build.passes import check_unit
from tsuba.library import library_unit
from tsuba.target import Target

TILE = "const t = threadIdxX(), tile = sharedArray<f32>(32);\ntile[t] = out[t];\n"
SOUND = kernel(TILE + "syncthreads();\nout[t] = tile[31 - t];\nsyncthreads();", "sound")
RACY = kernel(TILE + "out[t] = tile[31 - t];", "racy")
SCATTER = kernel(
    "const t = threadIdxX();\nout[ids[t]] = t as f32;", "scatter", params="ids: const_ptr<u32>, out: global_ptr<f32>"
)
GATHER = kernel(
    "const t = threadIdxX(), id = ids[t];\nout[t] = table[id];",
    "gather",
    params="ids: const_ptr<u32>, table: global_ptr<f32>, out: global_ptr<f32>",
)


def prove(package, *arguments, status=0):
    done = tsuba("prove", *arguments, cwd=package, status=status)
    return [" ".join(line.split()) for line in done.stdout.splitlines()], done.stderr


def reports(package, *arguments, status=0):
    done = tsuba("prove", package, "--format", "json", *arguments, status=status)
    return {report["kernel"]: report for report in json.loads(done.stdout)}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return write_workspace(tmp_path_factory.mktemp("races").resolve(), SOUND + SCATTER + GATHER)


def test_json_has_each_verdict(package):
    found, main = reports(package), f"{package}/src/main.ts"
    assert {name: report["races"] for name, report in found.items()} == {
        "gather": "none",
        "scatter": "unknown",
        "sound": "none",
    }
    unknown = found["scatter"]["unknown"]
    assert unknown["accesses"] == [{"file": main, "line": 14, "column": 1, "calledFrom": []}] * 2
    assert unknown["array"] == "out" and "data" in unknown["reason"]
    assert found["gather"]["assumedApart"] == [["table", "out"]]
    assert found["sound"]["needlessBarriers"] == [{"file": main, "line": 9, "column": 1}]
    assert {(check["code"], check["file"]) for check in found["sound"]["raceChecks"]} == {("race", main)}


def test_text_lists_what_a_verdict_rests_on_and_strict_fails_on_unknown(package):
    lines, errors = prove(package, "--strict", status=1)
    assert [line for line in lines if line.startswith("Races")] == ["Races: none", "Races: unknown", "Races: none"]
    assert {
        "line 14 an access to `out`",
        "line 16 proved only if `table` and `out` are separate buffers",
        "line 9 `syncthreads()`",
        "line 8 if `gridDimX()` or `gridDimY()` or `gridDimZ()` is more than 1",
    } <= set(lines)
    assert "src/main.ts:14:1: error[unproved]: kernel `scatter`" in errors
    assert "src/main.ts:9:1: hint[needless-barrier]" in prove(package, "--strict", "--filter", "sound")[1]


def test_a_kernel_that_races_is_reported_with_the_others(tmp_path):
    write_workspace(tmp_path, RACY + SOUND)
    write_package(tmp_path, RACY.replace("racy", "also"), name="more")
    found = reports(tmp_path, status=1)
    assert [report["races"] for report in found.values()] == ["found", "none", "found"]
    assert (found["racy"]["error"]["code"], found["racy"]["error"]["line"], found["sound"]["error"]) == (
        "race",
        7,
        None,
    )
    assert "2 errors" in tsuba("check", tmp_path, status=1).stderr


def test_a_hint_comes_from_check_and_not_from_a_build(tmp_path):
    package = write_workspace(tmp_path, SOUND)
    (hint,) = json.loads(tsuba("check", package, "--format", "json").stdout)
    assert (hint["code"], hint["severity"], hint["line"]) == ("needless-barrier", "hint", 9)
    assert json.loads(tsuba("build", package, "--device", "webgpu", "--format", "json").stdout) == []


def test_a_build_does_not_search_the_librarys_own_kernels():
    unit = library_unit("@tsuba/kernels", lambda *_: {"transpose_f32"})
    assert check_unit(unit, [Target("cuda", 80)]).kernels and not unit.verdicts.by_kernel
