"""What the compiler tells the npm package's plugin about each module."""

import io
import json

import pytest

from tests.workspaces import IMPORTS, kernel
from tsuba.run.bundling.service import serve

HOST = 'import { toGpu } from "@tsuba/gpu/host.js";\n'
FACTORY = """export const make = (n: number) =>
  kernel({ name: `k${n}`, block: [1, 1, 1] }, (out: global_ptr<f32>) => { out[0] = n; });"""


@pytest.fixture
def ask(tmp_path):
    def answer(name, files, stays_here=True, after=(), redirects=None):
        settings = {"tsuba.workspace.json": '{"schema": 1, "gpu": {"backend": "webgpu"}}'}
        for path, text in {**settings, "tsuba.json": '{"schema": 1, "name": "app"}', **files}.items():
            (tmp_path / path).write_text(text)
        target = {"device": None, "checked": False, "isBrowser": True, "staysHere": stays_here}
        question = {"kind": "module", "folders": [str(tmp_path)], "generation": 0, **target}
        question["redirects"] = {
            str(tmp_path / importer): {written: file and str(tmp_path / file) for written, file in taken.items()}
            for importer, taken in (redirects or {}).items()
        }
        questions = [json.dumps(question | {"file": str(tmp_path / file)}).encode() for file in (*after, name)]
        serve(questions, answers := io.BytesIO())
        found = json.loads(answers.getvalue().splitlines()[-1])
        found["watched"] = sorted(path.rpartition("/")[2] for path in found["watched"] if path.endswith(".ts"))
        return found

    return answer


def kernels_in(answer):
    return [entry["name"] for build in answer["script"]["builds"] for entry in build["manifest"]["kernels"]]


def test_a_factory_is_followed_through_files_that_never_name_tsuba(ask):
    files = {
        "factory.ts": IMPORTS + FACTORY,
        "barrel.ts": 'export * from "./factory";',
        "wrapper.ts": 'import { make } from "./barrel";\nexport const doubled = (n: number) => make(2 * n);',
        "size.ts": "export const SIZE = 4;",
        "user.ts": 'import { doubled } from "./wrapper";\nimport { SIZE } from "./size";\n'
        "export const k = doubled(SIZE);",
        "app.ts": 'import { k } from "./user";\nimport "./app";\nconsole.log(k);',
    }
    assert kernels_in(ask("user.ts", files)) == ["k8"]
    assert kernels_in(ask("factory.ts", files)) == []
    assert "script" not in ask("app.ts", files) and "script" not in ask("size.ts", files)
    assert kernels_in(ask("user.ts", files | {"size.ts": "export const SIZE = 5;"})) == ["k10"]


def test_a_barrel_and_its_member_may_import_each_other(ask):
    files = {
        "factory.ts": IMPORTS + FACTORY,
        "index.ts": 'export * from "./user";\nexport * from "./factory";',
        "user.ts": 'import { make } from "./index";\nexport const k = () => make(2);',
    }
    assert kernels_in(ask("user.ts", files, after=["index.ts"])) == ["k2"]


def test_host_code_is_read_without_the_rest_of_its_program(ask):
    files = {
        "table.ts": "export const TABLE = [1, 2];",
        "kernels.ts": IMPORTS + 'import { TABLE } from "./table";\n' + kernel("out[threadIdxX()] = TABLE[0];"),
        "ui.ts": 'import { TABLE } from "./table";\nexport const show = (row: number[]) => row.length;',
        "main.ts": HOST + 'import { twice } from "./kernels";\nimport { show } from "./ui";\nconsole.log(twice, show);',
    }
    assert ask("main.ts", files)["watched"] == ["kernels.ts", "main.ts", "table.ts"]
    # Only the file that was left out can tell that this changes nothing.
    passing = files["main.ts"] + 'import { TABLE } from "./table";\nshow(TABLE);'
    assert "error" not in ask("main.ts", files | {"main.ts": passing})
    changing = files | {"ui.ts": files["ui.ts"] + "TABLE[0] = 3;"}
    assert ask("main.ts", changing, stays_here=False)["error"]["code"] == "not-constant"
    assert ask("kernels.ts", changing, after=["main.ts"])["error"]["code"] == "not-constant"


def test_imports_lead_where_the_bundler_says(ask):
    files = {
        "factory.ts": IMPORTS + FACTORY,
        "size.ts": "export const SIZE = 4;\nexport type Size = 4;",
        "size.js": "export const SIZE = 5;",
        "other.ts": "export const SIZE = 6;",
        "user.ts": 'import { make } from "~factory";\nimport { SIZE } from "./size";\nexport const k = make(SIZE);',
    }

    def taking(**more):
        return ask("user.ts", files, redirects={"user.ts": {"~factory": "factory.ts", **more}})

    assert kernels_in(taking()) == ["k4"]
    assert kernels_in(taking(**{"./size": "other.ts"})) == ["k6"]
    assert "`SIZE` of ./size.js, which is host code" in taking(**{"./size": "size.js"})["error"]["message"]
    assert "`SIZE` of ./size, which is host code" in taking(**{"./size": None})["error"]["message"]
    files["user.ts"] = IMPORTS + 'import type { Size } from "./size";\n' + kernel("const n: Size = 4; out[0] = n;")
    assert "size.ts" in taking(**{"./size": "size.js"})["watched"]


TABLES = {
    "table.ts": "export const TABLE = [1, 2];\nexport const rows = () => TABLE;\nexport const WIDTH = 2;",
    "kernels.ts": IMPORTS + 'import { TABLE } from "./table";\n' + kernel("out[threadIdxX()] = TABLE[0];"),
    "barrel.ts": 'export * from "./table";',
    "holder.ts": 'import { TABLE } from "./table";\nexport const state = { row: TABLE };',
    "tools.ts": "export const clear = (row: number[]) => row.fill(0);\n"
    "export const size = (row: number[]) => row.length;",
}


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ('import { TABLE } from "./table";\nTABLE[0] = 3;', True),
        ('import { rows } from "./barrel";\nrows().pop();', True),
        ('import * as all from "./holder";\nall["state"].row[1]++;', True),
        ('import { TABLE } from "./table";\nimport { clear } from "./tools";\nclear(TABLE);', True),
        ('import { TABLE } from "./table";\nimport { size } from "./tools";\nsize(TABLE);', False),
        ('import { WIDTH } from "./table";\nconsole.log(WIDTH);', False),
    ],
)
def test_a_constant_that_an_unrelated_file_changes_is_refused(ask, text, changes):
    files = TABLES | {"ui.ts": text}
    for first, second in (("ui.ts", "kernels.ts"), ("kernels.ts", "ui.ts")):
        assert ask(second, files, after=[first]).get("error", {}).get("code") == ("not-constant" if changes else None)


def test_an_error_names_the_files_that_could_mend_it(ask):
    files = {"helper.ts": "export const two = () => too;", "main.ts": IMPORTS + 'import { two } from "./helper";\n'}
    answer = ask("main.ts", files | {"main.ts": files["main.ts"] + kernel("out[threadIdxX()] = two();")})
    assert answer["watched"] == ["helper.ts", "main.ts"]
    assert (answer["error"]["code"], answer["error"]["line"]) == ("unknown-name", 1)


@pytest.mark.parametrize(
    ("call", "traced"),
    [
        ("make(1)", "__tsubaCall((make), SITE)(1)"),
        ("(all)! /* . */ .make(1)", '__tsubaCall(((all)! /* . */ ), SITE, "make")(1)'),
        ('all["make"](1)', '__tsubaCall((all), SITE, ("make"))(1)'),
        ("curried()(1)", "__tsubaCall((__tsubaCall((curried), SITE)()), SITE)(1)"),
        ("all?.make(1)", "all?.make(1)"),
    ],
)
def test_calls_keep_their_meaning_when_they_are_traced(ask, call, traced):
    source = f"{IMPORTS}{FACTORY}\nconst all = {{ make }}, curried = () => make;\nexport const k = {call};"
    script = ask("main.ts", {"main.ts": source})["script"]
    text = script["text"].partition("\n//# source")[0]
    for site in script["sites"]:
        text = text.replace(json.dumps(site), "SITE")
    assert text.endswith(f"export const k = {traced};") and "out[0]" not in text
