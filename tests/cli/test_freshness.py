"""Glue beside newer sources, `build --watch`, and `show`."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.modules.support import install, needs_node, node
from tests.workspaces import IMPORTS, command, kernel, tsuba, write_workspace
from tsuba import TsubaError
from tsuba.runtime import open_kernels

SOURCE = kernel() + "// é 😀\n"
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-32-be", "utf-32-le"]


@needs_node
def test_glue_beside_newer_sources_is_refused(tmp_path):
    """The same text in another encoding is not newer, and a folder that is moved away has no sources."""
    package = write_workspace(tmp_path / "built", SOURCE)
    tsuba("build", package, "--device", "cpu")
    install(tmp_path, "koffi")
    texts = {name: (IMPORTS + SOURCE).replace("\n", "\r\n").encode(name) for name in ENCODINGS}
    texts["edited"] = (IMPORTS + SOURCE).replace("* 2", "* 3").encode()
    for name, data in texts.items():
        (shutil.copytree(package, tmp_path / name) / "src/main.ts").write_bytes(data)
    shutil.copytree(tmp_path / "edited/generated", tmp_path / "moved/generated")
    current = [*ENCODINGS, "moved"]
    script = f"""for (const name of {json.dumps([*current, "edited"])}) {{
      const {{ load }} = await import(`./${{name}}/generated/app.js`);
      try {{ console.log(load({{ device: "cpu" }}).twice.name); }}
      catch (error) {{ console.log(error.code, error.message); }}
    }}"""
    *loaded, refused = node("--input-type=module", "-e", script, cwd=tmp_path).stdout.splitlines()
    assert loaded == ["twice"] * len(current)
    assert refused.startswith(f"not-built {tmp_path}/edited/src/main.ts has changed")
    assert all("twice" in open_kernels(tmp_path / name / "generated", device="cpu") for name in current)
    with pytest.raises(TsubaError, match=r"main\.ts has changed") as caught:
        open_kernels(tmp_path / "edited/generated", device="cpu")
    assert caught.value.code == "not-built"


def test_watch_builds_again_after_an_error_and_after_a_new_file(tmp_path):
    package = write_workspace(tmp_path)
    arguments = command("build", tmp_path, "--watch", "--device", "webgpu", "--format", "json")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=sys.stderr, text=True) as watching:

        def codes_after(name, text):
            (package / "draft").write_text(IMPORTS + text)
            (package / "draft").replace(package / "src" / name)
            return [found["code"] for found in json.loads(watching.stdout.readline())]

        try:
            assert json.loads(watching.stdout.readline()) == []
            assert codes_after("main.ts", kernel("out[0] = missing;")) == ["unknown-name"]
            assert codes_after("main.ts", kernel("out[threadIdxX()] = 1234;")) == []
            assert "1234" in (package / "generated/webgpu/twice.wgsl").read_text()
            assert codes_after("more.ts", kernel(name="more")) == []
            assert (package / "generated/webgpu/more.wgsl").is_file()
        finally:
            watching.terminate()


def test_show_prints_one_files_kernels_for_one_target(tmp_path):
    package = write_workspace(tmp_path, files={"src/other.ts": IMPORTS + kernel(name="other")}, sm=[75, 80])
    printed = tsuba("show", package / "src/main.ts").stdout
    assert printed.count("/twice.cu\n") == 1 and "__global__" in printed and "other" not in printed
    assert "@compute" in tsuba("show", package / "src/other.ts", "--device", "webgpu").stdout
    assert not (package / "generated").exists()
