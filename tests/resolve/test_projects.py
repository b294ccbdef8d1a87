"""A project's root as a package, tsconfig's `paths`, and npm packages that ship TypeScript."""

import json

import pytest

from tsuba.diagnostics import Report
from tsuba.resolve import External, Program
from tsuba.workspace import open_workspace

USES_TSUBA = 'import "@tsuba/gpu/lang.js";\n'


def load(root, files, package=None):
    settings = {
        "tsuba.workspace.json": {"schema": 1, "gpu": {"backend": "cpu"}},
        "tsuba.json": {"schema": 1, "name": "app", **(package or {})},
    }
    for name, text in (settings | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text if isinstance(text, str) else json.dumps(text))
    workspace, packages = open_workspace(root, report := Report())
    program = Program(workspace, report)
    return program, program.load_package(packages[0], False), [found.message for found in report]


def target(root, specifier, files):
    """The name of the source that an import gives, or None for host code."""
    program, modules, problems = load(root, {"src/main.ts": f'{USES_TSUBA}import "{specifier}";', **files})
    assert problems == []
    found = program.imported(
        next(each for each in modules if each.source.name == "app/src/main.ts").syntax.body[1].module
    )
    return None if isinstance(found, External) else found.source.name


def paths(table, **more):
    return {"compilerOptions": {"paths": table, **more}}


@pytest.mark.parametrize(
    ("specifier", "configs"),
    [
        ("@/x.js", {"tsconfig.json": paths({"@/*": ["./missing/*", "./lib/*"], "*": ["./wrong/*"]})}),
        ("x", {"tsconfig.json": paths({"*": ["./wrong/*"], "x": ["x.ts"]}, baseUrl="lib")}),
        ("lib/x", {"tsconfig.json": {"compilerOptions": {"baseUrl": "."}}}),
        (
            "~x",
            {
                "tsconfig.json": {"extends": ["./a", "./c/b.json"]},
                "a.json": paths({}),
                "c/b.json": paths({"~*": ["../lib/*"]}),
            },
        ),
        (
            "~x",
            {
                "tsconfig.json": {"extends": "base"},
                "node_modules/base/package.json": {},
                "node_modules/base/tsconfig.json": paths({"~*": ["${configDir}/lib/*"]}),
            },
        ),
        (
            "~x",
            {
                "tsconfig.json": {"references": [{"path": "./n.json"}, {"path": "./a.json"}]},
                "n.json": {"include": ["tools"], **paths({"~*": ["./wrong/*"]})},
                "a.json": {"include": ["src/**/*"], **paths({"~*": ["./lib/*"]})},
            },
        ),
        (
            "~x",
            {
                "tsconfig.json": '\ufeff// Theirs.\r\n{"extends": "./tsconfig.json", '
                '"compilerOptions": {"paths": {"~*": ["./lib/*"],}}}'
            },
        ),
        ("#x", {"package.json": {"imports": {"#*": "./lib/*.ts"}}}),
    ],
)
def test_paths(tmp_path, specifier, configs):
    assert target(tmp_path, specifier, {"lib/x.ts": "", "wrong/x.ts": "", **configs}) == "app/lib/x.ts"


@pytest.mark.parametrize("config", ["{", "[]", {"references": 1, "extends": 2, "compilerOptions": {"paths": {"*": 3}}}])
def test_a_damaged_tsconfig_is_left_to_tsc(tmp_path, config):
    assert target(tmp_path, "other", {"tsconfig.json": config}) is None


@pytest.mark.parametrize(
    ("rest", "manifest", "expected"),
    [
        ("", {"exports": "./src/a.ts"}, "src/a.ts"),
        ("", {"exports": {"types": "./b.ts", "import": "./src/a.ts"}}, "src/a.ts"),
        ("/a", {"exports": {".": "./b.js", "./*": {"default": "./src/*.ts"}}}, "src/a.ts"),
        ("", {"main": "src/a.ts"}, "src/a.ts"),
        ("/src/a.js", {}, "src/a.ts"),
        ("", {"main": "b.js"}, None),
        ("/b", {}, None),
        ("", {"exports": {"types": "./src/a.ts", "default": "./b.js"}}, None),
        ("", {"exports": {"node": "./b.js", "default": "./src/a.ts"}}, None),
        ("/src/a.ts", {"exports": "./b.js"}, None),
        ("", "not JSON", None),
    ],
)
def test_npm_packages(tmp_path, rest, manifest, expected):
    files = {"package.json": manifest, "src/a.ts": "", "b.js": "", "b.ts": ""}
    found = target(
        tmp_path, f"@scope/lib{rest}", {f"node_modules/@scope/lib/{name}": text for name, text in files.items()}
    )
    assert found == (expected and f"npm:@scope/lib/{expected}")


def test_a_linked_package_has_the_same_names(tmp_path):
    (tmp_path / "app/node_modules").mkdir(parents=True)
    (tmp_path / "app/node_modules/lib").symlink_to(tmp_path / "elsewhere")
    files = {"../elsewhere/package.json": {"name": "lib", "main": "a.ts"}, "../elsewhere/a.ts": ""}
    assert target(tmp_path / "app", "lib", files) == "npm:lib/a.ts"


@pytest.mark.parametrize("folder", ["src", "."])
def test_a_project_has_only_the_files_that_reach_tsuba(tmp_path, folder):
    files = {
        "kernels.ts": USES_TSUBA + 'import "./helper"; import "./logo.svg?url";',
        "helper.ts": "",
        "barrel.ts": 'export * from "./kernels.js"; import "./main";',
        "main.ts": 'import type { Route } from "./$types"; await import(\n`./barrel`);',
        "unrelated.ts": "this is not TypeScript",
    }
    _, modules, problems = load(
        tmp_path, {f"{folder}/{name}": text for name, text in files.items()}, {"sources": folder}
    )
    assert problems == []
    assert [module.source.name.rpartition("/")[2] for module in modules] == ["barrel.ts", "kernels.ts", "main.ts"]


def test_a_missing_import_is_an_error_in_a_file_that_names_tsuba(tmp_path):
    assert load(tmp_path, {"src/main.ts": USES_TSUBA + 'import "./gone";'})[2] == ['cannot find the module "./gone"']
