"""Attention for Hugging Face Transformers. Importing this registers it as `attn_implementation="tsuba"`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from tsuba.diagnostics import TsubaError
from tsuba.torch.attention import attention_with_log_sum_exp

NAME = "tsuba"
_LACKING = ("softcap", "sinks", "indices", "block_indices", "head_mask", "cache")
"""Options that change the result, so that it would be wrong to ignore them."""


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    lacking = [name for name in _LACKING if options.get(name) is not None]
    if lacking or options.get("output_attentions"):
        message = f"Tsuba's attention cannot follow this model's `{(lacking or ['output_attentions'])[0]}`."
        raise TsubaError("unsupported", f'{message} Load it with `attn_implementation="eager"`.')
    # A mask has the triangle in it. With none, either the cache was empty or one query sees all of it.
    is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    is_causal = bool(query.shape[2] > 1 and attention_mask is None and is_causal)
    mask = attention_mask
    if position_bias is not None and mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, position_bias, -torch.inf)
    elif position_bias is not None:
        mask = position_bias if mask is None else position_bias + mask
    out, log_sum_exp = attention_with_log_sum_exp(query, key, value, mask, dropout, is_causal, scaling, True)
    sinks = options.get("s_aux")
    if sinks is not None:  # Each head has one more score, whose value is zero.
        out = (out * torch.sigmoid(log_sum_exp - sinks.reshape(-1, 1))[..., None]).to(out.dtype)
    return out.transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, sdpa_mask)
