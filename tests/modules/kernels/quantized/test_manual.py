"""The manual's example."""

import torch

from tests.docs.pages import block
from tests.modules.kernels.hard_inputs.support import Draw
from tests.modules.kernels.quantized.support import places


@places(["bf16"], usual_sm=None)
def test_each_layer_is_close_to_the_plain_one(place):
    x, weights = (Draw(place.device, place.kind).normal(*shape) for shape in [(4, 256), (136, 256)])
    offsets = torch.tensor([0, 1, 4], dtype=torch.int32, device=place.device)
    names = {
        "library": place.library,
        "x": x,
        "weights": weights,
        "experts": weights.expand(2, -1, -1),
        "offsets": offsets,
    }
    exec(block("quantized-and-grouped.md#quantised-and-grouped-products python"), names)
    exact = x.double() @ weights.double().T
    for name, error in [("y", 0.05), ("z", 0.13), ("routed", 0.003)]:
        assert (names[name] - exact).norm() < error * exact.norm()
