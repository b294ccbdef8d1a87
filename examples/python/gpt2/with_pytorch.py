"""The same operations and optimiser in plain PyTorch, to compare with."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class MasterAdamW(torch.optim.AdamW):
    """PyTorch's fused AdamW on `float32` copies of the weights, which is what `tsuba.torch.AdamW` keeps."""

    def __init__(self, groups: list[dict], **options) -> None:
        self.weights = [weight for group in groups for weight in group["params"]]
        copies = [{**group, "params": [weight.detach().float() for weight in group["params"]]} for group in groups]
        super().__init__(copies, fused=True, **options)
        self.masters = [master for group in copies for master in group["params"]]
        for master in self.masters:
            master.grad = torch.empty_like(master)

    @torch.no_grad()
    def step(self) -> None:
        torch._foreach_copy_([master.grad for master in self.masters], [weight.grad for weight in self.weights])
        super().step()
        torch._foreach_copy_(self.weights, self.masters)


class WithPyTorch:
    def embedding(self, table: Tensor, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, table)

    def add_and_norm(self, x: Tensor, branch: Tensor, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
        x = x + branch
        return x, norm(x)

    def linear(self, x: Tensor, layer: nn.Linear) -> Tensor:
        return layer(x)

    def attention(self, qkv: Tensor, heads: int) -> Tensor:
        q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in qkv.chunk(3, -1))
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    def mlp(self, x: Tensor, up: nn.Linear, down: nn.Linear) -> Tensor:
        return down(functional.gelu(up(x), approximate="tanh"))

    def loss(self, x: Tensor, table: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(functional.linear(x, table).flatten(0, 1).float(), labels.flatten())

    def optimizer(self, groups: list[dict], **options) -> torch.optim.Optimizer:
        return MasterAdamW(groups, **options)
