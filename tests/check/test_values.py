"""Each kernel in accepted/ gives the numbers in its `// =` comments, on every device, and tsc accepts it too."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import tsuba
from tests.modules.support import ROOT, needs_tsc, tsc
from tests.proof.unanalysed import without_race_analysis
from tests.sources import DEVICES
from tests.workspaces import write_workspace
from tsuba.build.backends.cuda import CudaBackend
from tsuba.build.model import Request
from tsuba.build.passes import compile_units
from tsuba.build.unit import Unit
from tsuba.diagnostics import Report
from tsuba.target import Target
from tsuba.toolchain.pin import Pin
from tsuba.workspace import open_workspace

FOLDER = Path(__file__).parent / "accepted"
SOURCES = {f"src/{path.name}": path.read_text("utf-8") for path in sorted(FOLDER.glob("*.ts"))}
CASES = {
    name: [float(each) for line in re.findall(r"// = (.*)", body) for each in line.split(",")]
    for text in SOURCES.values()
    for name, body in re.findall(r'^probe\("(.*?)"(.*?)^}\);', text, re.M | re.S)
}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return write_workspace(tmp_path_factory.mktemp("accepted"), files=SOURCES, sm=[75, 90])


@pytest.fixture(scope="module", params=DEVICES)
def kernels(request, package):
    with without_race_analysis():  # Each has one thread.
        return tsuba.load(package, device=request.param)


@pytest.mark.parametrize("name", CASES)
def test_value(name, kernels):
    device, counting = kernels[name].device, np.arange(1, 17)
    out, count = device.alloc(256, "f64"), device.upload(np.zeros(1, np.uint32))
    arrays = {
        "floats": counting.astype("f4"),
        "ints": (counting * 10).astype("i4"),
        "bytes": (counting + 199).astype("u1"),
    }
    inputs = {"n": 5, "s": -3, "x": 1.5, "d": 0.1, "big": 2**40 + 1, "yes": True}
    kernels[name].launch(out, count, inputs | {key: device.upload(each) for key, each in arrays.items()}, grid=1)
    got = tsuba.gather(out)[: tsuba.gather(count)[0]].tolist()
    assert list(map(repr, got)) == list(map(repr, CASES[name]))


def test_nvrtc_takes_them_for_old_and_new_cards(package, monkeypatch, no_race_prover):
    """A text that is the same for both cards is compiled for the older alone, which lacks more."""
    compile, compiled, report = CudaBackend._compile, {}, Report()

    def once(backend, source, name, target):
        key = source, target if "__CUDA_ARCH__" in source else None
        return compiled.get(key) or compiled.setdefault(key, compile(backend, source, name, target))

    monkeypatch.setattr(CudaBackend, "_compile", once)
    workspace, (opened,) = open_workspace(package, report)
    for sm in (75, 90):
        request = Request("cuda", (Target("cuda", sm),), Pin(), "cuda")
        outputs = compile_units([Unit.of_package(workspace, opened, False)], request, report)
        assert not report.failed, list(report)
        assert sum(name.endswith(".cubin") and ".general." not in name for name in outputs[0].files) == len(CASES) + 1


@needs_tsc
def test_tsc_agrees(tmp_path):
    relaxed = {"noUnusedLocals": False, "noUnusedParameters": False, "typeRoots": [f"{ROOT}/node_modules/@types"]}
    included = [str(FOLDER), *(f"{ROOT}/benchmarks/suites/{name}.ts" for name in ("parity", "streaming"))]
    config = {"extends": f"{ROOT}/tsconfig.json", "compilerOptions": relaxed, "include": included}
    (tmp_path / "tsconfig.json").write_text(json.dumps(config))
    assert tsc(cwd=tmp_path).stdout == ""
