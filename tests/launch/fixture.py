"""What the runtimes' tests launch: a generated folder made from small CUDA C kernels, and a fake driver."""

import itertools
import json
import os
import random
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest
from cuda.bindings import nvrtc

from tsuba import manifest
from tsuba.build.passes import check_unit
from tsuba.build.unit import Unit
from tsuba.diagnostics.render import render
from tsuba.lower.sites import FAULTS
from tsuba.manifest.checks import derive_checks
from tsuba.scalars import SCALAR_TYPES
from tsuba.target import Target

HERE = Path(__file__).parent
FILE = "app/src/main.ts"
CASES = json.loads((HERE / "cases.json").read_text(encoding="utf-8"))["cases"]


def shares_memory(shape, strides):
    places = [sum(map(int.__mul__, index, strides)) for index in itertools.product(*map(range, shape))]
    return len(set(places)) < len(places)


def _random_layouts():
    """Written views whose axes interleave, so that no simple rule tells whether their elements are distinct."""
    chance = random.Random(11)
    for number in range(80):
        shape = [chance.randint(2, 3) for _ in range(3 + number % 2)]
        strides = [4 * chance.choice([-1, 1]) * chance.randint(1, 15) for _ in shape]
        window = {"window": "f32", "offset": 512, "shape": shape, "strides": strides}
        refused = {"error": "aliasing", "names": "share memory"} if shares_memory(shape, strides) else {}
        yield {"name": f"layout {number}", "kernel": f"fill{len(shape)}", "arguments": [window], **refused}


CASES += _random_layouts()

C_TYPES = {"bool": "bool", "f16": "unsigned short", "bf16": "unsigned short", "f32": "float", "f64": "double"}
for bits, c_type in ((8, "char"), (16, "short"), (32, "int"), (64, "long long")):
    C_TYPES |= {f"i{bits}": f"signed {c_type}", f"u{bits}": f"unsigned {c_type}"}

TRIPLE = {"kind": "array", "length": 3, "element": "f32"}
BODY = {
    "kind": "record",
    "name": "Body",
    "size": 24,
    "fields": [
        {"name": "tag", "offset": 0, "layout": "u8"},
        {"name": "at", "offset": 4, "layout": TRIPLE},
        {"name": "mass", "offset": 16, "layout": "f64"},
    ],
}


def pointer(element, align=4, **flags):
    return "pointer", {"type": element, "align": align, **flags}


def view(element, rank, **flags):
    return "view", {"data": pointer(element, **flags), "shape": ["u32"] * rank, "strides": ["i64"] * rank}


def kernel(parameters, body="", block=(64, 1, 1), **variant):
    """A string is a scalar, a list a tuple and a dict a record. In the body, the leaves are `p0`, `p1` and so on."""
    return parameters, body, {"block": block and list(block), "cluster": None, "dynamic_shared_bytes": 0, **variant}


def formulas():
    """The kernels of formulas.ts, with the formulas that the compiler gives them."""
    target = Target("cuda", 80)
    unit = Unit.of_text((HERE / "formulas.ts").read_text(encoding="utf-8"), "formulas")
    for found in check_unit(unit, [target]).kernels:
        compiled = found.variants[target]
        plans = {
            "expects": [{"text": condition["text"], "holds": condition["holds"]} for condition in compiled.expects]
        }
        plans |= {"grid": compiled.grid} if compiled.grid else {}
        yield found.name, kernel({param.name: _declared(param) for param in compiled.params}, **plans)
    assert not unit.report.failed, render(next(iter(unit.report)))


def _declared(param):
    if param.kind == "view":
        return view("f32", len(param.parts[1].parts))
    return pointer("f32", nullable=param.nullable) if param.kind == "pointer" else param.var.type.name


def refusal(holds, *message, line=7, **rest):
    return {"code": "out-of-bounds", "holds": holds, "message": [*message], "file": FILE, "line": line, **rest}


def guards(*lines):
    """The settings of a kernel that has a fault record, and a site on each of these lines."""
    sites = [
        {"file": FILE, "line": n, "column": 3, "what": "read", "trace": f"  at {FILE}:{n}:3: x[i];"} for n in lines
    ]
    faults = [{"code": code, "message": message} for code, message in FAULTS.values()]
    return {"fault_offset": True, "checks": {"faults": faults, "sites": sites, "objects": ["`table`"]}}


OUT = pointer("f32", written=True)
LENGTH, COUNT = ["length", 0], ["argument", 1]
WRITES_PAST_THE_END = refusal(
    ["le", ["term", 0], LENGTH],
    *("`out` has ", ["number", LENGTH], " elements, and line 7 writes index ", ["number", ["sub", ["term", 0], 1]]),
    *(" when `n` is ", ["number", COUNT], "."),
    terms=[["min", COUNT, ["mul", ["grid", 0], ["block", 0]]]],
)
PRODUCT = ["floor", ["mul", ["floor", ["argument", 0]], ["floor", ["argument", 1]]]]
TWO_FORMS = {
    "bounded": kernel(
        {"out": pointer("f32", written=True, length_offset=True), "n": "u32"},
        general={"unless": [{"holds": ["le", COUNT, LENGTH]}], "refusals": [WRITES_PAST_THE_END]},
        **guards(7),
    ),
    "biased": kernel(
        {"bias": pointer("f32", nullable=True, length_offset=True), "n": "u32"},
        general={"unless": [{"holds": ["or", ["not", ["given", 0]], ["le", COUNT, LENGTH]]}], "refusals": []},
        **guards(7),
    ),
    "narrow": kernel(
        {"rows": "u64", "columns": "u64"},
        general={
            "unless": [
                {"terms": [PRODUCT], "holds": ["lt", ["term", 0], 2**40]},
                {"terms": [["add", ["term", 0], 1]], "holds": ["le", ["term", 1], 2**32]},
            ],
            "refusals": [
                refusal(["ne", ["term", 0], 2**50], "The product is ", ["number", ["term", 0]], terms=[PRODUCT]),
                refusal(["ne", ["term", 0], 13], "Unlucky.", line=9, terms=[["mod", ["floor", ["argument", 1]], 100]]),
            ],
        },
    ),
    "measured": kernel(
        {"xs": pointer("f32", exclusive=True, measured=True), "out": pointer("f32", written=True, measured=True)},
        grid=[["floor_div", LENGTH, 2], 1, 1],
        expects=[{"text": "xs.length % 2 === 0", "holds": ["not", ["mod", LENGTH, 2]]}],
    ),
    "lookup": kernel(
        {"table": pointer(TRIPLE, length_offset=True), "flag": "bool", "out": pointer("f32", written=True)},
        **guards(4, 5),
    ),
    "guarded_map": kernel(
        {"tile": view("f32", 2, align=16), "ids": pointer("f32", length_offset=True)},
        tensor_maps=[{"argument": 0, "box": [4, 4], "swizzle": 0}],
        **guards(7),
    ),
}
"""Kernels with lengths, guards or a general form. `write_folder` puts an offset in the place of each `True`."""
KERNELS = {
    **{f"take_{name}": kernel({"value": name}) for name in C_TYPES},
    **{f"point_{name}": kernel({"data": pointer(name, SCALAR_TYPES[name].size)}) for name in C_TYPES},
    "axpy": kernel(
        {"gain": "f32", "xs": pointer("f32"), "ys": OUT, "n": "u32"},
        "unsigned i = blockIdx.x * blockDim.x + threadIdx.x; if (i < p3) p2[i] += p0 * p1[i];",
    ),
    "copy": kernel({"source": pointer("f32", exclusive=True), "out": OUT}),
    "wide": kernel({"data": pointer("f32", 16)}),
    "optional": kernel({"bias": pointer("f32", nullable=True)}),
    "optional_view": kernel({"bias": view("f32", 1, nullable=True)}),
    "bodies": kernel({"bodies": pointer(BODY, 8, written=True)}),
    "triples": kernel({"points": pointer(TRIPLE)}),
    "nested": kernel({"options": {"flag": "bool", "size": ["u16", "f64"], "out": OUT}}),
    "odd name'\n": kernel({"x); raise SystemExit #": {"it's {a}": "u8"}}),
    "transpose": kernel(
        {"source": view("f32", 2, exclusive=True), "out": view("f32", 2, written=True)},
        "for (unsigned i = 0; i < p1; i++) for (unsigned j = 0; j < p2; j++)"
        " p5[j * p8 + i * p9] = p0[i * p3 + j * p4];",
        block=(1, 1, 1),
    ),
    **{f"fill{rank}": kernel({"out": view("f32", rank, written=True)}) for rank in (3, 4)},
    "mapped": kernel(
        {"out": view("f32", 2, align=16, written=True)}, tensor_maps=[{"argument": 0, "box": [4, 4], "swizzle": 0}]
    ),
    **dict(formulas()),
    **TWO_FORMS,
    "nothing": kernel({}),
    "any_block": kernel({}, block=None),
    "clustered": kernel(
        {"out": OUT},
        '\n#if __CUDA_ARCH__ >= 900\nunsigned n; asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(n)); *p0 = n;\n#endif\n',
        cluster=[2, 1, 1],
    ),
    "roomy": kernel(
        {"out": OUT},
        "extern __shared__ float tile[]; tile[30656 + threadIdx.x] = threadIdx.x; __syncthreads(); *p0 = tile[30719];",
        dynamic_shared_bytes=120 * 1024,
    ),
    "echo": kernel(
        {"small": "i8", "out": pointer("f64", 8, written=True), "half": "bf16", "big": "i64", "flag": "bool"},
        "p1[0] = p0; p1[1] = __uint_as_float(p2 << 16); p1[2] = p3; p1[3] = p4;",
    ),
    "late": kernel(
        {"out": OUT, "value": "f32"},
        "long long start = clock64(); while (clock64() - start < 100000000); *p0 = p1;",
        block=(1, 1, 1),
    ),
}
EXPORTS = {
    "axpy": "axpy",
    "launch": "nothing",
    "items": "nothing",
    "family": {"copies": ["copy", None, "wide"], "keys": {"one": "optional"}},
}


def _parameter(path, declared, arguments):
    if isinstance(declared, str):
        declared = "scalar", {"type": declared}
    kind, parts = {list: "tuple", dict: "record"}.get(type(declared)), declared
    if kind is None:
        kind, parts = declared
    if kind in ("scalar", "pointer"):
        argument = {"path": path, "kind": kind, **parts}
        size = manifest.argument_size(argument)
        arguments.append({**argument, "offset": -(-_end(arguments) // size) * size})
        return {"name": str(path[-1]), "kind": kind}
    members = enumerate(parts) if kind == "tuple" else parts.items()
    found = [_parameter([*path, name], part, arguments) for name, part in members]
    return {"name": str(path[-1]), "kind": kind, "parts": found}


def _end(arguments):
    return arguments[-1]["offset"] + manifest.argument_size(arguments[-1]) if arguments else 0


def compile_cubin(source, target):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 2, [f"-arch={target}".encode(), b"--no-cache"])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not status, log.decode()
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return cubin


def _place_added(plan):
    """Gives the lengths and the fault record their offsets after the arguments, and says how many there are."""
    added = [(argument, "length_offset") for argument in plan["arguments"] if "length_offset" in argument]
    added += [(plan, "fault_offset")] * ("fault_offset" in plan)
    for owner, key in added:
        owner[key] = -(-plan["argument_bytes"] // 8) * 8
        plan["argument_bytes"] = owner[key] + 8
    return len(added)


def _variant(plan, target, symbol):
    variant = {"device": "cuda", "target": target, "cards": list(Target.named(target).cards), "checked": False}
    variant |= {"binary": f"{target}.cubin", "symbol": symbol, **plan}
    if "general" in plan:
        variant["general"] = {"binary": f"general_{target}.cubin", "symbol": f"{symbol}_general", **plan["general"]}
    return variant


def write_folder(folder, targets=("sm_80", "sm_90"), kernels=KERNELS, exports=EXPORTS):
    sources, entries = dict.fromkeys(["", "general_"], "struct __align__(64) Map { char bytes[128]; };\n"), []
    for number, (name, (declared, body, settings)) in enumerate(kernels.items()):
        arguments, symbol = [], name if name.isidentifier() else f"kernel{number}"
        parameters = [_parameter([key], part, arguments) for key, part in declared.items()]
        plan = {"parameters": parameters, "arguments": arguments, "argument_bytes": _end(arguments), **settings}
        signature = ", ".join(
            f"{C_TYPES.get(str(leaf['type']), 'void')}{'*' * (leaf['kind'] == 'pointer')} p{at}"
            for at, leaf in enumerate(arguments)
        )
        signature += ", unsigned long long" * _place_added(plan)
        signature += ", const __grid_constant__ Map map" * len(settings.get("tensor_maps", ()))
        sources[""] += f'extern "C" __global__ void {symbol}({signature}) {{ {body} }}\n'
        if "general" in plan:
            sources["general_"] += f'extern "C" __global__ void {symbol}_general({signature}) {{ {body} }}\n'
        plan["launch_checks"] = derive_checks(name, FILE, 1, plan, plan.pop("expects", ()))
        variants = [_variant(plan, target, symbol) for target in targets]
        entries.append({"name": name, "file": FILE, "line": 1, "specialize": {}, "variants": variants})
    folder.mkdir(parents=True, exist_ok=True)
    variants = [variant for entry in entries for variant in entry["variants"]]
    forms = [*variants, *(variant["general"] for variant in variants if "general" in variant)]
    for (prefix, source), target in itertools.product(sources.items(), targets):
        if own := [form for form in forms if form["binary"] == f"{prefix}{target}.cubin"]:
            (folder / own[0]["binary"]).write_bytes(cubin := compile_cubin(source, target))
            for form in own:
                form["sha256"] = sha256(cubin).hexdigest()
    header = {"format": manifest.FORMAT, "package": "app", "tsuba": "0.1.0", "backend": "cuda", "toolchain": {}}
    (folder / manifest.FILE_NAME).write_text(json.dumps({**header, "kernels": entries, "exports": exports}))
    return folder


def fake_driver(folder, cards="90,86"):
    """Builds the fake driver, and gives the environment in which a new process finds it."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = folder / "libcuda.so.1"
    if not library.exists():
        options = ["-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-pthread", "-ldl"]
        subprocess.run(["cc", HERE / "fake_libcuda.c", "-o", library, *options], check=True)
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    return {**os.environ, "LD_LIBRARY_PATH": paths, "FAKE_CUDA_CARDS": cards}
