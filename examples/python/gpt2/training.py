"""Turns a text into batches, and trains a model on them."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor

from .model import GPT2, Size


def tokens_of(text: str, vocabulary: int) -> Tensor:
    """Each common word or sign gets a number, and the rest share 0. GPT-2's own tokens would need a download."""
    pieces = re.findall(r" ?\w+| ?\S|\s+", text)
    numbers = {piece: number for number, (piece, _) in enumerate(Counter(pieces).most_common(vocabulary - 1), 1)}
    return torch.tensor([numbers.get(piece, 0) for piece in pieces])


def batches_of(tokens: Tensor, batch: int, context: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Random stretches of the text, each with the tokens that follow its own."""
    chance, stretches = torch.Generator(tokens.device).manual_seed(seed), tokens.unfold(0, context + 1, 1)
    while True:
        chosen = stretches[torch.randint(len(stretches), [batch], generator=chance, device=tokens.device)]
        yield chosen[:, :-1].contiguous(), chosen[:, 1:].contiguous()


class Trainer:
    """The weights are `bfloat16`. The optimiser's state is `float32`, and has a precise copy of them."""

    def __init__(self, size: Size, operations, device: str, steps: int, rate: float, seed: int) -> None:
        torch.manual_seed(seed)
        with torch.device(device):
            self.model = GPT2(size, operations).bfloat16()
        groups = [
            {"params": [weight for weight in self.model.parameters() if weight.dim() > 1], "weight_decay": 0.1},
            {"params": [weight for weight in self.model.parameters() if weight.dim() == 1], "weight_decay": 0.0},
        ]
        self.optimizer = operations.optimizer(groups, lr=rate, betas=(0.9, 0.95))

        def share_of_rate(step: int) -> float:
            """It rises for a quarter of the steps, and falls to a tenth along a cosine."""
            return min(4 * (step + 1) / steps, 1) * (0.55 + 0.45 * math.cos(math.pi * step / steps))

        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, share_of_rate)

    def step(self, tokens: Tensor, labels: Tensor) -> Tensor:
        """Gives the loss, without waiting for the device."""
        loss = self.passes(tokens, labels)
        self.optimizer.step()
        self.schedule.step()
        return loss

    def passes(self, tokens: Tensor, labels: Tensor) -> Tensor:
        self.model.zero_grad()
        loss = self.model(tokens, labels)
        loss.backward()
        return loss.detach()

    def capture(self, tokens: Tensor, labels: Tensor, **options) -> None:
        """From now on a CUDA graph makes both passes, so the GPU never waits for Python. Make a step before this."""
        graph, inputs = torch.cuda.CUDAGraph(), [tokens.clone(), labels.clone()]
        with torch.cuda.graph(graph, **options):
            loss = self.passes(*inputs)

        def replay(*batch: Tensor) -> Tensor:
            for place, given in zip(inputs, batch, strict=True):
                place.copy_(given)
            graph.replay()
            return loss.clone()

        self.passes = replay
