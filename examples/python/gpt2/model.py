"""GPT-2's weights, and its forward pass in terms of six operations, which are Tsuba's or PyTorch's."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Size(NamedTuple):
    layers: int
    heads: int
    width: int
    context: int
    vocabulary: int


SIZES = {
    # GPT-2 has 50,257 tokens. A multiple of 64 keeps each row of the logits aligned.
    "124M": Size(layers=12, heads=12, width=768, context=1024, vocabulary=50304),
    "tiny": Size(layers=2, heads=1, width=64, context=32, vocabulary=256),
}


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width, self.heads = size.width, size.heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.attention_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, operations, x: Tensor, branch: Tensor) -> tuple[Tensor, Tensor]:
        """Each branch is added to `x` by the norm that follows it, which saves a pass over both."""
        x, normed = operations.add_and_norm(x, branch, self.attention_norm)
        mixed = operations.attention(operations.linear(normed, self.qkv), self.heads)
        x, normed = operations.add_and_norm(x, operations.linear(mixed, self.attention_out), self.mlp_norm)
        return x, operations.mlp(normed, self.up, self.down)


class GPT2(nn.Module):
    def __init__(self, size: Size, operations) -> None:
        super().__init__()
        self.operations = operations
        self.words = nn.Parameter(0.02 * torch.randn(size.vocabulary, size.width))
        self.positions = nn.Parameter(0.01 * torch.randn(size.context, size.width))
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)
        for block in self.blocks:
            for layer in (block.qkv, block.attention_out, block.up, block.down):
                ends_branch = layer in (block.attention_out, block.down)
                nn.init.normal_(layer.weight, std=0.02 / (2 * size.layers) ** 0.5 if ends_branch else 0.02)
                nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of predicting `labels`. Both are `[batch, tokens]`."""
        x = self.operations.embedding(self.words, tokens)
        branch = self.positions[: tokens.shape[1]].expand_as(x)
        for block in self.blocks:
            x, branch = block(self.operations, x, branch)
        _, normed = self.operations.add_and_norm(x, branch, self.norm)
        return self.operations.loss(normed, self.words, labels)
