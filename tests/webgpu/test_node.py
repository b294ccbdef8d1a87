"""The device `webgpu` on Node, through Dawn."""

import os
from pathlib import Path

import pytest

from tests.modules.support import NODE_MODULES, ROOT, install, needs_node, node, passed
from tests.webgpu.browser import CHROMIUM
from tests.workspaces import tsuba, write_workspace

pytestmark = [needs_node, pytest.mark.skipif(not (NODE_MODULES / "webgpu").is_dir(), reason="needs `npm install`")]
SOURCES = {
    "program.test.ts": "webgpu/program.test.ts",
    "routines-program.ts": "routines/program.ts",
    "routines.ts": "routines/routines.ts",
    "facts.ts": "routines/facts.ts",
}


@pytest.fixture(params=["software", pytest.param("real", marks=pytest.mark.gpu)])
def adapter(request):
    """Dawn refuses older versions of Mesa's software driver, so this takes Chromium's."""
    if request.param == "real":
        if not any(list(Path(root).glob("vulkan/icd.d/nvidia*.json")) for root in ("/etc", "/usr/share")):
            pytest.skip("needs a Vulkan driver for the GPU")
        return {}
    folders = [Path("/usr/lib/chromium"), *([Path(CHROMIUM).resolve().parent] if CHROMIUM else [])]
    if not (found := [path for folder in folders if (path := folder / "vk_swiftshader_icd.json").exists()]):
        pytest.skip("needs Chromium: apt install chromium")
    return {"VK_ICD_FILENAMES": str(found[0])}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("dawn")
    install(root, "koffi", "esbuild", "webgpu")
    files = {f"src/{name}": (ROOT / "tests" / source).read_text("utf-8") for name, source in SOURCES.items()}
    return write_workspace(root, files=files)


def test_tests(package, adapter):
    assert passed(tsuba("test", package, "--device", "webgpu", env=adapter).stdout) == 16


def test_the_glue_and_an_exit_with_work_queued(package, adapter):
    tsuba("build", package, "--device", "webgpu")
    script = """
        const { load, toGpu } = await import("./generated/app.js"), { total } = load({ device: "webgpu" });
        const x = toGpu(new Float32Array(800).fill(2));
        console.log(total(x).toHost()[0]);
        total(toGpu(new Float32Array(2 ** 21)));
    """
    arguments = "--input-type=module", "-e", script
    assert node(*arguments, cwd=package, env=os.environ | adapter).stdout == "1600\n"
    nothing = os.environ | {"VK_ICD_FILENAMES": str(package / "none.json"), "__EGL_VENDOR_LIBRARY_FILENAMES": ""}
    assert "gives no adapter" in node(*arguments, cwd=package, env=nothing, status=1).stderr
