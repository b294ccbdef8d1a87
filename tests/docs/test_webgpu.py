"""The WebGPU page, in Chromium and on wgpu."""

import numpy
import pytest

import tsuba
from tests.docs.pages import block, blocks, stated
from tests.docs.support import shell, template
from tests.webgpu.browser import CHROMIUM, Browser
from tests.webgpu.conftest import gpu  # noqa: F401

REDUCE = """
import type { f32 } from "@tsuba/gpu/types.js";
import { makeReduce, plus } from "@tsuba/kernels/index.js";
export const reduce = makeReduce<f32>("reduce", plus, 0);
"""
# Typed arrays are shown as Node shows them.
CONSOLE = """
export const printed = [];
const console = { log: (x) => printed.push(x.length ? `${x.constructor.name}(${x.length}) [ ${x.join(", ")} ]` : x) };
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("webgpu")
    package = template(root, {"reduce.ts": REDUCE})
    shell(block("webgpu.md#webgpu sh"), root)
    assert (package / "generated/webgpu/scale.wgsl").exists() and (package / "generated/hello.webgpu.d.ts").exists()
    return package


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: apt install chromium")
def test_in_a_browser(package):
    first, region = blocks("webgpu.md#in-a-browser js")
    given = "const { reduce } = load(gpu), values = Float32Array.of(1, 2, 3);"
    with Browser(package) as browser:
        module = browser.serve(f"{CONSOLE}{first}{given}{region}console.log(total[0]);".encode())
        assert browser.evaluate("return (await import(data)).printed;", module) == [*stated(first), 6]


@pytest.mark.usefixtures("gpu")
def test_from_python(package, monkeypatch):
    monkeypatch.chdir(package.parents[1])
    names = {"tsuba": tsuba, "array": numpy.float32([1, 2, 3]), "n": 3, "blocks": 1}
    exec(block("webgpu.md#from-python python"), names)
    assert tsuba.gather(names["x"]).tolist() == [2, 4, 6]
