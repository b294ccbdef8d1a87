"""The host program that the other tests run on the CPU and in a browser, on CUDA."""

import pytest

from tests.modules.support import install, needs_node
from tests.npm.support import APP
from tests.workspaces import tsuba, write_workspace

MAIN = 'import { portable } from "./portable.ts";\nawait portable();\nconsole.log("the same");'


@needs_node
@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_same_program(tmp_path, device):
    install(tmp_path, "koffi", "esbuild")
    files = {f"src/{name}.ts": (APP / f"src/{name}.ts").read_text("utf-8") for name in ("portable", "amplify", "gain")}
    files["src/amplify.ts"] = files["src/amplify.ts"].replace("@/gain", "./gain.ts")
    package = write_workspace(tmp_path, files={**files, "src/main.ts": MAIN}, sm="all")
    assert tsuba("run", package, "--device", device).stdout == "the same\n"
