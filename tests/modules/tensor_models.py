"""The twins of `models.ts`, in PyTorch."""

import torch
from torch import nn
from torch.nn import functional


def decode(device):
    token = torch.randn(2, 1, 16, device=device)
    past = [torch.randn(2, 5, 16, device=device) for _ in range(2)]
    weights = [(torch.randn(16, 16, device=device) / 4).requires_grad_() for _ in range(4)]
    keys, values = (torch.cat([past[at], token @ weights[at + 1]], 1) for at in range(2))
    output = functional.scaled_dot_product_attention(token @ weights[0], keys, values) @ weights[3]
    output.square().sum().backward()
    gradients = {f"gradient.{at}": weight.grad for at, weight in enumerate(weights)}
    return {"output": output, "keys": keys, "values": values, **gradients}


def train(model, optimizer, loss, clip=None):
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        value = loss()
        value.backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.5
        losses.append(value.item())
    gradients = {f"{name}.grad": each.grad for name, each in model.named_parameters()}
    return {"losses": torch.tensor(losses), **model.state_dict(), **gradients}


def wide(device):
    model = nn.Sequential(nn.Linear(128, 512, device=device), nn.ReLU(), nn.Linear(512, 128, device=device))
    given, wanted = (torch.randn(64, 128, device=device) for _ in range(2))
    return train(model, torch.optim.AdamW(model.parameters(), 1e-4), lambda: (model(given) - wanted).square().mean())


def language_model(device):
    with torch.device(device):
        layers = [nn.Embedding(11, 8), nn.LayerNorm(8), nn.Linear(8, 8, bias=False), nn.GELU()]
        model = nn.Sequential(*layers, nn.RMSNorm(8), nn.Linear(8, 11))
        tokens = torch.randint(0, 11, (32,))
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, (0.8, 0.9), 1e-4, 0.1)
    return train(model, optimizer, lambda: functional.cross_entropy(model(tokens), tokens.roll(1)), 0.1)


def convolutions(device):
    place = {"device": device, "dtype": torch.float64}
    first = nn.Conv2d(2, 4, (3, 2), (2, 1), 1, groups=2, **place)
    model = nn.Sequential(first, nn.GroupNorm(2, 4, **place), nn.Flatten(2), nn.Conv1d(4, 1, 3, dilation=2, **place))
    images = torch.randn(3, 2, 6, 5, **place)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.01, nesterov=True)
    return train(model, optimizer, lambda: functional.mse_loss(model(images), torch.ones(3, 1, 14, **place)))


MODELS = {"decode": decode, "trainWide": wide, "trainLanguageModel": language_model, "trainConvolutions": convolutions}
