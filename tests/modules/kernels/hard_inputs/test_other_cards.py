"""The kernels of layers and decoding whose form depends on the card: by its shared memory, and by its clusters."""

import os

import pytest

import tsuba
from tests.modules.kernels.hard_inputs import test_decoding, test_layers


@pytest.mark.skipif(not os.environ.get("TSUBA_TEST_EVERY_TARGET"), reason="needs TSUBA_TEST_EVERY_TARGET=1")
@pytest.mark.parametrize("sm", [80, 120])
def test_on_the_cpu_device(sm, monkeypatch):
    kernels = tsuba.load("@tsuba/kernels", device="cpu", checked=True, sm=sm)
    for module in (test_decoding, test_layers):
        monkeypatch.setattr(module, "library", lambda place: kernels)
    test_layers.test_cross_entropy_in_place_on_padded_rows("cpu", "bf16")
    test_decoding.test_sample_cuts_a_long_row_exactly("cpu", "bf16")
    test_decoding.test_paged_decode_of_any_shape("cpu", "bf16", 256)
