"""AdamW against PyTorch's in f64, on lists with ragged lengths and unaligned starts."""

import pytest
import torch

from tests.modules.kernels.running import devices, library

LENGTHS = [1, 0, 2048, 5000, 4099]
SETTINGS = {"lr": 3e-3, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.1}


@devices
@pytest.mark.parametrize(("kind", "dtype"), [("f32", torch.float32), ("bf16", torch.bfloat16)])
def test_steps_follow_pytorch(place, kind, dtype):
    torch.manual_seed(0)
    wholes = [torch.randn(n + 2, device=place).to(dtype) for n in LENGTHS]
    before = [whole.clone() for whole in wholes]
    weights = [whole[at % 2 : at % 2 + n] for at, (whole, n) in enumerate(zip(wholes, LENGTHS, strict=True))]
    means, squares = ([torch.zeros(n, device=place) for n in LENGTHS] for _ in range(2))
    masters = [weight.float() for weight in weights] if kind == "bf16" else None
    exact, scale = [weight.double() for weight in weights], torch.full((1,), 0.5, device=place)
    peer = torch.optim.AdamW(exact, **SETTINGS)
    for step in range(1, 5):
        gradients = [(torch.randn_like(weight) * 10.0 ** torch.randint_like(weight, -12, 6)) for weight in weights]
        for weight, gradient in zip(exact, gradients, strict=True):
            weight.grad = gradient.double() / 2
        peer.step()
        scalars = SETTINGS["lr"], *SETTINGS["betas"], SETTINGS["eps"], SETTINGS["weight_decay"], step
        library(place).adamW[kind].launch_each(weights, gradients, means, squares, masters, scale, *scalars)
    for at, (weight, precise) in enumerate(zip(weights, masters or weights, strict=True)):
        torch.testing.assert_close(precise.double(), exact[at], rtol=1e-6, atol=1e-7)
        torch.testing.assert_close(squares[at].double(), peer.state[exact[at]]["exp_avg_sq"], rtol=1e-6, atol=1e-37)
        assert torch.equal(weight, precise.to(dtype))
        before[at][at % 2 : at % 2 + len(weight)] = weight
        assert torch.equal(before[at], wholes[at])
