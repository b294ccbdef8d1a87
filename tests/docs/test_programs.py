"""The manual's host programs in TypeScript. programs/ and tensors/ have what their fragments need."""

import shutil

import pytest

from tests.docs.pages import ROOT, block, stated
from tests.docs.support import contexts, run_each, shell, template
from tests.modules.support import NODE_MODULES, install, needs_node, needs_tsc, node, passed, tsc
from tests.sources import DEVICES
from tests.workspaces import tsuba

pytestmark = needs_node

SNAKE = {"kernels/snake.ts": (ROOT / "examples/packages/training/src/kernels.ts").read_text("utf-8")}
TESTS = {"halves.test.ts": block("host.md#tests ts"), "scale.test.ts": block("diagnostics.md#no-tests ts")}
OTHER_PROJECT = block("host.md#in-another-node-project ts")


@pytest.mark.parametrize("device", DEVICES)
def test_programs(tmp_path, device):
    programs = contexts("programs")
    printed = run_each(template(tmp_path, programs, sm=[80, 90]), programs, device)
    assert printed == {name: stated(text) for name, text in programs.items()}


def test_tensors(tmp_path, libtorch):
    programs = contexts("tensors")
    printed = run_each(template(tmp_path, programs | SNAKE), programs, env=libtorch)
    assert printed == {name: stated(text) for name, text in programs.items()}


def test_tests(tmp_path):
    package = template(tmp_path)
    refused = tsuba("test", "--device", "cpu", cwd=tmp_path, status=1).stderr
    assert block("diagnostics.md#no-tests text") in refused
    for name, text in TESTS.items():
        (package / "src" / name).write_text(text)
    assert passed(shell(block("testing.md#testing-kernels sh"), tmp_path)) == 2


def test_in_another_project(tmp_path):
    package, project = template(tmp_path / "work"), tmp_path / "project"
    tsuba("build", package, "--device", "cpu")
    shutil.copytree(package / "generated", project / "generated")
    install(project, "koffi")
    text = OTHER_PROJECT.replace("load();", 'load({ device: "cpu" });') + "console.log(out.toHost().join());"
    strip = "console.log(require(process.argv[1]).transformSync(process.argv[2], { loader: 'ts' }).code)"
    (project / "main.mjs").write_text(node("-e", strip, NODE_MODULES / "esbuild", text).stdout)
    assert node("main.mjs", cwd=project).stdout == "2,4,6\n"


@needs_tsc
def test_tsc_accepts_the_typescript(tmp_path):
    package = template(tmp_path)
    tsuba("build", package)
    shutil.copytree(package / "generated", package / "src/generated")
    files = {
        **contexts("programs"),
        **contexts("tensors"),
        **{f"kernels/{name}": text for name, text in contexts("kernels").items()},
        **SNAKE,
        **TESTS,
        "other-project.ts": OTHER_PROJECT,
        "twice.ts": block("tuning.md#measuring-and-tuning ts 1"),
        "twice.bench.ts": block("tuning.md#measuring-and-tuning ts 2"),
        "scale.bench.ts": block("diagnostics.md#no-benchmarks ts"),
    }
    for name, text in files.items():
        (package / "src" / name).write_text(text, "utf-8")
    assert tsc(cwd=tmp_path).stdout == ""
