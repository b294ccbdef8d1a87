"""The VS Code extension. With code-server on the PATH, it is tried in that."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.docs.pages import ROOT, block
from tests.modules.support import NODE_MODULES, needs_node, node
from tests.npm.support import run, variables
from tests.webgpu.browser import CHROMIUM, FLAGS
from tools import vsix

pytestmark = needs_node
CODE_SERVER = shutil.which("code-server")


def test_the_archive_has_all_that_its_manifest_names(tmp_path):
    with zipfile.ZipFile(path := vsix.build(tmp_path)) as archive:
        manifest = json.loads(archive.read("extension/package.json"))
        code = archive.read(f"extension/{manifest['main']}").decode()
        assert all(f'registerCommand("{each["command"]}"' in code for each in manifest["contributes"]["commands"])
        for schema in manifest["contributes"]["jsonValidation"]:
            assert json.loads(archive.read(f"extension/{schema['url'][2:]}"))["title"] == schema["fileMatch"]
        assert ElementTree.fromstring(archive.read("extension.vsixmanifest"))[0][0].get("Id") == manifest["name"]
        assert b"vscode-languageclient\n" in archive.read("extension/licences.txt")
    assert f"build/vsix/{path.name}" in block("editor.md#vs-code sh")


def test_the_nearest_tsuba_is_found(tmp_path):
    for name in ("node_modules/tsuba/dist/cli.js", "python/.venv/bin/tsuba", "web/tsuba.workspace.json"):
        (tmp_path / "repository" / name).parent.mkdir(parents=True)
        (tmp_path / "repository" / name).touch()
    options = ["--format=cjs", f"--outfile={tmp_path}/locating.cjs"]
    run(ROOT, NODE_MODULES / ".bin/esbuild", "vscode/src/locating.ts", *options)
    script = """const { commandIn, rootOf } = require("./locating.cjs"), here = process.cwd();
    const web = rootOf(`${here}/repository/web/src/a.ts`);
    for (const [root, chosen] of [[web, ""], [`${here}/repository/python`, ""], [here, ""], [web, "./own"]]) {
      const { command, args } = commandIn(root, chosen, ["lsp"]);
      console.log([command, ...args].join(" ").replace(process.execPath, "node").replace(`${here}/repository/`, ""));
    }"""
    assert node("-e", script, cwd=tmp_path).stdout.splitlines() == [
        "node node_modules/tsuba/dist/cli.js lsp", "python/.venv/bin/tsuba lsp", "tsuba lsp", "web/own lsp",
    ]  # fmt: skip


@pytest.mark.skipif(not (CODE_SERVER and CHROMIUM), reason="needs code-server and Chromium")
def test_in_a_real_editor(project, tmp_path):
    seen, extensions = tmp_path / "seen.json", tmp_path / "extensions"
    shutil.copytree(Path(__file__).with_name("driver"), extensions / "tests.driver-1.0.0")
    command = [CODE_SERVER, "--user-data-dir", tmp_path / "data", "--extensions-dir", extensions]
    command += ["--config", tmp_path / "config.yaml"]
    (tmp_path / "data/User").mkdir(parents=True)
    (tmp_path / "data/User/settings.json").write_text('{ "typescript.disableAutomaticTypeAcquisition": true }')
    # With that and no gallery, the editor asks no other machine for anything.
    settings = {"EXTENSIONS_GALLERY": "{}", "SEEN": str(seen), "LAUNCH": block("editor.md#vs-code json")}
    run(tmp_path, *command, "--install-extension", vsix.build(tmp_path), **settings)
    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"]
    apart = {"start_new_session": True, "stderr": subprocess.DEVNULL}
    options = {"env": variables(**settings), "stdout": subprocess.PIPE, "text": True, **apart}
    started = [subprocess.Popen([*command, "--disable-workspace-trust"], **options)]
    try:
        address = next(found[0] for line in started[0].stdout if (found := re.search(r"http://127\S+", line)))
        page = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path}/profile", f"{address}?folder={project}"]
        started.append(subprocess.Popen(page, stdout=subprocess.DEVNULL, **apart))
        deadline = time.monotonic() + 400
        while not seen.exists() and time.monotonic() < deadline:
            time.sleep(0.2)
    finally:
        for process in started:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    found = json.loads(seen.read_text())
    assert "error" not in found, found["error"]
    assert "`threadIidxX` is not declared" in found["problem"]
    assert "Varies" in found["hover"]
    assert found["generated"].startswith("// webgpu/blur.wgsl\n")
    assert found["stoppedAt"].endswith(f"{project}/src/amplify.ts:22")
