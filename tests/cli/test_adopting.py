"""`tsuba init` in a project that exists."""

import json

import pytest

from tests.workspaces import contents
from tsuba.cli import adopting
from tsuba.diagnostics import Report
from tsuba.workspace import open_workspace

# What `init` adds stands between « and ». A file with none of those must be left to the user.
IMPORT = '«import tsuba from "tsuba/vite";\n\n»'
VITE = [
    "import { defineConfig } from 'vite'\nimport react from 'react' // Why.«\nimport tsuba from 'tsuba/vite'»\n\n"
    "export default defineConfig({\n\tplugins: [«tsuba(), »react()],\n})\n",
    '\ufeffimport a from "a";«\r\nimport tsuba from "tsuba/vite";»\r\n// é 😀\r\nexport default {\r\n'
    "  plugins: [ // Theirs.«\r\n    tsuba(),»\r\n    a(),\r\n  ],\r\n} satisfies Config;\r\n",
    f'/// <reference types="vitest" />\n{IMPORT}export default defineConfig({{« plugins: [tsuba()] »}});',
    IMPORT + "export default defineConfig(({ mode }) => ({« plugins: [tsuba()],» base: mode }));",
    IMPORT + "const config = {«\n  plugins: [tsuba()],»\n};\nexport default config;",
    IMPORT + "const plugins = [];\nexport default { «plugins: [tsuba(), »plugins«]» };",
    IMPORT + "export default { plugins: «[tsuba(), »(one ? a : b)«]», base };",
    IMPORT + "export default async function ({ ci }) {\n  const inner = () => { return 1; };\n"
    "  if (ci) return { plugins: [«tsuba()»] };\n  return {«plugins: [tsuba()], »base};\n}",
    '«import tsubaPlugin from "tsuba/vite";\n\n»const tsuba = 1;\nexport default { plugins: [«tsubaPlugin()»] };',
    "export default { ...shared };",
    "export default makeConfig();",
    "let config = {};\nconfig = other;\nexport default config;",
    "module.exports = { plugins: [] };",
    "export default { plugins: [ };",
]
IGNORED = '{ ignores: ["generated/"] }'
ESLINT = [
    f"export default defineConfig([«\n  {IGNORED},»\n  js.configs.recommended,\n]);",
    f"export default tseslint.config(«{IGNORED}, »...base);",
    f"const all = [«{IGNORED}, »a];\nmodule.exports = all;",
    "export default theirPreset({});",
]


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    def run(files, device=None, uses=("vite",), status=0):
        manifest = {"name": "@scope/my.app", "type": "module", "devDependencies": dict.fromkeys(uses, "*")}
        for name, text in {
            "package.json": json.dumps(manifest),
            "node_modules/tsuba/package.json": "{}",
            **files,
        }.items():
            if text is not None:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_bytes(text.encode())
        assert adopting.adopt(device) == status
        printed, once = "".join(capsys.readouterr()), contents(tmp_path)
        assert adopting.adopt(device) == status and contents(tmp_path) == once
        return printed

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(adopting, "cards_present", tuple)
    return run


@pytest.mark.parametrize(
    ("name", "marked"), [*(("vite.config.ts", text) for text in VITE), *(("eslint.config.js", text) for text in ESLINT)]
)
def test_settings_keep_all_that_they_had(init, tmp_path, name, marked):
    parts = marked.replace("»", "«").split("«")
    printed = init({name: "".join(parts[::2])})
    assert (tmp_path / name).read_bytes().decode() == "".join(parts)
    assert f"{'Changed' if '«' in marked else 'To do  '}  {name}: " in printed


def test_a_project_with_its_own_names(init, tmp_path):
    files = {
        ".gitignore": "dist\r\nnode_modules",
        ".eslintrc.json": "{}",
        "generated/theirs.js": "",
        "lib/index.ts": "",
        "tsconfig.json": '{ "include": ["lib/**/*"] }',
    }
    init(files, uses=["vitest"])
    made = contents(tmp_path)
    assert made[".gitignore"] == b"dist\r\nnode_modules\r\n/tsuba-generated/\r\n.tsuba-stage-*/\r\n"
    assert made[".eslintignore"] == b"/tsuba-generated/\n"
    assert b"tsuba/vite" in made["vitest.config.ts"] and "lib/tsuba-env.d.ts" in made
    workspace, (package,) = open_workspace(tmp_path, Report())
    assert (workspace.backend, package.name, package.is_project) == ("cpu", "my-app", True)
    assert (package.source_root, package.generated) == (tmp_path / "lib", tmp_path / "tsuba-generated")


def test_vitest_that_takes_vites_settings_gets_no_second_plugin(init, tmp_path):
    merged = 'import base from "./vite.config";\nexport default mergeConfig(base, {});'
    init(
        {
            "vite.config.js": "export default {};",
            "vitest.config.ts": merged,
            "rollup.config.mjs": "export default [{}, {}];",
        },
        "cuda",
    )
    assert (tmp_path / "vitest.config.ts").read_text() == merged
    assert (tmp_path / "rollup.config.mjs").read_text().count("plugins: [tsuba()]") == 2
    workspace, (package,) = open_workspace(tmp_path, Report())
    assert (workspace.backend, package.source_root) == ("cuda", tmp_path)


def test_without_the_npm_package_no_settings_import_it(init, tmp_path):
    printed = init({"node_modules/tsuba/package.json": None, "vite.config.ts": "export default {};"})
    assert (
        "install Tsuba's npm package" in printed and (tmp_path / "vite.config.ts").read_text() == "export default {};"
    )


def test_outside_a_project(init, tmp_path):
    assert "`tsuba init DIR`" in init({"package.json": None, "node_modules/tsuba/package.json": None}, status=1)
    assert contents(tmp_path) == {}


def test_a_lint_rule_that_misreads_scalars_is_named_once(init):
    typed = {"eslint.config.js": "export default [tseslint.configs.recommendedTypeChecked];"}
    assert "turn off @typescript-eslint/no-unsafe-unary-minus" in init(typed)
    assert "Nothing was changed" in init({})
