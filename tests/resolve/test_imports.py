"""Imports, exports and the files behind them."""

import json

import pytest

from tsuba.diagnostics import Report, Source
from tsuba.parse import tree
from tsuba.parse.parser import parse_module
from tsuba.resolve import Broken, External, Program, locate
from tsuba.resolve.scopes import declared_names
from tsuba.resolve.shipped import ShippedExports
from tsuba.workspace import SHIPPED, Inputs

ONE = "export const x = 1;"


def probe(loaded):
    """What the last statement of `main.ts` refers to."""
    return loaded.program.referent(loaded.main.syntax.body[-1].value)


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    files = {
        "gpu/lang.d.ts": 'export * from "./more.js";\nexport declare function kernel(): void;',
        "gpu/more.d.ts": "export declare const warpSize: number;",
        "gpu/types.d.ts": 'export type { f32, u8 as byte } from "../core/types.js";',
        "test/index.ts": "export function test() {}",
        "kernels/tsuba.json": '{ "schema": 1, "name": "kernels", "entry": "src/index.ts" }',
        "kernels/src/index.ts": 'export * from "./sum.js";',
        "kernels/src/sum.ts": ONE,
    }
    for name, text in files.items():
        (tmp_path / "modules" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "modules" / name).write_text(text)
    monkeypatch.setattr(locate, "SHIPPED", tmp_path / "modules")
    monkeypatch.setattr("tsuba.resolve.shipped.SHIPPED", tmp_path / "modules")


@pytest.mark.parametrize(
    ("path", "file"),
    [
        *((path, "app/src/a.ts") for path in ("./a.js", "./a", "./a.ts", "../src/dir/../a.js", "app/a.js")),
        *((path, "app/src/dir/index.ts") for path in ("./dir", "./dir/", "./dir/.", "./dir/index.js")),
        ("./a/", "app/src/a/index.ts"),
        ("./b.config", "app/src/b.config.ts"),
        ("./m.mjs", "app/src/m.mts"),
        ("my-lib", "my-lib/src/main.ts"),
        ("my-lib/deep/c.js", "my-lib/src/deep/c.ts"),
        ("../../my-lib/src/deep/c", "my-lib/src/deep/c.ts"),
        ("@tsuba/kernels/index.js", "@tsuba/kernels/src/sum.ts"),
        ("@tsuba/kernels", "@tsuba/kernels/src/sum.ts"),
    ],
)
def test_paths(load, shipped, path, file):
    files = ["a.ts", "a.js", "a/index.ts", "dir/index.ts", "b.config.ts", "m.mts"]
    files += ["/my-lib/src/main.ts", "/my-lib/src/deep/c.ts"]
    loaded = load(f'import {{ x }} from "{path}"; x;', dict.fromkeys(files, ONE))
    assert loaded.errors == [] and probe(loaded).module.source.name == file


@pytest.mark.parametrize(
    ("main", "middle"),
    [
        ('import { x as y } from "./m"; y', 'export { x } from "./a";'),
        ('import y from "./m"; y', 'export { x as default } from "./a";'),
        ('import { y } from "./m"; y', 'import { x as z } from "./a"; export { z as y };'),
        ('import { x } from "./m"; x', 'export * from "./a"; export * from "./main"; export * from "./m";'),
        ('import { x } from "./m"; x', 'export * from "./a"; export * from "./again";'),
        ('import { x } from "./m"; x', 'export * from "./other"; export { x } from "./a";'),
        ('import { x } from "./m"; x', 'export * from "npm"; export * from "./a";'),
        ('import { x } from "./m"; x', 'export type * from "./a"; export * from "./a";'),
        ('import * as m from "./m"; m.x', 'export * from "./a";'),
        ('import * as m from "./m"; m.a["x"]', 'export * as a from "./a";'),
        ('import { a } from "./m"; a.x', 'import * as a from "./a"; export { a };'),
    ],
)
def test_reexports_lead_to_the_declaration(load, main, middle):
    loaded = load(main, {"m.ts": middle, "a.ts": ONE, "other.ts": ONE, "again.ts": 'export { x } from "./a";'})
    assert loaded.errors == [] and probe(loaded).module.source.name == "app/src/a.ts"
    assert loaded.main.syntax.body[-1].value in probe(loaded).uses


@pytest.mark.parametrize(
    ("text", "kind"), [("function f() {}", "function"), ("class C {}", "class"), ("() => 1;", "const")]
)
def test_default_exports(load, text, kind):
    loaded = load('import d from "./a"; d', {"a.ts": f"export default {text}"})
    assert loaded.errors == [] and probe(loaded).kind == kind


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ('import { kernel as k } from "@tsuba/gpu/lang"; k', ("@tsuba/gpu/lang.js", "kernel")),
        ('import * as lang from "@tsuba/gpu/lang.js"; lang.kernel', ("@tsuba/gpu/lang.js", "kernel")),
        ('import { t } from "@tsuba/core/types.js"; t', ("@tsuba/core/types.js", "t")),
        ('import { test } from "@tsuba/test"; test', ("@tsuba/test/index.js", "test")),
        ('import { warpSize } from "./prelude"; warpSize', ("@tsuba/gpu/lang.js", "warpSize")),
        ('import * as p from "./prelude"; p.byte', ("@tsuba/gpu/types.js", "byte")),
        ('import { y } from "./open"; y', ("npm", "y")),
        ('import fs from "fs"; fs', ("node:fs", "default")),
        ('import { y } from "@scope/pkg/y"; y', ("@scope/pkg/y", "y")),
        ('import { y } from "./plain.js"; y', ("./packages/app/src/plain.js", "y")),
        ('import { y } from "./typed.js"; y', ("./packages/app/src/typed.d.ts", "y")),
        ('import y from "./data.json"; y', ("./packages/app/src/data.json", "default")),
        ('import { y } from "../generated/app.js"; y', ("./packages/app/generated/app.js", "y")),
    ],
)
def test_external_modules(load, shipped, main, expected):
    files = dict.fromkeys(["plain.js", "typed.d.ts", "data.json"], "?")
    files["prelude.ts"] = 'export * from "@tsuba/gpu/types.js"; export * from "@tsuba/gpu/lang.js";'
    loaded = load(main, files | {"open.ts": 'export * from "npm";'})
    assert loaded.errors == [] and probe(loaded) == External(*expected)


def test_the_shipped_declarations_can_be_passed_on(load):
    prelude = "".join(f'export * from "@tsuba/{name}.js";' for name in ("core/types", "gpu/types", "gpu/lang"))
    loaded = load('import { type f32, type view, syncthreads, kernel } from "./p"; kernel', {"p.ts": prelude})
    assert loaded.errors == [] and probe(loaded) == External("@tsuba/gpu/lang.js", "kernel")


@pytest.mark.parametrize(
    ("statement", "text", "words"),
    [
        ('{ x } from "./Tuning.js"', '"./Tuning.js"', '"./tuning.js"'),
        ('{ x } from "./Dir/tunning"', '"./Dir/tunning"', '"./dir/tuning.js"'),
        ('{ x } from "./zzz.js"', '"./zzz.js"', "packages/app/src/zzz.ts, or"),
        ('{ x } from ".\\\\tuning"', '".\\\\tuning"', "`/`"),
        ('{ x } from "lib"', '"lib"', "entry"),
        ('{ x } from "lib/src/c.js"', '"lib/src/c.js"', '"lib/c.js"'),
        ('{ x } from "lib/../tsuba.json"', '"lib/../tsuba.json"', "src/"),
        ('{ x } from "@tsuba/gpu/lagn.js"', '"@tsuba/gpu/lagn.js"', '"@tsuba/gpu/lang.js"'),
        ('{ x } from "@tsuba/kernels/summ.js"', '"@tsuba/kernels/summ.js"', '"@tsuba/kernels/sum.js"'),
        ('{ TILES as x } from "./tuning"', "TILES", "`TILE`"),
        ('{ hidden as x } from "./tuning"', "hidden", "write `export`"),
        ('{ kernl as x } from "./prelude"', "kernl", "`kernel`"),
        ('{ default as x } from "./prelude"', "default", "export default"),
    ],
)
def test_what_is_missing_is_reported_once(load, shipped, statement, text, words):
    files = {"tuning.ts": "export const TILE = 1; const hidden = 2;", "dir/tuning.ts": "", "/lib/src/c.ts": ""}
    files["prelude.ts"] = 'export * from "@tsuba/gpu/lang.js"; export * from "./d";'
    files["d.ts"] = "export default 1;"
    files["user.ts"] = 'import { x } from "./main"; x;'
    loaded = load(f"import {statement}; export {{ x }}; x", files)
    assert loaded.errors == [("import", text)] and words in next(iter(loaded.report)).help
    assert isinstance(probe(loaded), Broken)


@pytest.mark.parametrize(
    ("middle", "error"),
    [
        ('export * from "./gone";', ("import", '"./gone"')),
        ('export * from "./one"; export * from "./two";', ("import", "x")),
        ('export { x } from "./m";', ("import", "x")),
        ("export { x };", ("unknown-name", "x")),
        (b"\xff" + ONE.encode(), ("syntax", "\ufffd")),
        ("export const x = " + "(" * 5000, ("limit", "(")),
    ],
    ids=["star of nothing", "ambiguous", "circle", "undeclared", "undecodable", "too deep"],
)
def test_a_broken_module_causes_no_further_errors(load, middle, error):
    loaded = load('import { x } from "./m"; x', {"m.ts": middle, "one.ts": ONE, "two.ts": ONE})
    assert loaded.errors == [error] and isinstance(probe(loaded), Broken)


@pytest.mark.parametrize(
    ("main", "text", "words"),
    [
        ('import type { f8e4m3fn } from "@tsuba/gpu/tensorcore.js";', "f8e4m3fn", "`f8e4m3`"),
        ('import { type f32 } from "@tsuba/gpu/lang.js"; let x: f32;', "f32", '"@tsuba/core/types.js"'),
        ('import { f33 as t } from "@tsuba/core/types.js";', "f33", "`f32`"),
        ('import { toGPU } from "@tsuba/gpu/host.js"; toGPU();', "toGPU", "`toGpu`"),
        ('import { Tensr } from "@tsuba/tch";', "Tensr", "`Tensor`"),
        ('import { expectclose } from "@tsuba/test";', "expectclose", "`expectClose`"),
        ('import type { f32x9 } from "@tsuba/std/simd.js";', "f32x9", "`f32x"),
        ('import lang from "@tsuba/gpu/lang.js";', "lang", "import * as"),
        ('export type { f8e4m3fn as f8 } from "@tsuba/gpu/tensorcore.js";', "f8e4m3fn", "`f8e4m3`"),
        ('import type * as tc from "@tsuba/gpu/tensorcore.js"; 1 as tc.f8e4m3fn;', "tc.f8e4m3fn", "`f8e4m3`"),
        ('import * as gpu from "@tsuba/gpu/lang.js"; gpu.kernl();', "gpu.kernl", "`kernel`"),
        ('import * as a from "./a"; a["TILES"];', 'a["TILES"]', "`TILE`"),
        ('import * as a from "./a"; let x: a.Reel[];', "a.Reel", "`Real`"),
        ('import * as a from "./a"; 1 as a.f8e4m3fn;', "a.f8e4m3fn", "`f8e4m3`"),
        ('import * as a from "./a"; 1 as a.tc.f8e4m3fn;', "a.tc.f8e4m3fn", "`f8e4m3`"),
        ('import { tc } from "./a"; tc.tmaLaod;', "tc.tmaLaod", "`tmaLoad`"),
    ],
)
def test_a_name_that_a_module_does_not_export(load, main, text, words):
    passed_on = 'export * from "@tsuba/gpu/tensorcore.js"; export * as tc from "@tsuba/gpu/tensorcore.js";'
    loaded = load(main, {"a.ts": f"export const TILE = 1; export type Real = number; {passed_on}"})
    assert loaded.errors == [("unknown-name", text)] and words in next(iter(loaded.report)).help


def test_the_pattern_finds_the_exports_that_the_parser_does():
    files = [file for file in SHIPPED.glob("*/*.ts") if file.parent.name != "kernels"]
    assert files
    for file in files:
        body = parse_module(Source("", "", file.read_text()), Report()).body
        parsed = {
            name.name for node in body if isinstance(node, tree.Export) for name in declared_names(node.declaration)
        }
        parsed |= {item.alias.name for node in body if isinstance(node, tree.ExportList) for item in node.specifiers}
        found = ShippedExports(Inputs()).names(f"@tsuba/{file.parent.name}/{file.name.partition('.')[0]}.js")
        passes_on = any(isinstance(node, tree.ExportAll) for node in body)
        assert found >= parsed if passes_on else found == parsed, file


def test_a_misspelt_package_gets_a_warning(load):
    (found,) = load('import { x } from "tunning";', {"/tuning/src/main.ts": ONE}).report
    assert (found.severity, found.help) == ("warning", "did you mean `tuning`?")
    assert load('import { x } from "tunning";', {"/app/node_modules/tunning/package.json": "{}"}).errors == []


@pytest.mark.parametrize(
    "statement", ['type { x } from "./a"', '{ type x } from "./a"', '{ x } from "./m"', 'type * as x from "./a"']
)
def test_a_type_only_import_is_no_value(load, statement):
    files = {"a.ts": ONE, "m.ts": 'export type { x } from "./a";'}
    assert load(f"import {statement}; let a: typeof x; f<x>(); (x) => x;", files).errors == []
    loaded = load(f"import {statement}; x", files)
    assert loaded.errors == [("import", "x")] and isinstance(probe(loaded), Broken)


def test_a_type_and_a_value_of_one_name(load):
    files = {"a.ts": "export interface P {} export const P = 1; interface Q {} export default Q;"}
    program, main, report, _ = load('import Q, { P } from "./a"; let p: P = P, q: Q;', files)
    p, q = main.syntax.body[1].declarators
    assert not report.failed and program.values[p.value].kind == "const"
    assert program.types[p.type.root].kind == program.types[q.type.root].kind == "type"


def test_a_long_chain_of_modules(load):
    files = {f"m{i}.ts": f'export {"*" if i % 2 else "{ x }"} from "./m{i + 1}";' for i in range(1200)}
    loaded = load('import { x } from "./m0"; x', files | {"m1200.ts": ONE})
    assert probe(loaded).module.source.name == "app/src/m1200.ts"


def test_each_file_is_loaded_once(load):
    user = 'import { x } from "lib"; x'
    files = {"/lib/src/main.ts": 'export * from "./x";', "/lib/src/x.ts": ONE, "/other/src/main.ts": user}
    loaded = load(user, files | {"a.test.ts": ""})
    (other,) = loaded.program.load_package(loaded.workspace.packages["other"], False)
    assert probe(loaded._replace(main=other)) is probe(loaded) and len(loaded.program.modules) == 4
    test, main = loaded.program.load_package(loaded.workspace.packages["app"], True)
    assert (test.is_test, test.package, main) == (True, "app", loaded.main)


def test_overlays_stand_in_for_files(load, tmp_path):
    src = tmp_path / "packages/app/src"
    overlays = {src / "main.ts": 'import { x } from "./new";\r\nx', src / "new.ts": ONE, src / "unused.ts": ""}
    loaded = load("broken (", overlays=overlays)
    assert loaded.errors == [] and probe(loaded).name.name == "x" and len(loaded.program.modules) == 3


def test_a_text_has_no_folder():
    report = Report()
    program = Program(None, report)
    module = program.load_text('import { kernel } from "@tsuba/gpu/lang.js"; import "./a"; kernel', "text.ts")
    assert [found.code for found in report] == ["import"]
    last = [node for node in tree.walk(module.syntax) if isinstance(node, tree.Name)][-1]
    assert program.values[last] == External("@tsuba/gpu/lang.js", "kernel")


@pytest.mark.parametrize(
    ("path", "stale"),
    [
        ("lib/src/dir/index.ts", True),
        ("lib/src/dir.ts", True),
        ("app/src/new.ts", True),
        ("app/tsuba.json", True),
        ("lib/src/unused.ts", False),
        ("app/src/a.test.ts", False),
        ("app/src/.main.ts.swp", False),
    ],
)
def test_inputs_tell_exactly_when_a_build_is_stale(load, tmp_path, path, stale):
    inputs = load('import { x } from "lib/dir";', {"/lib/src/dir/index.ts": ONE}).program.inputs
    packages = tmp_path / "packages"
    assert packages / "lib/src/dir/index.ts" in inputs.files
    assert ("file", str(packages / "lib/src/dir.ts"), "") in inputs.records()
    stored = Inputs(json.loads(json.dumps(inputs.records())))
    assert stored.unchanged()
    (packages / path).write_text("// changed")
    assert stored.unchanged() is not stale
