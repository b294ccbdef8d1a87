"""Attention, called as PyTorch's own is, on one fused tensor, or with the rules of a pair of routines."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.routine import Routine
from tsuba.torch import signatures
from tsuba.torch.derivatives.attention import refuse_gradient, usual_scale
from tsuba.torch.derivatives.kinds import Recorded
from tsuba.torch.loading import library_on
from tsuba.torch.recording import recorder
from tsuba.torch.registration import Function, on_gradient, register, unused_name
from tsuba.torch.routines import fake_results, stand_ins

_HALVES = (torch.float16, torch.bfloat16)
_WAY = "Pass separate memory."


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`torch.nn.functional.scaled_dot_product_attention`, for `float16` and `bfloat16`."""
    return attention_with_log_sum_exp(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)[0]


def attention_with_log_sum_exp(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float, causal: bool, scale: float | None, gqa: bool
) -> tuple[Tensor, Tensor]:
    q, k, v = _in_halves(q, k, v)
    shapes = f"{_shown(q)}, {_shown(k)} and {_shown(v)}" if not torch.compiler.is_compiling() else "others"
    if min(q.dim(), k.dim(), v.dim()) < 2 + gqa or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        wanted = "[..., heads, queries, size], [..., heads, keys, size] and [..., heads, keys, any size]"
        raise TsubaError("expects", f"Attention takes {wanted}, and got {shapes}.")
    if not 0 <= dropout <= 1:
        raise TsubaError("out-of-range", f"`dropout_p` is a probability, and is {dropout}.")
    rank = max(q.dim(), k.dim(), v.dim())
    q, k, v = (x[(None,) * (max(rank, 4) - x.dim())] for x in (q, k, v))
    heads, key_heads = _heads_of(q.shape[-3], k.shape[-3], v.shape[-3], gqa)
    batch = _broadcast([x.shape[:-3] for x in (q, k, v)], f"The batches of {shapes} do not fit together.")
    queries, keys = q.shape[-2], k.shape[-2]

    scale = usual_scale(q.shape[-1]) if scale is None else scale
    if scale <= 0:  # The kernels look for the greatest product. Neither change rounds.
        q, scale = (-q, -scale) if scale < 0 else (q * 0, 1.0)
    from_end = False
    if hasattr(mask, "seq_len_kv"):
        from_end, mask, causal = _is_from_end(mask, queries, keys, causal), None, True
    if mask is not None:
        mask = _as_mask(mask, q.dtype, (*batch, heads, queries, keys))
    elif from_end and dropout > 0:
        mask, causal = q.new_ones((1, 1, queries, keys), dtype=torch.bool).tril(keys - queries), False
    elif causal and not from_end and keys > queries:  # No query sees these, and without them both triangles agree.
        k, v = k[..., :queries, :], v[..., :queries, :]
    elif causal and not from_end and keys < queries:
        mask = q.new_ones((1, 1, 1, 1), dtype=torch.bool)
    q, k, v = (_as_heads(x, batch, count) for x, count in ((q, heads), (k, key_heads), (v, key_heads)))
    seed = torch.randint(2**63 - 1, (1,), device=q.device) if dropout > 0 else None
    out, log_sum_exp = torch.ops.tsuba.attend(q, k, v, mask, seed, float(dropout), bool(causal), float(scale))
    shape = (*batch, heads, queries, v.shape[-1])[-rank:]
    return (out, log_sum_exp) if rank == 4 else (out.reshape(shape), log_sum_exp.reshape(shape[:-1]))


def self_attention(
    qkv: Tensor, heads: int, key_heads: int | None = None, *, causal: bool = False, scale: float | None = None
) -> Tensor:
    """From `[batch, tokens, width]` to `[batch, tokens, heads * size]`. A token has queries, keys, then values."""
    (qkv,), key_heads = _in_halves(qkv), heads if key_heads is None else key_heads
    if qkv.dim() != 3 or min(heads, key_heads) < 1 or heads % key_heads or qkv.shape[2] % (heads + 2 * key_heads):
        message = f"`qkv` is [batch, tokens, (heads + 2 * key_heads) * size], and got {_shown(qkv)}"
        raise TsubaError("expects", f"{message} for {heads} heads on {key_heads}.")
    scale = usual_scale(qkv.shape[2] // (heads + 2 * key_heads)) if scale is None else scale
    out: Tensor = torch.ops.tsuba.attend_fused(qkv, heads, key_heads, causal, float(scale))[0]
    return out


def attention_op(pair: Any) -> Callable[..., Any]:
    """A function with gradients, from the routines that `makeAttentionPair` made.

    It takes `q`, `k`, `v`, the rules' `given` if they have one, and by name `scale` and `with_log_sum_exp`.
    """
    forward, backward = getattr(pair, "forward", None), getattr(pair, "backward", None)
    if not (isinstance(forward, Routine) and isinstance(backward, Routine)):
        raise TsubaError("type-mismatch", f"`attention_op` takes what `makeAttentionPair` made, and got {pair!r}.")
    described, flat = signatures.of_routine(forward)
    name = unused_name(f"tsuba::{signatures.identifier(forward.name)}_pair")
    operation, paths = register(name, *described, partial(fake_results, forward, flat), _WAY), tuple(flat.paths)

    def record(*inputs: Any) -> Recorded:
        refuse_gradient(forward.name, inputs[3:])
        tensors, others = _parted(inputs)
        output = operation(*inputs)

        def gradients_of(dout: Any, dlog_sum_exp: Any, out: Any, log_sum_exp: Any, *tensors: Any) -> Any:
            *arrays, scale = flat.nested(_joined(tensors, others))
            deterministic = torch.are_deterministic_algorithms_enabled()
            return backward(*arrays, out, log_sum_exp, dout, dlog_sum_exp, scale, deterministic)

        return output, (*output, *tensors), gradients_of

    def attend(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        given: Any = False,
        *,
        scale: float | None = None,
        with_log_sum_exp: bool = False,
    ) -> Any:
        inputs, arguments = (q, k, v, given, usual_scale(q.shape[-1]) if scale is None else scale), []
        if not torch.compiler.is_compiling():
            stand_ins(forward, inputs)  # Its errors name the parameter.
        for path in paths:
            value: Any = inputs
            for step in path:
                value = value[step]
            arguments.append(value)
        output = operation(*arguments)
        return output if with_log_sum_exp else output[0]

    on_gradient(name, recorder(forward.name, record))
    return attend


# Arguments


def _shown(tensor: Tensor) -> str:
    return str(list(tensor.shape))


def _in_halves(*tensors: Tensor) -> Sequence[Tensor]:
    if any(x.is_nested for x in tensors):
        message = "Attention takes no nested tensors. Pass their values and offsets to the library's `packedAttention`."
        raise TsubaError("unsupported", message)
    kind = tensors[0].device.type
    if kind != "meta" and torch.is_autocast_enabled(kind):
        converts = (*_HALVES, torch.float32)
        tensors = tuple(x.to(torch.get_autocast_dtype(kind)) if x.dtype in converts else x for x in tensors)
    if tensors[0].dtype not in _HALVES or any(x.dtype != tensors[0].dtype for x in tensors):
        message = f"Attention takes tensors that are all float16 or all bfloat16, and got {[x.dtype for x in tensors]}."
        raise TsubaError("type-mismatch", f"{message} Convert them, or call it under `torch.autocast`.")
    return tensors


def _broadcast(shapes: Sequence[Sequence[int]], problem: str) -> tuple[int, ...]:
    sizes = [next((size for size in axis if size != 1), 1) for axis in zip(*shapes, strict=True)]
    if any(size != 1 and size != wanted for shape in shapes for size, wanted in zip(shape, sizes, strict=True)):
        raise TsubaError("expects", problem)
    return tuple(sizes)


def _heads_of(of_q: int, of_k: int, of_v: int, gqa: bool) -> tuple[int, int]:
    """How many heads the result has, and how many the keys and values need for that."""
    if gqa and min(of_k, of_v) > 0 and of_q % of_k == 0 and of_q % of_v == 0:
        return of_q, of_k if of_k == of_v else of_q
    problem = (
        "The heads of `key` and `value` must divide those of `query`, and with no `enable_gqa` equal them or be 1."
    )
    if gqa and of_q + of_k + of_v > 0:
        raise TsubaError("expects", problem)
    return _broadcast([[of_q], [of_k], [of_v]], problem)[0], _broadcast([[of_k], [of_v]], problem)[0]


def _is_from_end(bias: Any, queries: int, keys: int, causal: bool) -> bool:
    """For PyTorch's `CausalBias`, which only names a triangle. Its elements mean nothing."""
    if causal or (bias.seq_len_q, bias.seq_len_kv) != (queries, keys):
        message = f"A causal bias of {bias.seq_len_q} by {bias.seq_len_kv} needs that many queries and keys"
        raise TsubaError("expects", f"{message}, and no `is_causal`. There are {queries} and {keys}.")
    return bool(bias.variant.name == "LOWER_RIGHT")


def _as_heads(x: Tensor, batch: Sequence[int], heads: int) -> Tensor:
    if 1 < x.shape[-3] < heads:
        x = x.repeat_interleave(heads // x.shape[-3], -3)
    if x.dim() == 4 and x.shape[0] == batch[0] and x.shape[1] == heads:
        return x
    return x.expand(*batch, heads, *x.shape[-2:]).reshape(math.prod(batch), heads, *x.shape[-2:])


def _as_mask(mask: Tensor, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
    """With four dimensions, any of which may have a size of 1."""
    is_converted = mask.dtype in _HALVES and mask.device.type != "meta" and torch.is_autocast_enabled(mask.device.type)
    if mask.dtype not in (torch.bool, torch.float32, dtype) and not is_converted:
        raise TsubaError("type-mismatch", f"`attn_mask` holds bool, float32 or {dtype}, and got {mask.dtype}.")
    mask = mask[(None,) * max(len(shape) - mask.dim(), 0)]
    if mask.dim() > len(shape) or any(size != 1 and size != full for size, full in zip(mask.shape, shape, strict=True)):
        raise TsubaError("expects", f"`attn_mask` is {_shown(mask)}, which does not broadcast to {list(shape)}.")
    if all(size == 1 for size in mask.shape[:-3]):
        return mask.reshape(1, *mask.shape[-3:])
    return mask.expand(*shape[:-3], *mask.shape[-3:]).flatten(0, -4)


def _parted(values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The tensors and the others, each with None in the other's places."""
    are_tensors = [(value, None) if isinstance(value, Tensor) else (None, value) for value in values]
    return [tensor for tensor, _ in are_tensors], [other for _, other in are_tensors]


def _joined(tensors: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    return [other if tensor is None else tensor for tensor, other in zip(tensors, others, strict=True)]


# Operations


def _like(x: Tensor, size: int) -> Tensor:
    """With the heads of a token together, if `x` has them so. The next layer then needs no copy."""
    batch, heads, tokens, _ = x.shape
    if 0 < x.stride(1) < x.stride(2):
        return x.new_empty(batch, tokens, heads, size).transpose(1, 2)
    return x.new_empty(batch, heads, tokens, size)


def _launch(
    suffix: str, arrays: Sequence[Any], mask: Any, seed: Any, dropout: float, causal: bool, *scalars: Any
) -> None:
    """Of either pass. The arrays start with `q`, `k` and `v`.

    Beside a mask or a seed, a `causal` triangle starts at the first key. With neither, it ends at the last.
    """
    q, k, v, *others = arrays
    if isinstance(q, torch._subclasses.FakeTensor) or q.is_meta:
        return
    library = library_on(q.device)
    if mask is None and seed is None:
        form = ("causalAttention" if causal else "attention") + (suffix or "WithLogSumExp")
        getattr(library, form).launch(*arrays, *scalars)
        return
    masks = {"seen": None, "bias": None, "triangular": causal, "seed": seed, "dropout": dropout}
    if mask is not None:
        if mask.dtype in _HALVES:
            mask = mask[tuple(slice(None if stride else 1) for stride in mask.stride())].float()
        masks["seen" if mask.dtype == torch.bool else "bias"] = mask.expand(*q.shape[:3], k.shape[2])
    getattr(library, f"maskedAttention{suffix}").launch(q, k, v, masks, *others, *scalars)


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor]:
    output = _like(q, v.shape[3]), q.new_empty(q.shape[:3], dtype=torch.float32)
    _launch("", (q, k, v, *output), mask, seed, dropout, causal, scale)
    return output


def _attend_backward(
    arrays: list[Tensor],
    dlog_sum_exp: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float,
) -> list[Tensor]:
    gradients = [_like(x, x.shape[3]) for x in arrays[:3]]
    scalars = scale, torch.are_deterministic_algorithms_enabled()
    _launch("Backward", (*arrays, dlog_sum_exp, *gradients), mask, seed, dropout, causal, *scalars)
    return gradients


def _record(q: Any, k: Any, v: Any, mask: Any, seed: Any, *scalars: Any) -> Recorded:
    refuse_gradient("scaled_dot_product_attention", [mask])
    output = torch.ops.tsuba.attend(q, k, v, mask, seed, *scalars)

    def backward(dout: Any, dlog_sum_exp: Any, mask: Any, seed: Any, *arrays: Any) -> Any:
        return torch.ops.tsuba.attend_backward([*arrays, dout], dlog_sum_exp, mask, seed, *scalars)

    return output, (mask, seed, q, k, v, *output), backward


def _split(x: Tensor, *heads: int) -> Sequence[Tensor]:
    """Views of `[batch, heads, tokens, size]`."""
    every = x.unflatten(2, (sum(heads), x.shape[2] // sum(heads))).transpose(1, 2)
    return list(every.split_with_sizes(heads, 1))


def _attend_fused(qkv: Tensor, heads: int, key_heads: int, causal: bool, scale: float) -> tuple[Tensor, Tensor]:
    q, k, v = _split(qkv, heads, key_heads, key_heads)
    out, log_sum_exp = qkv.new_empty(*qkv.shape[:2], heads * q.shape[3]), q.new_empty(q.shape[:3], dtype=torch.float32)
    _launch("", (q, k, v, *_split(out, heads), log_sum_exp), None, None, 0.0, causal, scale)
    return out, log_sum_exp


def _attend_fused_backward(
    qkv: Tensor, out: Tensor, log_sum_exp: Tensor, dout: Tensor, heads: int, key_heads: int, causal: bool, scale: float
) -> Tensor:
    dqkv, parts = qkv.new_empty(qkv.shape), (heads, key_heads, key_heads)
    arrays = *_split(qkv, *parts), *_split(out, heads), log_sum_exp, *_split(dout, heads), None, *_split(dqkv, *parts)
    _launch("Backward", arrays, None, None, 0.0, causal, scale, torch.are_deterministic_algorithms_enabled())
    return dqkv


def _record_fused(qkv: Any, *scalars: Any) -> Recorded:
    output = torch.ops.tsuba.attend_fused(qkv, *scalars)
    return (
        output,
        (qkv, *output),
        lambda dout, _, *saved: [torch.ops.tsuba.attend_fused_backward(*saved, dout, *scalars)],
    )


def _define(body: Function, record: Callable[..., Recorded] | None = None) -> None:
    name = f"tsuba::{body.__name__.removeprefix('_')}"
    register(name, body, signature(body, eval_str=True), (), None, _WAY)
    if record:
        on_gradient(name, recorder("attention", record))


_define(_attend, _record)
_define(_attend_backward)
_define(_attend_fused, _record_fused)
_define(_attend_fused_backward)
