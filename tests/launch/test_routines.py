"""C, Node and Python make the same launches, byte for byte, for the same random calls of routines."""

import json
import math
import os
import random
import shutil
import subprocess
import sys
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

from tests.launch import fixture
from tests.modules.support import install, needs_node, node
from tests.modules.test_glue import COMPILERS, compile_c
from tests.workspaces import tsuba, write_workspace
from tsuba import manifest

SOURCES = ("routines.ts", "facts.ts", "scalars.ts", "kinds.ts")
C_MAIN = r"""
#include "generated/app.h"
#define CALL(name, ...) printf("= %s\n", name(&kernels, config, __VA_ARGS__) ? why.code : "done"), why.code = "driver"
int main(void) {
  CUcontext context;
  CUdeviceptr arena;
  app_kernels kernels;
  tsuba_error why;
  tsuba_config config = tsuba_spec_grid();
  config.refusal = &why;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || app_load(&kernels)) return 1;
  if (cuMemAlloc(&arena, 1 << 20)) return 1;
  printf("%llu\n", arena);
  CALLS
}
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    files = {f"src/{name}": (fixture.HERE.parent / "routines" / name).read_text() for name in SOURCES}
    package = write_workspace(tmp_path_factory.mktemp("routines"), files={**files, "src/main.ts": ""}, sm=90)
    tsuba("build", package)
    install(package, "koffi")
    return package


def random_calls(rng):
    def array(*shape, type="f32", is_dense=False):
        """A window into the arena. Now and then it has gaps, runs backwards, or overlaps another."""
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if not is_dense and rng.random() < 0.3:
            strides = [2 * stride * rng.choice([1, 1, 1, -1]) for stride in strides]
            strides[0] += rng.choice([0, 4])
        offset = 32768 * rng.randrange(1, 31) + (4 if type == "f32" else 8) * rng.choice([0, 0, 0, 1, 4])
        return {"type": type, "shape": list(shape), "strides": strides, "offset": offset}

    def near(size):
        return size + (rng.random() < 0.05)

    def real():
        return rng.choice([0.0, -0.0, 1.5, -0.375, 2.0**-20, 1024.0])

    for _ in range(20):
        a, b, c = rng.randrange(1, 5), rng.randrange(12), rng.choice([1, 8, 16, 33])
        seed = {"integer": str(rng.choice([7, 2**53 + 1, 2**64 - 1]))}
        other = rng.choice([None, array(b + 1, is_dense=True)])
        yield "scale", array(a, b, c), array(a, near(b), c), real()
        yield "total_f32", array(b * c), array(near(1))
        yield "turn_and_total", array(b, c), array(c, near(b)), array(1)
        yield "scale_corner", array(b + 1, c), array(b + 1, near(c))
        yield "facts", array(rng.choice([4, 5, 5, 5]), type="u64"), other, {"seed": seed, "step": rng.randrange(14)}
        yield "hand_on", array(1, type="f64", is_dense=True), real(), rng.choice([real(), 1e308]), real(), a, seed
        at = {"integer": str(rng.choice([0, 99, 100, -1, -(2**60) - 1]))}
        for blocks in (a, b):
            yield "kinds", array(b + 1, c), real(), real(), real(), rng.randrange(-12, 3), at, blocks


def moved(call, rng):
    """The same call on other memory, which a host may repeat without working it out again."""
    places = [32768 * rng.randrange(1, 8) + rng.choice([0, 0, 0, 8, 256]) for _ in call]
    return [
        {**value, "offset": place + value["offset"] % 256} if isinstance(value, dict) and "offset" in value else value
        for value, place in zip(call, places, strict=True)
    ]


def c_call(plan, name, *values):
    variant = next(routine for routine in plan["routines"] if routine["name"] == name)["variants"][0]
    export = next((key for key, value in plan["exports"].items() if value == name), name)
    types = {argument["path"][0]: argument["type"] for argument in variant["arguments"]}

    def spell(parameter, given):
        kind = parameter["kind"]
        if kind == "record":
            fields = ", ".join(spell(part, given[part["name"]]) for part in parameter["parts"])
            return f"(app_{export}_{parameter['name']}){{{fields}}}"
        if kind == "pointer":
            return f"arena + {given['offset']}, {given['shape'][0]}" if given else "0, 0"
        if kind == "view":
            shape, strides = (", ".join(map(str, given[key])) for key in ("shape", "strides"))
            return f"(app_view{len(given['shape'])}){{arena + {given['offset']}, {{{shape}}}, {{{strides}}}}}"
        if narrow := {"f16": np.float16, "bf16": ml_dtypes.bfloat16}.get(types.get(parameter["name"])):
            return str(np.array(given, narrow).view(np.uint16))
        return given["integer"] + "u" * (given["integer"][0] != "-") if isinstance(given, dict) else repr(given)

    return f"CALL(app_launch_{export}, {', '.join(map(spell, variant['parameters'], values))});\n"


def outcomes(plan, output):
    """Each call's launches and its end. Addresses become offsets in the arena, or numbered pieces of scratch."""
    variants = [variant for kernel in plan["kernels"] for variant in kernel["variants"]]
    by_symbol = {form["symbol"]: built for built in variants for form in (built, built.get("general", built))}
    arena, *lines = output.splitlines()
    found, launches, pieces = [], [], {}
    for line in lines:
        if line.startswith("= "):
            found.append((line[2:], launches))
            launches, pieces = [], {}
            continue
        symbol, *sizes, text = line.split(" ")
        data, variant, places = bytearray.fromhex(text), by_symbol[symbol], []
        pointers = [argument["offset"] for argument in variant["arguments"] if argument["kind"] == "pointer"]
        for address in (int.from_bytes(data[at : at + 8], "little") for at in pointers):
            offset = address - int(arena)
            is_scratch = address and not 0 <= offset < 2**20
            places.append((pieces.setdefault(address // 256, len(pieces)), address % 256) if is_scratch else offset)
        for at in [*pointers, *filter(None, [variant.get("fault_offset")])]:
            data[at : at + 8] = bytes(8)
        launches.append((symbol, sizes, places, data.hex()))
    return found


@needs_node
def test_hosts_agree(package):
    plan, calls = manifest.read(package / "generated"), list(random_calls(rng := random.Random(1)))
    calls += [moved(call, rng) for call in calls]
    driver = fixture.fake_driver(package) | {"FAKE_CUDA_LOG": "1"}
    (package / "calls.json").write_text(json.dumps(calls))
    (package / "calls.c").write_text(C_MAIN.replace("CALLS", "".join(c_call(plan, *call) for call in calls)))
    compile_c(COMPILERS[0], package / "calls.c", "-o", package / "calls", "-L", package, "-l:libcuda.so.1")
    shutil.copy(fixture.HERE / "routines.mjs", package)

    def output(*command):
        return subprocess.run(command, cwd=package, env=driver, stdout=subprocess.PIPE, text=True, check=True).stdout

    python = outcomes(plan, output(sys.executable, fixture.HERE / "routines.py"))
    for other in (node("routines.mjs", cwd=package, env=driver).stdout, output(package / "calls")):
        for call, expected, got in zip(calls, python, outcomes(plan, other), strict=True):
            assert got == expected, call
    ends = Counter(end for end, _ in python)
    assert ends["done"] > 80 and len(ends) >= 6, ends
    assert not any(launches for end, launches in python if end != "done")
    assert any("early" in sizes[-1] for _, launches in python for _, sizes, *_ in launches)
    symbols = " ".join(launch[0] for _, launches in python for launch in launches)
    assert all(kernel["variants"][0]["symbol"] in symbols for kernel in plan["kernels"] if "i32" not in kernel["name"])


@needs_node
def test_a_graph_starts_a_kernel_early_only_after_one_kernel(package):
    script = """
        const { load, taskGraph, toGpu } = await import("./generated/app.js"), { total } = load();
        const [a, b, c] = [1, 2, 3].map(() => toGpu(new Float32Array(1))), graph = taskGraph();
        graph.copy(a, b);
        for (const [from, to] of [[a, b], [b, c], [c, a]]) graph.add(total, {}, from, to);
        await graph.run();
    """
    driver = fixture.fake_driver(package) | {"FAKE_CUDA_LOG": "1"}
    lines = node("--input-type=module", "-e", script, cwd=package, env=driver).stdout.splitlines()
    assert ["early" in line for line in lines] == [False, True, True]


@pytest.mark.parametrize("driver", ["fake", pytest.param("real", marks=pytest.mark.gpu)])
def test_from_cpp(package, driver, tmp_path):
    environment = fixture.fake_driver(package) if driver == "fake" else dict(os.environ)
    options = ["-L", package] if driver == "fake" else ["-DON_A_GPU"]
    program = tmp_path / "program"
    compile_c(COMPILERS[1], fixture.HERE / "routines.c", "-I", package, "-o", program, *options, "-l:libcuda.so.1")
    done = subprocess.run([program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
