"""The page on routines does what it says."""

import numpy as np
import pytest

import tsuba
from tests.docs.pages import block
from tests.routines.test_python import ROUTINES
from tests.sources import DEVICES


@pytest.mark.parametrize("device", DEVICES)
def test_total(device):
    kernels, place = tsuba.compile(block("routines.md#routines ts"), device=device), tsuba.device(device)
    for length in (9, 20_001):
        names = {"kernels": kernels, "x": place.upload(np.ones(length, np.float32)), "out": place.alloc(1, "f32")}
        given = names["out"]
        exec(block("routines.md#routines python"), names)
        assert tsuba.gather(given) == tsuba.gather(names["out"]) == length


def test_overloads():
    factory = ROUTINES.partition("const sums = {")[0]
    kernels = tsuba.compile(factory + block("routines.md#one-name-for-several-types ts"), device="cpu")
    x = tsuba.device("cpu").upload(np.ones(7, np.float32))
    assert tsuba.gather([kernels.total(x), kernels.total.f32(x)]) == [7, 7]
