"""A kernel that starts early waits for the one before it in front of everything that could tell."""

import re

import numpy as np
import pytest

import tsuba
from tests.launch.fixture import fake_driver
from tests.modules.support import install, needs_node, node
from tests.sources import DEVICES, IMPORTS
from tests.tensorcore.support import build_for_cuda
from tests.workspaces import tsuba as run_tsuba
from tests.workspaces import write_workspace

PARAMS = "x: const_view<f32, 1>, ids: const_view<u32, 1>, out: view<f32, 1>, n: u32"
MARKS = {
    "griddepcontrol.wait": "wait",
    "launch_dependents": "next",
    "prefetch": "hint",
    "ld.global": "load",
    "st.global": "store",
    "ld.global.nc": "constant",
}


def source_of(body, early="true", block=1):
    spec = f'name: "probe", block: {block}, early: {early}'
    hints = 'import { prefetch, startNext } from "@tsuba/gpu/tensorcore.js";'
    return f"{IMPORTS}{hints}\nexport const probe = kernel({{ {spec} }}, ({PARAMS}): void => {{ {body} }});"


def steps(source, sm=90):
    files = build_for_cuda(source, sm)
    (ptx,) = (text.decode() for path, text in files.items() if path.endswith(".ptx") and "general" not in path)
    pattern = "|".join(map(re.escape, sorted(MARKS, key=len, reverse=True)))
    return " ".join(MARKS[found] for found in re.findall(pattern, ptx))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("", "wait next"),
        ("prefetch(x); out.set(0, x.get(0));", "hint wait next load store"),
        ("startNext(); if (n > 3) { prefetch(x); out.set(0, 1); }", "next hint wait store wait"),
        ("startNext(); if (ids.get(0) > 3) prefetch(x);", "next wait load hint"),
        ("for (let i = 0; i < 1; i++) out.set(i, 2); prefetch(x); startNext();", "wait store hint next"),
    ],
)
def test_the_wait_comes_after_hints_and_before_accesses(body, expected):
    assert steps(source_of(body)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("const early = x.get(0); out.set(0, early + ids.get(0));", "load wait next load store"),
        ("const early = ids.get(0); out.set(0, early + x.get(0));", "wait next load load store"),
        ("out.set(0, unchecked(n > 3 ? x.data : out.data)[0]);", "wait next load store"),
    ],
)
def test_only_the_named_arrays_are_read_before_the_wait(body, expected):
    assert steps(source_of(body, '{ reads: ["x"] }')) == expected


@needs_node
def test_a_kernel_reads_early_only_in_a_graph_that_has_not_written_the_array(tmp_path):
    source = source_of("out.set(0, x.get(0));", '{ reads: ["x"] }')
    package = write_workspace(tmp_path, files={"src/main.ts": source}, sm=90)
    run_tsuba("build", package)
    install(package, "koffi")
    script = """
        const { load, taskGraph, toGpu } = await import("./generated/app.js"), { probe } = load();
        const [weights, a, b, both] = [1, 1, 1, 2].map((length) => toGpu(new Float32Array(length)));
        const [ids, graph] = [toGpu(new Uint32Array(1)), taskGraph()];
        const [first, second] = [both.subarray(0, 1), both.subarray(1)];
        const steps = [[weights, a], [weights, a], [a, b], [weights, second], [first, b], [weights, b], [both, b]];
        let after = [];
        for (const [x, out] of steps) after = [graph.add(probe, { grid: 1, after }, x, ids, out, 1)];
        await graph.run();
        probe.launch({ grid: 1 }, weights, ids, a, 1);
    """
    driver = fake_driver(package) | {"FAKE_CUDA_LOG": "1"}
    lines = node("--input-type=module", "-e", script, cwd=package, env=driver).stdout.splitlines()
    assert ["early" in line for line in lines] == [False, True, False, True, True, True, False, False]


def test_a_thread_that_leaves_waits_too():
    found = steps(source_of("startNext(); if (n > 3) return; prefetch(x); out.set(0, 1);")).split()
    assert found.count("wait") == 2 and found.index("hint") < found.index("store")


def test_older_cards_and_plain_kernels_do_not_wait():
    body = "startNext(); out.set(0, x.get(0));"
    assert steps(source_of(body), 80) == "constant store"
    assert steps(source_of(body, "false")) == "next constant store"


@pytest.mark.parametrize("early", ["1", "{ read: [] }", *(f'{{ reads: ["{name}"] }}' for name in ["out", "n", "y"])])
def test_it_is_true_or_false_or_names_what_is_only_read(early):
    with pytest.raises(tsuba.TsubaError) as raised:
        tsuba.compile(source_of("", early), device="cpu")
    assert raised.value.code == "kernel-spec"


@pytest.mark.parametrize("device", DEVICES)
def test_a_chain_of_launches_sees_every_result(device):
    body = """startNext(); prefetch(x.slice(blockIdxX() + 1)); const at = blockIdxX() * 64 + threadIdxX();
        if (at < n) out.set(n - 1 - at, x.get(at) + 1);"""
    kernel, count = tsuba.compile(source_of(body, block=64), device=device).probe, 1001
    x, ids = np.arange(count, dtype=np.float32), kernel.device.upload(np.zeros(1, np.uint32))
    one, other = kernel.device.upload(x), kernel.device.upload(x)
    for _ in range(200):
        kernel.launch(one, ids, other, count, grid=16)
        one, other = other, one
    assert (tsuba.gather(one) == x + 200).all()
