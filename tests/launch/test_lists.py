"""Launches on lists of arrays: their results, their refusals, and the tables that Python and Node pack for a GPU."""

import json
import struct
import subprocess
import sys

import numpy as np
import pytest

import tsuba
from tests.docs.pages import block
from tests.launch import fixture
from tests.modules.support import install, needs_node, node
from tests.sources import DEVICES, IMPORTS
from tests.workspaces import tsuba as command
from tests.workspaces import write_workspace
from tsuba import manifest

DESCEND = block("language.md#lists-of-arrays ts")
PLACES = (
    IMPORTS
    + """export const places = kernel(
      { name: "places", block: 1, lists: true, grid: (out) => [out.shape[2], out.shape[1], out.shape[0]] },
      (out: view<u32, 3>, ids: const_ptr<u32> | null, base: u32) => {
        const own = base + gridDimX() + 10 * gridDimY() + 100 * gridDimZ();
        out.set(blockIdxZ(), blockIdxY(), blockIdxX(), ids === null ? own : own + ids[ids[0]]);
      });"""
)
LENGTHS = [3, 0, 3_000_000, 700, 1, *[300] * 450]


def refusal(kernel, *arguments):
    with pytest.raises(tsuba.TsubaError) as raised:
        kernel.launch_each(*arguments)
    return raised.value.code, str(raised.value)


@pytest.mark.parametrize("device", DEVICES)
def test_each_item_has_its_own_length_and_scalars(device):
    kernel = tsuba.compile(DESCEND, device=device).descend
    xs, slopes = ([kernel.device.upload(np.full(n, value, "f4")) for n in LENGTHS] for value in (1, 2))
    kernel.launch_each(xs, slopes, list(range(len(LENGTHS))))
    kernel.launch_each(xs, slopes, 0.5)
    kernel.launch_each([], [], 0.5)
    assert all((x == -2 * item).all() for item, x in enumerate(tsuba.gather(xs)))


@pytest.mark.parametrize("device", DEVICES)
def test_each_item_sees_its_own_grid_and_may_fault(device):
    kernel = tsuba.compile(PLACES, device=device).places
    shapes, ids = [(1, 2, 5), (1, 7, 1), (3, 2, 2), (1, 1, 1)], kernel.device.upload(np.array([1, 5000], "u4"))
    outs = [kernel.device.alloc(shape, "u32") for shape in shapes]
    kernel.launch_each(outs, [None, ids, None, None], 1000)
    assert [np.unique(out).tolist() for out in tsuba.gather(outs)] == [[1125], [6171], [1322], [1111]]
    with pytest.raises(tsuba.TsubaError) as raised:
        kernel.launch_each(outs, [None, kernel.device.upload(np.array([1], "u4")), None, None], 0)
        kernel.device.synchronize()
    assert raised.value.code == "out-of-bounds"


def test_a_refused_call_changes_nothing():
    kernel, memory = tsuba.compile(DESCEND, device="cpu").descend, np.ones(12, "f4")
    a, b, c = memory.reshape(3, 4)
    assert refusal(kernel, [a, b], [c, c[:3]], 1)[1].startswith("In item 1: Kernel `descend` expects")
    assert "2 in `x`, 1 in `slope`" in refusal(kernel, [a, b], [c], 1)[1]
    assert refusal(kernel, a, c, 1)[0] == "launch-config"
    for xs, slopes in ([a, a], c), (a, [b, c]), ([a, b], [b, c]), ([a, memory[3:7]], c):
        assert refusal(kernel, xs, slopes, 1)[0] == "aliasing"
    assert (memory == 1).all()
    kernel.launch_each([a, b], c, 1)
    assert memory.tolist() == [0] * 8 + [1] * 4


def test_the_spec_must_allow_it():
    plain = tsuba.compile(DESCEND.replace("lists: true", "lists: false"), device="cpu").descend
    assert "`lists: true`" in refusal(plain, [], [], 1)[1]
    with pytest.raises(tsuba.TsubaError, match="cannot have a cluster"):
        tsuba.compile(DESCEND.replace("lists: true", "lists: true, cluster: 2"), device="cpu")


@pytest.mark.gpu
def test_tensors_on_the_quick_path():
    torch, kernel = pytest.importorskip("torch"), tsuba.compile(DESCEND, device="cuda").descend
    xs, slopes = ([torch.full((n,), value, device="cuda") for n in LENGTHS] for value in (1.0, 2.0))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kernel.launch_each(xs, slopes, 1)
    graph.replay()
    kernel.launch_each(xs, slopes, 1)
    assert all((x == -3).all() and x._version == 2 for x in xs)
    assert refusal(kernel, [xs[2][:9], xs[2][8:17]], slopes[2][:9], 1)[0] == "aliasing"


FROM_PYTHON = """
import json, sys, tsuba
kernel = tsuba.load(".").descend
xs, slopes = ([kernel.device.alloc(n, "f32") for n in json.loads(sys.argv[1])] for _ in range(2))
kernel.launch_each(xs, slopes, list(range(len(xs))))
"""
FROM_NODE = """
const { load, toGpu } = await import("./generated/app.js"), { descend } = load();
const [xs, slopes] = [0, 1].map(() => JSON.parse(process.argv[1]).map((n) => toGpu(new Float32Array(n))));
descend.launchEach({}, xs, slopes, xs.map((_, item) => item));
(await import("node:assert")).throws(() => descend.launchEach({}, [xs[0], xs[0]], slopes[0], 1), { code: "aliasing" });
"""


@needs_node
def test_hosts_pack_items_of_one_size_together(tmp_path):
    package = write_workspace(tmp_path, files={"src/main.ts": DESCEND}, sm=90)
    command("build", package)
    install(package, "koffi")
    (variant,) = manifest.read(package / "generated")["kernels"][0]["variants"]
    table, rate_at = variant["table"], 8 + variant["arguments"][2]["offset"]
    driver, lengths = fixture.fake_driver(package) | {"FAKE_CUDA_LOG": "1"}, json.dumps(LENGTHS)

    def batches(output):
        for symbol, _, _, layers, _, text in map(str.split, output.splitlines()):
            assert symbol == table["symbol"]
            starts, data = (
                range(0, int(layers.split(",")[0]) * table["row_bytes"], table["row_bytes"]),
                bytes.fromhex(text),
            )
            yield [
                (*struct.unpack_from("<2I", data, at), *struct.unpack_from("<f", data, at + rate_at)) for at in starts
            ]

    python = subprocess.check_output([sys.executable, "-c", FROM_PYTHON, lengths], cwd=package, env=driver, text=True)
    found = list(batches(python))
    assert found == list(batches(node("--input-type=module", "-e", FROM_NODE, lengths, cwd=package, env=driver).stdout))
    assert [len(batch) for batch in found] == [1, table["rows"], len(LENGTHS) - 2 - table["rows"]]
    expected = {(-(-n // 256), 1, item) for item, n in enumerate(LENGTHS) if n}
    assert {row for batch in found for row in batch} == expected
