"""The tarball in a fresh project, through that project's own tools."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.docs.pages import ROOT, block
from tests.modules.support import NODE_MODULES, needs_node, tsc
from tests.npm.support import LIBRARY, RESULTS, edit, run, variables
from tests.webgpu.browser import CHROMIUM, Browser

pytestmark = needs_node
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: see .ci/install-webgpu")

OPEN_PAGE = """
const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src: data }));
await new Promise((resolve) => (frame.onload = resolve));
while (!frame.contentWindow.report) await new Promise((resolve) => setTimeout(resolve, 20));
return frame.contentWindow.report;
"""
WATCH_PAGE = """
window.heard = [];
addEventListener("message", ({ data }) => heard.push(data));
document.body.append(Object.assign(document.createElement("iframe"), { src: data }));
"""
NEXT_MESSAGE = """
for (;;) {
  const message = heard.shift();
  if (message?.[data]) return message[data];
  if (!message) await new Promise((resolve) => setTimeout(resolve, 10));
}
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


def require_results(done):
    """Of `src/program.ts`, whose second line is the first frame of an error in a kernel's file."""
    results, frame = done.stdout.splitlines()
    assert json.loads(results) == RESULTS
    return frame


def test_init_says_what_it_fetched_and_changed(project, isolated_cache):
    printed, progress = json.loads(project.with_suffix(".json").read_text())
    assert re.findall(r"(?m)^(?:Created|Changed) +(\S+):", printed) == [
        "tsuba.json", "tsuba.workspace.json", ".gitignore", "src/tsuba-env.d.ts", "vite.config.ts",
    ]  # fmt: skip
    assert "tsuba: fetching the compiler's Python packages" in progress
    assert not list(isolated_cache.glob("tsuba/environments/*/nvidia"))
    assert "scripts" not in json.loads((project / "node_modules/tsuba/package.json").read_text())
    again = run(project, "tsuba", "init")
    assert "Nothing was changed" in again.stdout and again.stderr == ""


def test_a_test_passes_and_then_fails_after_an_edit(project):
    passed = run(project, "vitest", "run")
    assert re.search(r"Tests +6 passed", passed.stdout)
    assert "mocks src/gain.ts for host code alone. The kernels of src/amplify.ts" in passed.stdout + passed.stderr
    edit(project / "src/blur.ts", "/ 4", "/ 2")
    failed = run(project, "vitest", "run", "src", status=1)
    assert "expected [ +0, 2, 4, 2 ] to deeply equal [ +0, 1, 2, 1 ]" in failed.stderr
    assert not (project / "generated").exists()


@needs_chromium
def test_the_production_build_runs_in_a_browser(project, browser):
    run(project, "vite", "build", "--outDir", browser.root / "built", TSUBA_DEVICE="cpu")
    assert browser.evaluate(OPEN_PAGE, "/built/index.html") == {
        "results": RESULTS,
        "inWorker": RESULTS,
        "native": ["[object GPUBuffer]", {"offset": 8, "size": 12}],
        "blocking": "host-access",
        "wrapped": [18, 18, 18, 18, 0, 0, 1, 2],
    }
    assert not any(str(project) in path.read_text() for path in browser.root.glob("built/assets/*"))


@needs_chromium
def test_the_page_follows_edits_to_a_helper(project, browser):
    helper = project / "src/gain.ts"
    edit(helper, "x * 3", "x * three")
    command = ["node", "node_modules/vite/bin/vite.js", "--host", "127.0.0.1", "--port", "0"]
    quiet = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=project, env=variables(), stdout=subprocess.PIPE, text=True, **quiet) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            browser.evaluate(WATCH_PAGE, f"{address}dev.html")
            assert "src/gain.ts:2:40: error[unknown-name]" in browser.evaluate(NEXT_MESSAGE, "overlay")
            edit(helper, "x * three", "x * 3")
            assert browser.evaluate(NEXT_MESSAGE, "values") == [3, 6, 9, 12]
            edit(helper, "x * 3", "x * 5")
            assert browser.evaluate(NEXT_MESSAGE, "values") == [5, 10, 15, 20]
            edit(helper, "x * 5", "x * five")
            assert "`five` is not declared" in browser.evaluate(NEXT_MESSAGE, "overlay")
        finally:
            server.terminate()


@pytest.mark.parametrize("program", ["node", "tsx"])
def test_register(project, program):
    done = run(project, program, "--import", "tsuba/register", "src/program.ts", TSUBA_DEVICE="cpu")
    assert f"{project}/src/amplify.ts:22:9" in require_results(done)


def test_tsuba_run_takes_the_same_project(project):
    (project / "src/main.ts").write_text('import "./program.ts";')
    try:
        assert "src/amplify.ts:22:9" in require_results(run(project, "tsuba", "run", "--device", "cpu"))
        # It has built the generated folder, whose glue for browsers only the plugin can hold against the sources.
        (project / "generated/old.webgpu.js").write_text("")
        edit(project / "src/gain.ts", "x * 3", "x * 4")
        bundling = "build({ entryPoints: ['generated/old.webgpu.js'], write: false, plugins: [tsuba()] })"
        script = f"import {{ build }} from 'esbuild'; import tsuba from 'tsuba/esbuild'; await {bundling};"
        assert "src/gain.ts has changed" in run(project, "node", "--input-type=module", "-e", script, status=1).stderr
    finally:
        shutil.rmtree(project / "generated", ignore_errors=True)


def test_bundles_for_node_need_only_koffi(project, tmp_path):
    run(project, "node", "bundle.mjs")
    run(project, "vite", "build", "--ssr", "src/program.ts", "--sourcemap", "--outDir", "out/vite", TSUBA_DEVICE="cpu")
    shutil.copytree(project / "out", tmp_path / "out")
    for name in ("koffi", "@koromix"):
        shutil.copytree(project / "node_modules" / name, tmp_path / "node_modules" / name)
    (tmp_path / "package.json").write_text('{ "type": "module" }')
    for bundle in ("esbuild.mjs", "rollup.mjs", "vite/program.js"):
        command = [shutil.which("node"), "--enable-source-maps", f"out/{bundle}"]
        done = subprocess.run(command, cwd=tmp_path, env={"PATH": ""}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "src/amplify.ts:22:9" in require_results(done)
    refused = run(tmp_path, "node", "out/esbuild.mjs", TSUBA_DEVICE="cuda", status=1)
    assert 'TSUBA_DEVICE is "cuda", but this program\'s kernels were built for `cpu`' in refused.stderr


def test_kernels_get_the_files_that_the_tool_gives_host_code(project):
    assert run(project, "node", "variants/bundle.mjs", TSUBA_DEVICE="cpu").stdout == "777 777\n" * 3
    theirs = (project / "variants/hooks.mjs").as_uri()
    hooks = f'data:text/javascript,import {{ register }} from "node:module"; register("{theirs}")'
    options = ["--conditions=special", "--import", hooks, "--import", "tsuba/register"]
    assert run(project, "node", *options, "variants/probe.ts", TSUBA_DEVICE="cpu").stdout == "771 771\n"


def test_refusals_name_their_cause(project):
    files = {
        "table.ts": 'import { kernel } from "@tsuba/gpu/lang.js";\n'
        'import type { f32, global_ptr } from "@tsuba/gpu/types.js";\n'
        "export const TABLE = [1, 2];\n"
        'export const read = kernel({ name: "read", block: [1, 1, 1] }, (x: global_ptr<f32>) => { x[0] = TABLE[0]; });',
        "changing.ts": 'import { TABLE } from "./table.ts";\nTABLE[0] = 5;',
        "native.ts": 'import { tensor } from "@tsuba/tensor/index.js";\nconsole.log(tensor);',
        "trying.ts": 'for (const name of ["changing", "native", "program"])\n'
        "  await import(`./${name}.ts`).catch((error) => console.log(error.message, '\\0'));",
    }
    for name, text in files.items():
        (project / "src" / name).write_text(text)
    changing, native, no_device, _ = run(project, "node", "--import", "tsuba/register", "src/trying.ts").stdout.split(
        "\0"
    )
    assert "error[not-constant]" in changing and "src/changing.ts:2:1" in changing
    assert "error[unsupported]" in native and "`tsuba run`" in native
    assert "the npm package `webgpu`" in no_device and "TSUBA_DEVICE=cpu" in no_device
    wrong = run(project, "node", "--import", "tsuba/register", "src/program.ts", TSUBA_DEVICE="gpu", status=1)
    assert 'TSUBA_DEVICE is "gpu"' in wrong.stderr
    assert "TSUBA_PYTHON is /bin/true" in run(project, "tsuba", "check", TSUBA_PYTHON="/bin/true", status=1).stderr


def test_tsc_knows_the_modules_and_the_library(project):
    (project / "src/wrong.ts").write_text('import { blur } from "./blur.ts";\nblur.launch({ grid: 1 }, "x");\n')
    printed = tsc("-p", project / "tsconfig.app.json", cwd=project, status=2).stdout
    assert re.findall(r"(?m)^(\S+)\(\d+,\d+\): error", printed) == ["src/wrong.ts"]


def test_tsc_accepts_the_packages_own_sources():
    assert tsc("-p", ROOT / "npm").stdout == ""


def test_the_manual_shows_the_librarys_manifest():
    assert block("npm.md#libraries-of-kernels json") == (LIBRARY / "package.json").read_text()


def test_the_package_asks_for_the_versions_that_are_tested():
    wanted = json.loads((ROOT / "npm/package.json").read_text())["dependencies"]
    installed = {name: json.loads(Path(NODE_MODULES, name, "package.json").read_text())["version"] for name in wanted}
    assert wanted == {name: f"^{version}" for name, version in installed.items()}
