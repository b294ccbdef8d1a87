"""`tsuba prove`."""

import json

import pytest

from tests.workspaces import contents, kernel, tsuba, write_package, write_workspace

HELPER = """\
import type { const_ptr, f32, u32 } from "@tsuba/gpu/types.js";
export const look = (table: const_ptr<f32>, id: u32): f32 => table[id];
"""
PARAMS = "table: const_ptr<f32>, ids: const_ptr<u32>, out: global_ptr<f32>, n: u32"
GATHER = 'import { unchecked } from "@tsuba/gpu/lang.js"; import { look } from "./look.js";\n' + kernel(
    """const i = threadIdxX(), tile = sharedArray<f32>(32);
tile[i] = unchecked(table)[n];
for (const k of unroll(4)) tile[i] += look(table, ids[i] + k);
syncthreads(); out[ids[i]] = tile[(n % ids[i]) % 32];""",
    "gather",
    params=PARAMS,
    spec="expects: (table, ids, out, n) => n > 3",
)
OWN = "out[threadIdxX()] = 1;"
BY_TARGET = 'import { targetSm } from "@tsuba/gpu/lang.js";\n' + kernel(
    "if (targetSm() >= 90) out[ids[threadIdxX()]] = 1;", params=PARAMS
)


def proved(*arguments, **options):
    return json.loads(tsuba("prove", *arguments, "--format", "json", **options).stdout)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    files = {"src/look.ts": HELPER, "src/main.test.ts": "import './main.js'; not even TypeScript"}
    source = GATHER + kernel("const tile = sharedArray<f32>(32); tile[threadIdxX()] = 1;", "inside")
    return write_workspace(tmp_path_factory.mktemp("prove").resolve(), source, files, nvrtc="13.9.9")


def test_text_folds_repeats_and_names_both_lines_of_a_helper(package):
    before = contents(package.parents[1])
    lines = [" ".join(line.split()) for line in tsuba("prove", cwd=package).stdout.splitlines()]
    assert lines[0] == "gather (src/main.ts:4)"
    assert {
        "line 4 `table` and `ids` must not overlap `out`",
        "line 4 `n > 3`, as `expects` says",
        "line 8 ids.length >= 32, so that the read stays inside `ids`",
        "line 8 `table[id]`: the read stays inside `table` (inlined from src/look.ts:2, 4 times)",
        "line 9 `n % ids[i]`: the divisor is not zero",
    } <= set(lines)
    vouched = lines.index("The source vouches for these:")
    assert lines[vouched + 1] == "line 7 `unchecked(table)[n]`: the read stays inside `table`"
    assert "1 check: 1 proved, 0 checked at launch, 0 guarded, 0 vouched for" in lines
    assert contents(package.parents[1]) == before


@pytest.mark.parametrize("device", ["cuda", "cpu", "webgpu"])
def test_json_counts_each_guard(package, device):
    gather, inside = proved(package, "--device", device)
    assert (inside["kernel"], inside["guards"], inside["conditions"]) == ("inside", 0, [])
    assert gather["guards"] == sum(row["times"] for row in gather["guarded"]) == 6
    first = gather["guarded"][0]
    assert (first["kind"], first["file"], first["line"], first["times"]) == ("bounds", f"{package}/src/look.ts", 2, 4)
    assert [(call["file"], call["line"]) for call in first["calledFrom"]] == [(f"{package}/src/main.ts", 8)]
    assert {"aliasing", "expects", "misaligned"} <= {check["code"] for check in gather["launchChecks"]}
    assert gather["checks"]["vouched"] == 1


def test_targets_are_reported_apart_only_where_they_differ(tmp_path):
    package = write_workspace(tmp_path, BY_TARGET + kernel(OWN, "same"), sm=[75, 80, 90])
    assert [(report["kernel"], report["targets"], report["guards"]) for report in proved(package)] == [
        ("same", ["sm_75", "sm_80", "sm_90"], 0),
        ("twice", ["sm_75", "sm_80"], 0),
        ("twice", ["sm_90"], 1),
    ]
    headings = [line for line in tsuba("prove", cwd=package).stdout.splitlines() if line[:1].isalpha()]
    assert [line.partition(")")[2] for line in headings] == ["", ", on sm_75 and sm_80", ", on sm_90"]


def test_filter_chooses_among_the_kernels_of_every_package(tmp_path):
    write_workspace(tmp_path, kernel(OWN, "first") + kernel(OWN, "other"))
    write_package(tmp_path, kernel(OWN, "first_too"), name="more")
    found = proved(tmp_path, "--filter", "first")
    assert [(report["package"], report["kernel"]) for report in found] == [("app", "first"), ("more", "first_too")]
    assert tsuba("prove", tmp_path, "-t", "third").stdout == "No kernel's name holds 'third'.\n"


def test_an_error_gives_no_report(tmp_path):
    done = tsuba("prove", write_workspace(tmp_path, kernel("out[0] = missing;")), "--format", "json", status=1)
    assert done.stdout == "" and "unknown-name" in done.stderr


def test_library(tmp_path):
    (report,) = proved("@tsuba/kernels", "--filter", "transpose_f32", "--sm", "80", cwd=tmp_path)
    assert (report["kernel"], report["targets"], report["checks"]["vouched"]) == ("transpose_f32", ["sm_80"], 0)
    assert report["checks"]["proved"] > 0
    assert "@tsuba/kernels, " in tsuba("prove", "@tsuba/kernel", status=1).stderr
    tsuba("prove", "--sm", "80", status=2)


def test_a_condition_is_shown_as_ordinary_launches_meet_it(tmp_path):
    body = "const i = blockIdxX() * 32 + threadIdxX(); if (i < n) out[i] = 1;"
    package = write_workspace(tmp_path, 'import { blockIdxX } from "@tsuba/gpu/lang.js";' + kernel(body, params=PARAMS))
    (bounds,) = (row for row in proved(package)[0]["conditions"] if row["kind"] == "bounds")
    assert (bounds["condition"], bounds["alternatives"]) == ("n <= out.length", ["32 * gridDimX() <= out.length"])
