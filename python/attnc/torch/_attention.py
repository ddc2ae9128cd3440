"""The drop-in replacement for PyTorch's scaled_dot_product_attention."""

from typing import Any, Literal, TypedDict, Unpack, overload

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.nn.attention.bias import CausalBias, CausalVariant

from ._attend import BlockSize, Dilation, Documents, Settings, Window, attend
from ._distributed import Lengths, Parallel, pair
from ._operands import Operands
from ._repeat import try_repeat
from ._sharding import Strategy


class _Keywords(TypedDict, total=False):
    window: Window | None
    bottom_right: bool
    documents: Documents | None
    key_lengths: Tensor | None
    key_blocks: Tensor | None
    block_size: BlockSize | None
    dilation: Dilation | None
    softcap: float | None
    sinks: Tensor | None
    deterministic: bool
    strategy: Strategy
    mesh: DeviceMesh | None
    layout: str | None
    seq_len: Lengths | None


@overload
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    return_lse: Literal[False] = False,
    **keywords: Unpack[_Keywords],
) -> Tensor: ...


@overload
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    return_lse: Literal[True],
    **keywords: Unpack[_Keywords],
) -> tuple[Tensor, Tensor]: ...


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    window: Window | None = None,
    bottom_right: bool = False,
    documents: Documents | None = None,
    key_lengths: Tensor | None = None,
    key_blocks: Tensor | None = None,
    block_size: BlockSize | None = None,
    dilation: Dilation | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    deterministic: bool = False,
    strategy: Strategy = "auto",
    mesh: DeviceMesh | None = None,
    layout: str | None = None,
    seq_len: Lengths | None = None,
    return_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Takes the arguments of PyTorch's function, as tensors or DTensors. All masks hold together.

    Args:
        window: `(left, right)`: query i sees the keys from i - left to i + right. None or -1
            leaves a side open.
        bottom_right: aligns `is_causal` and `window` to the last key, as after a cache.
        documents: integer ids `[..., L]`, or a pair for the queries and the keys. A query sees
            the keys with its id, and a negative id is padding.
        key_lengths: for each batch entry, how many of the keys exist. `bottom_right` aligns to it.
        key_blocks: integers `[B or 1, 1 or G or H, ceil(L / R), K]`. Query i sees key j only if
            `j // C` is in list `i // R`. Entries are distinct, and -1 is none.
        block_size: `(R, C)`, for `key_blocks`.
        dilation: LongNet's branches, as `(segment, rate)` pairs.
        softcap: scores become `softcap * tanh(score / softcap)`. 0 means none.
        sinks: one more logit for each head, `[H]`, that has no value.
        deterministic: gives the same bits on every run, and for a batch entry whatever else is in
            its batch.
        strategy: how a split sequence is handled: "auto", "ring", "all_gather", "all_to_all" or
            "split_kv", or one of them for each name of a mesh dimension.
        mesh: the tensors are this rank's part of a sequence that is split over all of this mesh.
        layout: which part that is: "contiguous" (the default), "zigzag", "striped", "striped 64",
            "weights [3, 1]", or the `layout` that split_batch returned.
        seq_len: the length of the whole sequence, or those of the queries and the keys.
        return_lse: also returns the logarithm of the softmax denominator, which is differentiable.
    """
    is_alone = mesh is None and layout is None and seq_len is None and strategy == "auto"
    if attn_mask is not None and isinstance(attn_mask, CausalBias):
        if is_causal:
            raise ValueError("a CausalBias and is_causal exclude each other")
        bottom_right = attn_mask.variant == CausalVariant.LOWER_RIGHT
        attn_mask, is_causal = None, True
    ids = (None, None) if documents is None else pair(documents)
    operands: Any = query, key, value, attn_mask, sinks, *ids, key_lengths, key_blocks
    masks = (
        bottom_right,
        window,
        tuple(dilation) if isinstance(dilation, list) and dilation else dilation,
    )
    settings = is_causal, scale, *masks, softcap or None, dropout_p, deterministic, block_size
    results = None
    if is_alone and not torch.compiler.is_compiling():
        results = try_repeat(operands, enable_gqa, settings)
    if results is None:
        parallel = None if is_alone else Parallel(strategy, mesh, layout, seq_len)
        results = attend(Operands(*operands), enable_gqa, Settings(*settings), parallel)
    out, lse = results
    return (out, lse) if return_lse else out
