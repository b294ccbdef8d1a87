"""The two ways to run WGSL: wgpu, whose compiler is lenient, and Chromium, whose compiler is strict."""

import pytest

import tsuba
from tests.webgpu.browser import CHROMIUM, Browser


@pytest.fixture(scope="session")
def gpu():
    """Asks wgpu itself, so that a fault in Tsuba's runtime fails the tests instead of skipping them."""
    wgpu = pytest.importorskip("wgpu", reason="needs wgpu: pip install wgpu")
    if all(each.info["backend_type"].startswith("OpenGL") for each in wgpu.gpu.enumerate_adapters_sync()):
        pytest.skip("needs a WebGPU adapter: apt install mesa-vulkan-drivers libvulkan1")
    return tsuba.device("webgpu")


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs Chromium: apt install chromium")
    with Browser(tmp_path_factory.mktemp("site")) as opened:
        yield opened
