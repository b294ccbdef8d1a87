"""The manual's Python. Without a GPU it runs with `"cpu"` in place of `"cuda"`."""

import functools

import numpy
import pytest

import tsuba
from tests.docs.pages import block, blocks, code_of, stated
from tests.docs.support import template
from tests.sources import DEVICES

gpu_only = pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])
on_each_device = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("python")
    template(root, {"kernels/add.ts": block("README.md#tsuba ts")}, sm=[80, 90])
    return root


@pytest.fixture
def execute(workspace, device, monkeypatch, capsys):
    """Runs a block with these names defined, holds it to what it says that it prints, and gives all its names."""
    monkeypatch.chdir(workspace)
    monkeypatch.setattr(tsuba, "load", functools.partial(tsuba.load, device=device))

    def execute(text, **names):
        names = {"numpy": numpy, "tsuba": tsuba, "gpu": tsuba.device(device), **names}
        if "hello." in text and "hello =" not in text:
            names.setdefault("hello", tsuba.load("packages/hello"))
        exec(text.replace('"cuda"', f'"{device}"'), names)
        printed = capsys.readouterr().out.splitlines()
        assert not stated(text) or printed == stated(text)
        return {**names, "printed": printed}

    return execute


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@on_each_device
@pytest.mark.parametrize("key", ["README.md#from-python python", "python.md#python python"])
def test_first_launches(execute, key):
    assert execute(block(key))["printed"]


@pytest.mark.parametrize("device", ["cpu"])
def test_checked_run(execute):
    assert execute(block("testing.md#testing-kernels python"))["printed"]


@on_each_device
def test_buffers(execute):
    array, text = numpy.ones((2, 3), "f4"), block("python.md#devices-and-buffers python")
    names = execute(text, array=array, other=2 * array, rows=2, columns=3)
    assert names["x"].shape == names["scratch"].shape == (2, 3) and names["scratch"].dtype.name == "bfloat16"
    for freed in ("x", "scratch"):
        with pytest.raises(tsuba.TsubaError, match="freed"):
            tsuba.gather(names[freed])


@on_each_device
def test_streams(execute):
    array = numpy.arange(1000, dtype="f4")
    names = execute(block("python.md#streams-pinned-and-unified-memory python"), array=array, blocks=4)
    assert (tsuba.gather(names["x"]) == 2 * array).all() and 0 <= float(*names["printed"]) < 60


@gpu_only
def test_cuda_graph(execute, torch):
    tensor = torch.ones(1000, device="cuda")
    execute(block("python.md#launching python"), torch=torch, tensor=tensor, blocks=4)
    assert (tensor == 2).all()


@on_each_device
def test_library(execute, torch, device):
    x = torch.randn(2, 24, device=device).bfloat16()
    names = execute(block("library.md#the-kernel-library python"), x=x, out=torch.empty_like(x))
    torch.testing.assert_close([names["out"], names["shares"]], [x.softmax(1)] * 2)


@on_each_device
def test_pytorch(execute, torch, device):
    ours = execute(block("pytorch.md#an-operation-with-a-backward-pass python 1"))["rms_norm"]
    torch.manual_seed(1)
    x, weight = (torch.randn(shape, device=device).bfloat16().requires_grad_() for shape in ((3, 16), 16))

    def results(out):
        return out, *torch.autograd.grad(out.sum(), (x, weight))

    theirs = torch.nn.functional.rms_norm(x.float(), (16,), weight.float(), 1e-6).bfloat16()
    torch.testing.assert_close(results(ours(x, weight)), results(theirs), atol=2e-2, rtol=2e-2)

    x = torch.ones(1000, device=device)
    execute(block("pytorch.md#a-kernel-as-an-operation python"), x=x)
    assert (x == 2).all()


# What each diagnostic's example and fix take for granted. The other Python ones are in test_diagnostics_driver.py.
DIAGNOSTICS = {
    "diagnostics.md#cycle python": "x = gpu.upload(array); state = {'x': x}",
    "diagnostics.md#expects python": """
import torch
library, x = tsuba.load("@tsuba/kernels"), torch.ones(4, 128, device="cuda")""",
    "diagnostics.md#host-access python": "x = gpu.upload(array)",
    "diagnostics.md#not-contiguous python": 'import torch; x = torch.ones(256, device="cuda")',
    "diagnostics.md#out-of-range python": "x = gpu.upload(array)",
    "diagnostics.md#unknown-kernel python": """
x, n, blocks = gpu.upload(array), 256, 1
source = open("packages/hello/src/kernels/scale.ts").read().replace('"scale"', '"scale_256"')
hello = tsuba.compile(source, device="cuda")""",
    "diagnostics.md#use-after-free python": "",
}


@on_each_device
@pytest.mark.parametrize("key", DIAGNOSTICS, ids=code_of)
def test_diagnostic(execute, key):
    if "torch" in DIAGNOSTICS[key]:
        pytest.importorskip("torch")
    example, fix = blocks(key)
    array = numpy.ones(256, "f4")
    with pytest.raises(tsuba.TsubaError) as raised:
        execute(f"{DIAGNOSTICS[key]}\n{example}", array=array)
    assert raised.value.code == code_of(key)
    execute(f"{DIAGNOSTICS[key]}\n{fix}", array=array)
