import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from tsuba import manifest
from tsuba.diagnostics import Position, Source, Span
from tsuba.emit.glue import write_glue
from tsuba.emit.plan import encode_manifest, plan_manifest, plan_variant
from tsuba.ir.nodes import Kernel, Param, Var
from tsuba.ir.types import BOOL, F16, F32, F64, I64, U8, U32, Pointer, Struct
from tsuba.lower.forms import forms_of
from tsuba.target import Target

AT = Position(Span(Source("/work/main.ts", 'app/src/"""\\.ts', "\nkernel"), 1, 7))


def scalar(name, type_):
    return Param(name, "scalar", Var(name, type_))


def pointer(name, element=F32, readonly=False, nullable=False):
    return Param(name, "pointer", Var(name, Pointer("global", element, readonly)), nullable=nullable)


def view(name):
    shape, strides = (
        Param("shape", "tuple", parts=(scalar("0", U32),)),
        Param("strides", "tuple", parts=(scalar("0", I64),)),
    )
    return Param(name, "view", parts=(pointer("data"), shape, strides))


def manifest_of(kernels, exports, package="app", **fields):
    made = [Kernel(name, AT, tuple(params), [], **fields) for name, params in kernels.items()]
    variants = [(kernel, plan_variant(forms_of(kernel), Target("cuda", 80), "k.cubin", "k")) for kernel in made]
    return plan_manifest(package, "cuda", {"nvrtc": "13.0.88"}, variants, exports)


def test_arguments_are_laid_out_as_c_parameters(tmp_path):
    body = Struct("Body", (("flag", U8), ("mass", F64)))
    options = Param("options", "record", parts=(scalar("on", BOOL), scalar("gain", F16)))
    plan = manifest_of({"k": [scalar("n", U8), pointer("bodies", body, readonly=True), options, view("v")]}, {})
    (tmp_path / "manifest.json").write_bytes(encode_manifest(plan))
    variant = manifest.read(tmp_path)["kernels"][0]["variants"][0]
    assert [(each["path"], each["offset"]) for each in variant["arguments"]] == [
        (["n"], 0),
        (["bodies"], 8),
        (["options", "on"], 16),
        (["options", "gain"], 18),
        (["v", "data"], 24),
        (["v", "shape", 0], 32),
        (["v", "strides", 0], 40),
    ]
    bodies = variant["arguments"][1]
    assert (bodies["align"], bodies["exclusive"], bodies["written"], bodies["type"]["size"]) == (8, True, False, 16)
    assert variant["argument_bytes"] == 48


def test_manifest_is_strict_json():
    encoded = encode_manifest(manifest_of({"k": []}, {}, specialize={"LOW": [float("-inf")]}))
    assert b'"-Infinity"' in encoded


def test_any_name_stays_text():
    nasty = '"""\nraise SystemExit\n\\ {{ 1 }} \ud800\0'
    params = [scalar(name, U32) for name in ("class", "$", "grid", "self", "ﬁ", "fi", "__x", "$$")]
    record = Param("r", "record", parts=(scalar(nasty, F32),))
    kernels = {nasty: params, "size": [record], "Size": [], "1": []}
    exports = {"lambda": nasty, "$": "1", "tuple": "size", "Kernel": ["Size", None], "default": {"0": "1"}}
    files = write_glue(manifest_of(kernels, exports, package="my-kernels"), {"k.cubin": b"code"})
    ((name, text),) = [(name, text) for name, text in files.items() if name.endswith(".py")]
    module = {"__file__": name, "__name__": "my_kernels"}
    exec(text, module)
    assert name == "my_kernels.py" and set(module["Kernels"].__annotations__) == {"tuple", "Kernel", "default"}
    (made,) = [each for each in module.values() if isinstance(each, type) and (each.__doc__ or "").startswith('"""')]
    assert len(inspect.signature(made.launch).parameters) == 1 + len(params) + 3


@pytest.mark.parametrize(
    ("package", "module", "header"),
    [("random", "random_", "random"), ("math", "math_", "math_"), ("ml-dtypes", "ml_dtypes_", "ml-dtypes")],
)
def test_glue_hides_no_module_and_no_header(tmp_path, package, module, header):
    files = write_glue(manifest_of({"k": []}, {}, package=package), {"k.cubin": b"code"})
    assert {f"{module}.py", f"{header}.h"} <= set(files)
    (tmp_path / f"{module}.py").write_bytes(files[f"{module}.py"])
    script = f"import sys; sys.path[:0] = [{str(tmp_path)!r}]; import {module}; print({module}.load.__name__)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"load\n"


def test_type_checker_finds_wrong_launches(tmp_path):
    options = Param("options", "record", parts=(scalar("on", BOOL),))
    kernels = {"scale": [pointer("x"), scalar("n", U32), options, pointer("bias", nullable=True)], "idle": []}
    files = write_glue(
        manifest_of(kernels, {"scale": "scale", "group": {"all": ["idle", "scale"]}}), {"k.cubin": b"code"}
    )
    (tmp_path / "app.py").write_bytes(files["app.py"])
    lines = [
        "import numpy, app",
        "kernels, x = app.load(device='cuda'), numpy.ones(4)",
        "kernels.scale.launch(x, 4, {'on': True}, None, grid=(1, 2))",
        "kernels.group.all[0].launch(grid=1)",
        "kernels.scale.launch(x, 1.5, {'on': True}, None, grid=1)  # wrong",
        "kernels.scale.launch(None, 4, {'on': True}, None, grid=1)  # wrong",
        "kernels.scale.launch(x, 4, {'off': True}, None, grid=1)  # wrong",
        "kernels['idle'].launch(x, grid=1)  # wrong",
        "kernels.scael  # wrong",
    ]
    (tmp_path / "use.py").write_text("\n".join(lines))
    # Tsuba's own classes are stood in for, because checking all that they import would take a minute.
    (tmp_path / "tsuba").mkdir()
    (tmp_path / "tsuba/__init__.py").write_text("")
    (tmp_path / "tsuba/runtime.py").write_text(
        "class Buffer: ...\nclass Device: ...\nclass Kernel: ...\nclass Routine: ...\n"
        "def open_kernels(folder: str, *, device: object, checked: bool) -> object: ...\n"
    )
    (tmp_path / "numpy.py").write_text(
        "class ones:\n def __init__(self, n: int): ...\n def __dlpack__(self) -> None: ...\n"
    )
    check = [sys.executable, "-m", "mypy", "--strict", "--no-site-packages", "use.py"]
    found = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True).stdout
    places = {tuple(line.split(":")[:2]) for line in found.splitlines() if ": error" in line}
    assert {(Path(file).name, int(line)) for file, line in places} == {
        ("use.py", number) for number, line in enumerate(lines, 1) if "wrong" in line
    }, found
