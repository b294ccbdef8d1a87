"""Where the quantised and grouped products are tested, and tensors of any layout."""

import os
from functools import cache
from typing import NamedTuple

import pytest
import torch

import tsuba
from tests.modules.kernels.hard_inputs.support import DTYPES
from tests.modules.kernels.test_any_product import UNTOUCHED, laid_out


class Place(NamedTuple):
    device: str
    sm: object
    kind: str
    is_thorough: bool = True
    """Each kernel takes seconds to compile for the CPU, so the usual run there keeps to dense arrays and few forms."""

    @property
    def library(self):
        return _library(self.device, self.sm)

    @property
    def dtype(self):
        return DTYPES[self.kind]

    def placed(self, chance, values):
        """The values, in a layout that is drawn at random."""
        if not self.is_thorough or chance.random() < 0.4:
            return values.to(self.device)
        return laid_out(chance, values.shape, values.dtype, self.device, may_repeat=False)[0].copy_(values)

    def result_of(self, chance, routine, inputs, shape, *scalars):
        """Launches into an array inside a larger one, of which nothing else may change."""
        if self.is_thorough:
            out, whole = laid_out(chance, shape, self.dtype, self.device, may_repeat=False)
        else:
            whole = torch.full((torch.Size(shape).numel() + 128,), UNTOUCHED, dtype=self.dtype)
            out = whole[64:-64].view(shape)
        routine.launch(*inputs, out, *scalars)
        found = out.to("cpu", copy=True)
        out.fill_(UNTOUCHED)
        assert (whole == UNTOUCHED).all()
        return found


@cache
def _library(device, sm):
    return tsuba.load("@tsuba/kernels", device=device, sm=sm, checked=device == "cpu")


def places(kinds, usual_sm="90a"):
    """Gives a test `place`. With no `usual_sm`, the usual run on the CPU leaves it out."""
    on_cpu = [Place("cpu", usual_sm, "bf16", is_thorough=False)] if usual_sm else []
    if os.environ.get("TSUBA_TEST_EVERY_TARGET"):
        on_cpu = [Place("cpu", "90a", "bf16"), Place("cpu", 80, kinds[-1]), Place("cpu", 120, "f16")]
    on_gpu = [Place("cuda", None, kind) for kind in kinds]
    cases = [*on_cpu, *(pytest.param(place, marks=pytest.mark.gpu) for place in on_gpu)]
    return pytest.mark.parametrize("place", cases, ids=lambda place: f"{place.device}-{place.sm}-{place.kind}")


def assert_sums(found, left, right, bias=None, slack=2**-20, case=None):
    """`found` is `left @ right + bias` in f64, to within its own rounding and `slack` of the terms' magnitudes."""
    where = "cuda" if torch.cuda.is_available() else "cpu"
    found, left, right = (tensor.detach().to(where) for tensor in (found, left.double(), right.double()))
    exact = left @ right + (0 if bias is None else bias.detach().double().to(where))
    info = torch.finfo(found.dtype)
    allowed = (exact.abs() + info.tiny) * info.eps + slack * (left.abs() @ right.abs())
    is_same = (found == exact.to(found.dtype)) | (found.isnan() & exact.isnan())
    assert found.shape == exact.shape and (is_same | ((found - exact).abs() <= allowed) & exact.isfinite()).all(), case


def assert_refused(routine, *arguments):
    with pytest.raises(tsuba.TsubaError) as raised:
        routine(*arguments)
    assert raised.value.code in ("expects", "assertion")
