"""The model's operations and its optimiser, on Tsuba's kernels."""

import torch
from torch import Tensor, nn

import tsuba


def mlp_operation(library):
    """Both layers are one operation, so that the way back through GELU can be part of the second layer's product."""

    def backward(gradient, x, up, down, hidden, slopes):
        of_sums = library.linearInputGradient(gradient, down, slopes)
        of_up = library.linearParameterGradients(of_sums, x)
        of_down = library.linearParameterGradients(gradient, hidden)
        return library.matmul(of_sums, up), *of_up, *of_down

    @tsuba.torch.op(backward=backward, saves=["hidden", "slopes"])
    def mlp(x: Tensor, up: Tensor, up_bias: Tensor, down: Tensor, down_bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden, slopes = library.linearGeluWithSlopes(x, up, up_bias, True)
        return library.linear(hidden, down, down_bias), hidden, slopes

    return mlp


class WithTsuba:
    def __init__(self, device: str) -> None:
        self.library = tsuba.load("@tsuba/kernels", device=device)
        self.fused_mlp = mlp_operation(self.library)

    def embedding(self, table: Tensor, tokens: Tensor) -> Tensor:
        return self.library.embedding(table, tokens.flatten()).unflatten(0, tokens.shape)

    def add_and_norm(self, x: Tensor, branch: Tensor, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
        return self.library.residualLayerNorm(branch, x, norm.weight, norm.bias, norm.eps)

    def linear(self, x: Tensor, layer: nn.Linear) -> Tensor:
        return self.library.linear(x, layer.weight, layer.bias)

    def attention(self, qkv: Tensor, heads: int) -> Tensor:
        return tsuba.torch.self_attention(qkv, heads, causal=True)

    def mlp(self, x: Tensor, up: nn.Linear, down: nn.Linear) -> Tensor:
        return self.fused_mlp(x, up.weight, up.bias, down.weight, down.bias)

    def loss(self, x: Tensor, table: Tensor, labels: Tensor) -> Tensor:
        return self.library.linearCrossEntropy(x.flatten(0, 1), table, labels.flatten(), -100).mean()

    def optimizer(self, groups: list[dict], **options) -> torch.optim.Optimizer:
        return tsuba.torch.AdamW(groups, **options)
