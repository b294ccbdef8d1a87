"""A Llama's step, written for `torch.compile`: joined projections, a static cache, and all state on the card."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn import functional


def random_weights(config: Mapping[str, Any], device: str) -> dict[str, torch.Tensor]:
    """Under the names of a checkpoint."""
    width, hidden = config["hidden_size"], config["intermediate_size"]
    queries, keys = (config[f"num_{kind}_heads"] * config["head_dim"] for kind in ("attention", "key_value"))
    in_layer = {
        "input_layernorm": [width],
        "self_attn.q_proj": [queries, width],
        "self_attn.k_proj": [keys, width],
        "self_attn.v_proj": [keys, width],
        "self_attn.o_proj": [width, queries],
        "post_attention_layernorm": [width],
        "mlp.gate_proj": [hidden, width],
        "mlp.up_proj": [hidden, width],
        "mlp.down_proj": [width, hidden],
    }
    shapes = {"embed_tokens": [config["vocab_size"], width], "norm": [width]}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in in_layer.items()}
    torch.manual_seed(0)
    return {
        f"model.{name}.weight": (torch.randn(shape, device=device) * 0.02 + (len(shape) == 1)).bfloat16()
        for name, shape in shapes.items()
    }


class Peer:
    """A step reads `token` at `position`, and leaves the logits, the likeliest token and the next position."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, torch.Tensor], context: int, sdpa: bool):
        def joined(layer: int, *names: str) -> torch.Tensor:
            parts = [weights[f"model.layers.{layer}.{name}.weight"] for name in names]
            return torch.cat(parts) if len(parts) > 1 else parts[0]

        self.embeddings, self.norm = weights["model.embed_tokens.weight"], weights["model.norm.weight"]
        self.heads, self.key_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.size, self.epsilon, self.sdpa = config["head_dim"], config["rms_norm_eps"], sdpa
        with self.norm.device:
            self.layers = [
                (
                    joined(layer, "input_layernorm"),
                    joined(layer, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                    joined(layer, "self_attn.o_proj"),
                    joined(layer, "post_attention_layernorm"),
                    joined(layer, "mlp.gate_proj"),
                    joined(layer, "mlp.up_proj"),
                    joined(layer, "mlp.down_proj"),
                    *(self.norm.new_zeros(1, self.key_heads, context, self.size) for _ in range(2)),
                )
                for layer in range(config["num_hidden_layers"])
            ]
            self.places = torch.arange(context)
            angles = self.places[:, None] * config["rope_theta"] ** (-torch.arange(0, self.size, 2) / self.size)
            self.cos, self.sin = angles.cos(), angles.sin()
            self.token, self.position = (torch.zeros(1, dtype=torch.int64) for _ in range(2))
            self.logits = self.norm.new_zeros(1, config["vocab_size"])

    def normed(self, x: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        wide = x.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + self.epsilon)).to(x.dtype) * scales

    def rotated(self, x: torch.Tensor) -> torch.Tensor:
        (first, second), cos, sin = x.chunk(2, -1), self.cos[self.position], self.sin[self.position]
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)

    def attended(self, q: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        is_seen = (self.places <= self.position).view(1, 1, 1, -1)
        if self.sdpa:
            return functional.scaled_dot_product_attention(q, keys, values, is_seen, enable_gqa=True)
        # As sums, which the compiler fuses with what is around them.
        scores = (q.view(self.key_heads, -1, 1, self.size).float() * keys[0, :, None]).sum(-1) * self.size**-0.5
        shares = scores.masked_fill(~is_seen[0], -torch.inf).softmax(-1)
        return (shares[..., None] * values[0, :, None]).sum(-2).to(q.dtype)

    def layer(self, x: torch.Tensor, tensors: tuple[torch.Tensor, ...]) -> torch.Tensor:
        first_norm, qkv, out, second_norm, gate, up, down, keys, values = tensors
        projected = functional.linear(self.normed(x, first_norm), qkv).view(1, -1, 1, self.size)
        q, k, v = projected.split([self.heads, self.key_heads, self.key_heads], 1)
        keys[:, :, self.position], values[:, :, self.position] = self.rotated(k), v
        x = x + functional.linear(self.attended(self.rotated(q), keys, values).reshape(1, -1), out)
        normed = self.normed(x, second_norm)
        hidden = functional.silu(functional.linear(normed, gate)) * functional.linear(normed, up)
        return x + functional.linear(hidden, down)

    def step(self) -> None:
        x = self.embeddings[self.token]
        for tensors in self.layers:
            x = self.layer(x, tensors)
        self.logits.copy_(functional.linear(self.normed(x, self.norm), self.embeddings))
        self.token.copy_(self.logits.argmax(-1))
        self.position.add_(1)

    def graphed(self, tuned: bool) -> Callable[[], None]:
        """Gives a step. With tuning, the compiler writes the products itself. Without, they are cuBLAS's."""
        torch.compiler.reset()
        step = torch.compile(self.step, fullgraph=True, options={"coordinate_descent_tuning": tuned})
        graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            step()
            with torch.cuda.graph(graph):
                step()
        return graph.replay
