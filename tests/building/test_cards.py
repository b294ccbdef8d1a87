"""Which targets a workspace is built for, and which cards then run it. The cards are the fake driver's."""

import json
import subprocess
import sys

import pytest

from tests.launch.fixture import fake_driver
from tests.modules.support import install, needs_node
from tests.workspaces import kernel, tsuba, write_workspace
from tsuba import manifest
from tsuba.target import EVERY_CARD, KNOWN_SMS, Target, best_target, every_card_for

ON_HOPPER = 'import { targetHas } from "@tsuba/gpu/lang.js";\n' + kernel(
    'if (threadIdxX() === 0) out[0] = targetHas("90a") ? 1234 : 0;'
)
NEEDS_AMPERE = kernel(spec="requires: { sm: 80 }")
LARGE = kernel(
    "const tile = sharedArray<f32>(30000);\ntile[threadIdxX()] = 1;\nsyncthreads();\nout[threadIdxX()] = tile[1];"
)


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    env = fake_driver(tmp_path_factory.mktemp("driver"))
    return lambda numbers: env | {"FAKE_CUDA_CARDS": numbers}


def targets_of(package):
    return [variant["target"] for variant in manifest.read(package / "generated")["kernels"][0]["variants"]]


@pytest.mark.parametrize(
    ("built", "card", "expected"),
    [
        ("80 86", 89, "sm_86"),
        ("80 86", 87, None),
        ("87", 89, None),
        ("80 87", 87, "sm_87"),
        ("90 90a", 90, "sm_90a"),
        ("100 100a", 103, "sm_100"),
        ("100", 110, None),
    ],
)
def test_best_target(built, card, expected):
    best = best_target([Target.named(f"sm_{name}") for name in built.split()], card)
    assert (best and best.arch) == expected


def test_all_has_one_target_for_each_card():
    assert all(sum(target.runs_on(card) for target in EVERY_CARD) == 1 for card in KNOWN_SMS)


def test_90_has_hoppers_own_instructions(tmp_path):
    package = write_workspace(tmp_path, ON_HOPPER, sm=90)
    tsuba("build", package)
    assert ".target sm_90a" in (package / "generated/sm_90/twice.ptx").read_text()
    assert "1234" in (package / "generated/sm_90/twice.cu").read_text()


def test_new_workspace_launches_on_every_card(tmp_path, cards):
    tsuba("init", tmp_path)
    assert tsuba("build", tmp_path).stderr == ""
    program = f"""import tsuba
for index in range(8):
    gpu = tsuba.device(f"cuda:{{index}}")
    tsuba.load({str(tmp_path)!r}, device=gpu).scale.launch(gpu.alloc(4, "f32"), 2.0, 4, grid=1)"""
    env = cards("75,80,87,89,90,103,110,121")
    subprocess.run([sys.executable, "-c", program], env=env, check=True)
    assert "\nok       GPU " in tsuba("doctor", tmp_path, env=env).stdout


@needs_node
@pytest.mark.parametrize(("card", "expected"), [("75", "75"), ("87", "87"), ("89", "80"), ("121", "120")])
def test_a_program_runs_on_every_card(tmp_path, cards, card, expected):
    source = """import { deviceMalloc, targetSm } from "@tsuba/gpu/lang.js";
    twice.launch({ grid: 1 }, deviceMalloc<f32>(2));
    console.log(targetSm());"""
    install(tmp_path, "koffi", "esbuild")
    assert (
        tsuba("run", write_workspace(tmp_path, kernel() + source, sm="all"), env=cards(card)).stdout.strip() == expected
    )


def test_all_leaves_out_the_cards_that_lack_something_and_says_so(tmp_path):
    package = write_workspace(tmp_path, NEEDS_AMPERE, sm="all")
    for name in ("check", "build"):
        (warning,) = json.loads(tsuba(name, package, "--format", "json").stdout)
        assert (warning["code"], warning["severity"]) == ("capability", "warning")
        assert "not built for sm_75:" in warning["message"] and '[80, 87, "90a", 100, 110, 120]' in warning["help"]
    assert targets_of(package) == [target.arch for target in EVERY_CARD[1:]]


def test_what_only_a_test_needs_leaves_no_card_out(tmp_path):
    package = write_workspace(tmp_path, files={"src/main.ts": "export {};", "src/a.test.ts": NEEDS_AMPERE}, sm="all")
    assert json.loads(tsuba("check", package, "--format", "json").stdout) == []


@pytest.mark.parametrize(
    ("source", "sm", "code"),
    [
        (NEEDS_AMPERE, [75, 80], "capability"),
        (kernel(spec="requires: { sm: 130 }"), "all", "capability"),
        (kernel("out[0] = missing;", spec="requires: { sm: 80 }"), "all", "unknown-name"),
    ],
    ids=["listed", "no card", "another error"],
)
def test_what_stays_an_error(tmp_path, source, sm, code):
    assert f"error[{code}]" in tsuba("check", write_workspace(tmp_path, source, sm=sm), status=1).stderr


@pytest.mark.parametrize(
    ("source", "sm", "card", "words"),
    [
        (None, [80, 90], "90,87", "which sm_87 does not run"),
        (None, "all", "70", "is not supported: it is sm_70"),
        (NEEDS_AMPERE, "all", "75", "needs sm_80"),
        (LARGE, 80, "86", "shared arrays take 120,000 bytes"),
    ],
    ids=["no target", "too old", "left out", "less shared memory"],
)
def test_doctor_finds_a_card_that_cannot_launch(tmp_path, cards, source, sm, card, words):
    said = tsuba("doctor", write_workspace(tmp_path, source, sm=sm), env=cards(card), status=1).stdout
    (row,) = [line for line in said.splitlines() if line.startswith("problem")]
    assert row.startswith("problem  GPU") and words in row


def test_doctor_finds_a_driver_that_is_too_old(tmp_path, cards):
    said = tsuba("doctor", cwd=tmp_path, env=cards("90") | {"FAKE_CUDA_VERSION": "12040"}, status=1).stdout
    assert "problem  GPU        the NVIDIA driver is for CUDA 12.4. Install driver 570" in said


@needs_node
def test_a_run_compiles_what_it_names_of_the_library_for_its_card_alone(tmp_path, cards):
    source = """import { fill } from "@tsuba/kernels";
    import { targetHas } from "@tsuba/gpu/lang.js";
    import { readFileSync } from "node:fs";
    const described = readFileSync(decodeURIComponent(process.execArgv.join().split("?run=")[1]), "utf8");
    const binaries = JSON.parse(described).session.builds.flatMap((build) => Object.keys(build.files));
    console.log(fill.f32.name, targetHas("90a"), ...new Set(binaries.map((name) => name.split("/")[0])));
    console.log(binaries.some((name) => /fill_f32/.test(name)), binaries.some((name) => /fill_(?!f32)/.test(name)));"""
    install(tmp_path, "koffi", "esbuild")
    done = tsuba("run", write_workspace(tmp_path, source, sm="all"), env=cards("90"))
    assert (done.stdout.split()[1:], done.stderr) == (["true", "sm_90a", "true", "false"], "")


@pytest.mark.parametrize(
    ("pin", "left_out"), [("12.6.85", [100, 110, 120]), ("12.8", [110]), ("12", [110]), (None, [])]
)
def test_all_has_the_targets_that_the_pinned_nvrtc_knows(pin, left_out):
    assert [target.sm for target in EVERY_CARD if target not in every_card_for(pin)] == left_out


@needs_node
def test_a_driver_for_cuda_12_refuses_the_code_of_nvrtc_13(tmp_path, cards):
    launch = 'import { toGpu } from "@tsuba/gpu/host.js";\ntwice.launch({ grid: 1 }, toGpu(new Float32Array(2)));'
    package, env = write_workspace(tmp_path, kernel() + launch, sm=90), cards("90") | {"FAKE_CUDA_VERSION": "12080"}
    install(tmp_path)
    assert "is for CUDA 12, and NVRTC 13 compiled kernel `twice`" in tsuba("run", package, env=env, status=1).stderr
    said = tsuba("doctor", package, env=env, status=1).stdout
    assert 'set "nvrtc" to "12.9"' in said and "`[cuda12]` extra" in said
    write_workspace(tmp_path, nvrtc="12.9")
    assert "pip install 'nvidia-cuda-nvrtc-cu12==12.9.*'" in tsuba("build", package, status=1).stderr
