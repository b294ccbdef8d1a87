"""The example of each diagnostic of workspaces and generated folders gives that code, and its fix gives none."""

import json
import os
import re

import pytest

import tsuba
from tests.docs.pages import block, blocks, code_of
from tests.docs.support import shell, template
from tests.workspaces import NVRTC
from tests.workspaces import tsuba as command
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import render

FILES = {
    "diagnostics.md#config jsonc": "tsuba.workspace.json",
    "diagnostics.md#unpinned jsonc": "tsuba.workspace.json",
    "diagnostics.md#unused-key jsonc": "packages/hello/tsuba.json",
}


@pytest.fixture
def root(tmp_path):
    template(tmp_path)
    return tmp_path


@pytest.mark.parametrize("key", FILES, ids=code_of)
def test_configuration(root, key):
    def codes(text, status=0):
        (root / FILES[key]).write_text(text.replace("13.0.88", NVRTC))
        return {each["code"] for each in json.loads(command("build", root, "--format", "json", status=status).stdout)}

    example, fix = blocks(key)
    assert (codes(example, status=int(code_of(key) == "config")), codes(fix)) == ({code_of(key)}, set())


def test_output(root):
    (root / "packages/hello/generated").mkdir()
    (root / "packages/hello/generated/notes.txt").touch()
    assert block("diagnostics.md#output text") in command("build", cwd=root, status=1).stderr
    (root / "tsuba.workspace.json").write_text(block("diagnostics.md#output jsonc"))
    command("build", root)
    assert (root / "packages/hello/compiled/manifest.json").exists()


def test_toolchain(tmp_path):
    command("init", tmp_path)
    settings = tmp_path / "tsuba.workspace.json"
    settings.write_text(settings.read_text().replace(NVRTC, "13.2.86"))
    said = command("build", cwd=tmp_path, status=1).stderr
    assert block("diagnostics.md#toolchain text").replace("13.0.88", NVRTC) in said
    assert block("diagnostics.md#toolchain sh").strip() in said


def test_internal(root):
    report = Report()
    with Contained(report):
        exec("\n" * 79 + "{}['f32']", {"__name__": "tsuba.emit.cuda"})
    assert render(*report).startswith(block("diagnostics.md#internal text"))
    assert re.search(r"ok +NVRTC.*Built hello", shell(block("diagnostics.md#internal sh"), root), re.S)


def test_not_built_and_manifest(root):
    example, fix = blocks("diagnostics.md#not-built sh")
    assert "tsuba build --device cpu" in shell(example, root, status=1)
    shell(fix, root)

    example, fix = blocks("diagnostics.md#manifest sh")
    shell(f"mkdir shipped\n{example}", root)
    with pytest.raises(tsuba.TsubaError) as raised:
        tsuba.load(root / "shipped", device="cpu")
    assert raised.value.code == "manifest"
    shell(fix, root)
    assert "scale" in tsuba.load(root / "shipped", device="cpu")


def test_unreadable_file(root):
    example, fix = blocks("diagnostics.md#unreadable-file sh")
    if os.geteuid() == 0:
        # No mode keeps root out, so a link to nothing stands in.
        link = "packages/hello/src/link.ts"
        example, fix = f"ln -s nothing {link}\n{example}", f"rm {link}\n{fix}"
    assert "error[unreadable-file]" in shell(example, root, status=1)
    assert "error[" not in shell(fix, root)
