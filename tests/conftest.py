"""What every test shares: a cache of its own, and skipping where there is no GPU."""

import ctypes
import functools
import gc
import os

import pytest
from _pytest import runner

from tsuba import races
from tsuba.build.backends import cpu
from tsuba.limits import roomy

# The workers already use every core, and PyTorch's own threads would spin while they wait for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@functools.cache
def has_gpu():
    """Asks the driver itself, so that a fault in Tsuba's runtime fails the GPU tests instead of skipping them."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_collection_finish():
    # At its usual pace the collector would walk all that is imported, PyTorch included, again and again.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


@roomy
def pytest_runtest_protocol(item, nextitem):
    # Many tests call the compiler's stages directly.
    return runner.pytest_runtest_protocol(item, nextitem)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory, request):
    """Keeps the user's cache, and their choice of colours, out of the tests. The workers of one run share theirs."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / "cache"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        for name in ("TSUBA_CACHE_DIR", "TSUBA_CACHE_SIZE", "FORCE_COLOR", "NO_COLOR"):
            patch.delenv(name, raising=False)
        yield folder


@pytest.fixture(scope="module", autouse=True)
def unoptimised_large_kernels(request):
    """Where the subject is a kernel and not the back end, a large one runs for far less time than optimising it takes.

    That is not so with tensor cores, whose products are slow without the optimiser.
    """
    usual = cpu._options

    def options(source, checked):
        return [*usual(source, checked), *["-O0"] * (len(source) > 80_000 and "multiply_" not in source)]

    with pytest.MonkeyPatch.context() as patch:
        is_about_kernels = request.module.__name__.startswith(("tests.modules.", "tests.docs.", "tests.torch."))
        if is_about_kernels and not os.environ.get("TSUBA_TEST_EVERY_TARGET"):
            patch.setattr(cpu, "_options", options)
        yield


@pytest.fixture
def no_race_prover(monkeypatch):
    """Lets a kernel that races be built and launched, so that a checked run can find the race."""
    monkeypatch.setattr(races, "analyse", lambda kernel, **_: races.Races())
