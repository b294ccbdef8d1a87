import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.workspaces import NVRTC
from tsuba.diagnostics import CompileError, Report, Source, Span
from tsuba.toolchain import nvrtc
from tsuba.toolchain.pin import Pin
from tsuba.toolchain.threads import CompilerThreads

HERE = Span(Source("tsuba.workspace.json", "tsuba.workspace.json", "{}"), 0, 1)


@pytest.fixture(scope="module")
def compiler():
    return nvrtc.load(Pin().library())


def test_version_has_the_patch_level(compiler):
    assert compiler.version == NVRTC


def test_usage_is_the_kernels_own_and_not_a_routines(compiler):
    source = """extern "C" __global__ void k(double* a, int* at) {
      __shared__ double s[64]; double own[100];
      for (int i = 0; i < 100; i++) own[i] = a[i];
      s[threadIdx.x] = own[*at]; __syncthreads(); a[0] = pow(s[3], a[1]); }"""
    compiled = compiler.compile(source, "/tsuba/k.cu", "sm_80")
    used = nvrtc.usage(compiled.log, "k")
    assert compiled.cubin.startswith(b"\x7fELF") and b".target sm_80" in compiled.ptx
    assert used["registers"] > 8 and (used["shared_bytes"], used["local_bytes"], used["spill_bytes"]) == (512, 800, 0)


def test_products_are_not_fused(compiler):
    source = 'extern "C" __global__ void k(float* a) { a[0] = a[1] * a[2] + a[3]; }'
    assert b"fma" not in compiler.compile(source, "/tsuba/k.cu", "sm_80").ptx


def test_refusal_gives_one_reason(compiler):
    with pytest.raises(nvrtc.Refused) as caught:
        compiler.compile("__global__ void k() { missing(); other(); }", "/tsuba/k.cu", "sm_80")
    assert caught.value.reason == 'identifier "missing" is undefined'


@pytest.mark.parametrize("pin", ["13.0.88", "13.0", "13"])
def test_pin_that_fits(pin):
    report = Report()
    Pin(pin, at=HERE).verify("13.0.88", report)
    assert list(report) == []


@pytest.mark.parametrize(
    ("pin", "command"), [("13.0.8", "nvidia-cuda-nvrtc==13.0.8`"), ("13.1", "nvidia-cuda-nvrtc==13.1.*")]
)
def test_pin_that_differs_names_both_and_the_command(pin, command):
    with pytest.raises(CompileError) as caught:
        Pin(pin, at=HERE).verify("13.0.88", Report())
    found = caught.value.diagnostic
    assert found.code == "toolchain" and all(part in found.message for part in (pin, "13.0.88", command))


def test_missing_pin_warns_only_in_a_workspace():
    report = Report()
    Pin().verify("13.0.88", report)
    assert list(report) == []
    Pin(at=HERE).verify("13.0.88", report)
    assert [(each.code, each.severity) for each in report] == [("unpinned", "warning")]


def test_toolkit_is_used_instead_of_the_wheel(tmp_path):
    with pytest.raises(CompileError, match="has no lib64"):
        Pin(toolkit=tmp_path).library()
    (tmp_path / "lib64").mkdir()
    (tmp_path / "lib64/libnvrtc.so.13").write_text("not a library")
    with pytest.raises(CompileError, match="cannot be loaded"):
        nvrtc.load(Pin(toolkit=tmp_path).library())


def test_missing_wheel_names_the_pinned_version(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(CompileError) as caught:
        Pin("13.0.88").library()
    assert "pip install nvidia-cuda-nvrtc==13.0.88" in caught.value.diagnostic.help


@pytest.mark.parametrize(("extra", "said"), [(b"", NVRTC), (b"another build", "already loaded")])
def test_maths_library_of_another_nvrtc_is_not_mixed_in(tmp_path, extra, said):
    (own,) = Path(Pin().library()).parent.glob("libnvrtc-builtins.so.*")
    with open(shutil.copy(own, tmp_path), "ab") as other:
        other.write(extra)
    program = f"""import ctypes; ctypes.CDLL({other.name!r}, ctypes.RTLD_GLOBAL)
from tsuba.toolchain import nvrtc, pin
print(nvrtc.load(pin.Pin().library()).version)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert said in (done.stdout + done.stderr).splitlines()[-1]


def test_jobs_run_side_by_side_and_pass_errors_on(monkeypatch):
    monkeypatch.setenv("TSUBA_JOBS", "2")
    meeting = threading.Barrier(2, timeout=30)
    with CompilerThreads() as jobs:
        first, second, failing = jobs.submit(meeting.wait), jobs.submit(meeting.wait), jobs.submit(lambda: 1 / 0)
        assert {first.result(), second.result()} == {0, 1}
        with pytest.raises(ZeroDivisionError):
            failing.result()


def test_jobs_are_done_even_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with CompilerThreads() as jobs:
        assert jobs.submit(pow, 2, 3).result() == 8
        assert isinstance(jobs.submit(lambda: 1 / 0).exception(), ZeroDivisionError)


def test_a_pin_of_another_release_names_the_installed_one():
    pin = Pin("12.1.55")
    with pytest.raises(CompileError, match=f"pins NVRTC 12.1.55, but {NVRTC} is installed"):
        pin.verify(nvrtc.load(pin.library()).version, Report())
