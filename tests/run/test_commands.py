"""`tsuba run` and `tsuba test`, on the CPU device."""

import json
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest

import tsuba as library
from tests.modules.support import install, needs_node, needs_tsc, passed, tsc
from tests.workspaces import IMPORTS, command, contents, kernel, tsuba, write_package, write_workspace

pytestmark = needs_node

CPU = ("--device", "cpu")
HOST = 'import { toGpu } from "@tsuba/gpu/host.js";\n'
TESTS = 'import { describe, expectClose, test } from "@tsuba/test/index.js";\n'


@pytest.fixture
def program(tmp_path):
    root = tmp_path / "my [work] #1 é"
    install(root, "koffi", "esbuild")
    return lambda source="export {};", **files: write_workspace(
        root, source, files={f"src/{name.replace('_', '.')}.ts": text for name, text in files.items()}
    )


@needs_tsc
def test_template_runs_and_checks_after_it_has_moved(tmp_path):
    tsuba("init", tmp_path / "first")
    root = (tmp_path / "first").rename(tmp_path / "second")
    written = contents(root)
    assert not any(
        str(place).encode() in data for data in written.values() for place in (tmp_path, library.__path__[0])
    )
    assert "npm install" in tsuba("run", root, *CPU, status=1).stderr
    install(root)
    assert tsc(cwd=root).stdout == ""
    done = tsuba("run", *CPU, cwd=root)
    assert (done.stdout, done.stderr) == ("On cpu, 2 * (a + b) starts with 2, 4, 6, 8 and adds up to 1001000.\n", "")
    assert passed(tsuba("test", root, *CPU).stdout) == 9
    assert all((root / name).read_bytes() == data for name, data in written.items())


def test_arguments_input_and_status_pass_through(program):
    source = 'import { readFileSync } from "node:fs";\nconst input = readFileSync(0, "utf8");\n'
    source += 'import { batch } from "tsuba/webgpu";\nbatch(() => console.log(process.argv.slice(2), input));\n'
    package = program(source + "process.exitCode = 7;")
    for options in (CPU, ("--checked", *CPU)):
        done = tsuba("run", *options, "--", "a b", "--device", "--", "", cwd=package, input="typed", status=7)
        assert done.stdout == "[ 'a b', '--device', '--', '' ] typed\n"
    tsuba("run", package, "extra", status=2)


def test_signals_reach_the_program(program):
    package = program('process.on("SIGTERM", () => process.exit(5));\nconsole.log("up");\nsetInterval(() => {}, 99);')
    for number, status in ((signal.SIGTERM, 5), (signal.SIGINT, -signal.SIGINT)):
        with subprocess.Popen(command("run", package, *CPU), stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.send_signal(number)
            assert process.wait(30) == status


def test_an_edit_is_seen_however_the_file_is_saved(program):
    package = program('import { word } from "./word.js";\nconsole.log(word);', word='export const word = "old";')
    assert tsuba("run", package, *CPU).stdout == "old\n"
    (package / "src/word.ts").write_text('// new\rexport const word: string = "né";\r', encoding="utf-16")
    assert tsuba("run", package, *CPU).stdout == "né\n"


def test_errors_point_into_the_source(program):
    package = program("interface A { a: 1 }\nfunction fail(): never {\n  throw new Error('mine');\n}\nfail();")
    assert f"{package}/src/main.ts:5:9" in tsuba("run", package, *CPU, status=1).stderr
    program(HOST + "toGpu(new Float32Array(1)).subarray(5);")
    said = tsuba("run", package, *CPU, status=1).stderr
    assert said.startswith("error[out-of-range]") and "src/main.ts:4:" in said and ".mjs" not in said
    program("const pattern = 1;\nclass A { m() { this.#missing; } }")
    assert "src/main.ts:4:" in tsuba("run", package, *CPU, status=1).stderr


def test_a_fault_reads_as_it_does_from_python_with_paths_that_can_be_opened(program):
    launch = "twice.launch({ grid: 1 }, toGpu(new Float32Array(2)))"
    source = HOST + kernel("out[threadIdxX()] = 1;")
    package = program(source + launch)
    with pytest.raises(library.TsubaError) as raised:
        twice = library.load(package, device="cpu", checked=True).twice
        twice.launch(twice.device.alloc(2, "f32"), grid=1)
    said = tsuba("run", "--checked", *CPU, cwd=package.parents[1], status=1).stderr
    assert f"{raised.value}\n".replace("app/src/", "packages/app/src/") in said
    program(a_test=IMPORTS + TESTS + source + f"test('stray', () => {launch});")
    said = tsuba("test", *CPU, cwd=package.parents[1], status=1).stdout
    assert "    packages/app/src/a.test.ts:" in said and said.count("[out-of-bounds]") == 1
    assert not (package / "generated").exists()


def test_host_and_kernel_agree_on_the_target_where_none_is_named(program):
    package = program(
        HOST
        + 'import { targetSm } from "@tsuba/gpu/lang.js";\n'
        + kernel("out[0] = targetSm();", block=1)
        + "const out = toGpu(new Float32Array(1));\n"
        + "twice.launch({ grid: 1 }, out);\n"
        + "console.log(targetSm(), (await out.toHost())[0]);"
    )
    (package.parents[1] / "tsuba.workspace.json").write_text('{ "schema": 1, "gpu": { "backend": "cpu" } }')
    assert tsuba("run", package).stdout == "90 90\n"


def test_what_is_missing_is_named(program):
    package = program(HOST + "toGpu(new Float32Array(1));")
    assert "Node" in tsuba("run", package, env={"PATH": ""}, status=1).stderr
    said = tsuba("run", package, env={"CUDA_VISIBLE_DEVICES": ""}, status=1).stderr
    assert "error[no-device]" in said and "--device cpu" in said
    write_package(package.parents[1], name="second")
    assert "several programs" in tsuba("run", package.parents[1], status=1).stderr
    shutil.rmtree(package.parents[1] / "node_modules")
    assert "npm install koffi esbuild" in tsuba("run", package, status=1).stderr


def test_filter_and_junit(program, tmp_path):
    name = 'a <b> & "c" (d) \x01'
    cases = (
        f"describe('group', () => {{\n test({name!r}, () => {{}});\n test('off', () => expectClose([1], [2]));\n}});"
    )
    package = program(one_test=TESTS + cases + "test('later', { skip: true }, () => {});", empty_test=IMPORTS)
    done = tsuba("test", package, *CPU, "--junit", tmp_path / "out/junit.xml", status=1)
    assert "1 passed, 1 failed, 1 skipped" in done.stdout and "one.test.ts:4" in done.stdout
    found = {
        each.get("name"): [part.tag for part in each]
        for each in ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase")
    }
    assert found == {f"group > {name[:-1]}\ufffd": [], "group > off": ["failure"], "later": ["skipped"]}
    assert passed(tsuba("test", package, *CPU, "--filter", "(D)", "--junit", tmp_path / "out/junit.xml").stdout) == 1
    assert "error[no-tests]" in tsuba("test", package, *CPU, "--filter", "absent", status=1).stderr


def test_no_tests_and_a_file_that_crashes_both_fail(program):
    assert "error[no-tests]" in tsuba("test", program(), *CPU, status=1).stderr
    assert "error[no-tests]" in tsuba("test", program(a_test=TESTS), *CPU, status=1).stderr
    done = tsuba("test", program(a_test="throw new Error('at the top');"), *CPU, status=1)
    assert "at the top" in done.stderr and "1 failed" in done.stdout


def test_files_as_other_systems_save_them(program):
    package = program('import { word } from "./word.mjs";\nconsole.log(word);')
    (package / "src/word.mts").write_text('export const word: string = "café";\r\n', "utf-16")
    (package.parents[1] / "tsconfig.json").write_text("\n")
    assert tsuba("run", package, *CPU).stdout == "café\n"


@pytest.mark.parametrize(("name", "fault"), [("a\\b", "has a backslash"), ("caf\udce9", "is not UTF-8")])
def test_a_folder_that_node_cannot_name_is_refused(tmp_path, name, fault):
    assert fault in tsuba("run", write_workspace(tmp_path / name), *CPU, status=1).stderr


def test_a_workspace_for_the_cpu_has_one_cpu_device(program):
    package = program("""import { toGpu } from "@tsuba/gpu/host.js";
        console.log(toGpu(new Float32Array(1)).device === toGpu(new Float32Array(1), "cpu").device ? "one" : "two");""")
    assert tsuba("run", package, *CPU).stdout == "two\n"
    settings = package.parents[1] / "tsuba.workspace.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"gpu": {"backend": "cpu"}}))
    assert tsuba("run", package).stdout == "one\n"
