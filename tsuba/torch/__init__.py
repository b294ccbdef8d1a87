"""Kernels as PyTorch operations."""

from tsuba.diagnostics import TsubaError

try:
    import torch as _  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise

    class _MissingExtraError(TsubaError, ImportError):
        pass

    _WAY = "Install Tsuba's `[torch]` extra: `pip install 'torch>=2.11'`."
    raise _MissingExtraError("toolchain", f"`tsuba.torch` needs PyTorch. {_WAY}") from None

from tsuba.torch.adamw import AdamW
from tsuba.torch.attention import attention_op, scaled_dot_product_attention, self_attention
from tsuba.torch.operation import op

__all__ = ["AdamW", "attention_op", "op", "scaled_dot_product_attention", "self_attention"]
