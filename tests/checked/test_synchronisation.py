"""Correct kernels give their results and no report. Without any one of their barriers or fences, each has a race."""

import re
from pathlib import Path

import numpy as np
import pytest

import tsuba
from tests.modules.support import ROOT
from tests.sources import DEVICES, run

SOURCES = [
    Path(__file__).with_name("synchronised.ts"),
    ROOT / "benchmarks/suites/cpu.ts",
    ROOT / "workspace-template/packages/hello/src/kernels/sum.ts",
]
ORDERING = re.compile(r"\b(?:syncthreads|syncwarp|threadfence|threadfenceBlock)\(\);|\"(?:acquire|release|acq_rel)\"")
BLOCKS, THREADS = 24, 64
DATA = np.random.default_rng(0).integers(0, 1000, BLOCKS * THREADS).astype(np.uint32)
ROWS = DATA.reshape(BLOCKS, THREADS)

EXPECTED = {
    "treeSum": ROWS.sum(1),
    "warpSum": ROWS.sum(1),
    "blockScan": ROWS.cumsum(1),
    "transpose": DATA.reshape(BLOCKS, 8, 8).transpose(0, 2, 1),
    "bitonicSort": np.sort(ROWS),
    "histogram": np.bincount(DATA % 16),
    "reverseInPlace": ROWS[:, ::-1],
    "fencedLock": [DATA.sum()],
    "orderedLock": [DATA.sum()],
    "sharedLock": ROWS.sum(1),
    "lastBlockSums": [DATA.sum()],
    "everyThreadFences": ROWS.sum(0),
    "lookBack": ROWS.sum(1).cumsum(),
    "fromTheLastBlock": ROWS[::-1, 0].cumsum()[::-1],
    "gridBarrier": DATA[::-1],
}


def kernels_by_name():
    """Each kernel's own module: the top of its file, and itself."""
    for path in SOURCES:
        top, *kernels = re.split(r"(?=^export const )", path.read_text("utf-8"), flags=re.MULTILINE)
        yield from ((re.match(r"export const (\w+)", text)[1], top + text) for text in kernels)


MODULES = {name: text for name, text in kernels_by_name() if ORDERING.search(text)}


def verify(name, kernels):
    if name == "tiled":
        a, b = DATA[:1024].reshape(32, 32).astype(np.float32) % 8, np.tri(32, dtype=np.float32)
        assert np.array_equal(run(kernels.tiled, a, b, a * 0, 32, grid=(2, 2))[2], a @ b)
        return
    if name == "sum":
        assert run(kernels.sum, DATA.astype(np.float32), np.zeros(1, np.float32), DATA.size, grid=3)[1] == DATA.sum()
        return
    expected = np.ravel(EXPECTED[name])
    out = run(kernels[name], DATA, DATA * 0, np.zeros(2 * DATA.size, np.uint32), grid=BLOCKS)[1]
    assert np.array_equal(out[: expected.size], expected)


@pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])
@pytest.mark.parametrize("device", DEVICES)
def test_intact_kernels_are_clean(device, checked):
    files = [tsuba.compile(path.read_text("utf-8"), device=device, checked=checked) for path in SOURCES]
    for name in MODULES:
        verify(name, next(kernels for kernels in files if name in kernels))


@pytest.mark.parametrize(
    ("name", "number"),
    [(name, number) for name, text in MODULES.items() for number in range(len(ORDERING.findall(text)))],
)
def test_every_removal_is_reported(name, number):
    text = MODULES[name]
    found = list(ORDERING.finditer(text))[number]
    weakened = text[: found.start()] + ('"relaxed"' if found[0].startswith('"') else ";") + text[found.end() :]
    with pytest.raises(tsuba.TsubaError) as caught:
        verify(name, tsuba.compile(weakened, device="cpu", checked=True))
    assert caught.value.code == "race", caught.value
