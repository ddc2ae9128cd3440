"""Dense and ragged batches."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ._attend import Descale, Storage, Variant, attend, expect_dims, read_indices, read_scales

_Window = Sequence[int | None] | None


def _attend(
    q: Tensor, k: Tensor, v: Tensor, variant: Variant, storage: Storage, return_attn_probs: bool
) -> tuple[Tensor, Tensor]:
    if return_attn_probs and variant.dropout_p:
        raise NotImplementedError(
            "return_attn_probs with a dropout_p is not supported: attnc forms no attention weights"
        )
    return attend(q, k, v, variant, storage)


def _unpack(name: str, packed: Tensor, count: int) -> Sequence[Tensor]:
    if packed.dim() < 4 or packed.size(-3) != count:
        raise ValueError(
            f"{name} must end in ({count}, heads, head size), but is {tuple(packed.shape)}"
        )
    return packed.unbind(-3)


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    q_descale: Descale = None,
    k_descale: Descale = None,
    v_descale: Descale = None,
) -> Any:
    """Attention on `(batch, tokens, heads, head size)`. Masks align to the last key.

    With `return_attn_probs` the result is `(out, lse, None)`, where `lse` is `(batch, heads,
    tokens)`. For the descales, see `flash_attn_with_kvcache`.
    """
    expect_dims("batch, tokens, heads, head size", q=q, k=k, v=v)
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    k_scales, v_scales = read_scales(k, q.size(0), k_descale, v_descale)
    storage = Storage(k_scales=k_scales, v_scales=v_scales)
    out, lse = _attend(q, k, v, Variant(*options, q_descale=q_descale), storage, return_attn_probs)
    return (out, lse, None) if return_attn_probs else out


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int | None = None,
    max_seqlen_k: int | None = None,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
    *,
    seqused_k: Tensor | None = None,
    q_descale: Descale = None,
    k_descale: Descale = None,
    v_descale: Descale = None,
    s_aux: Tensor | None = None,
    out: Tensor | None = None,
    return_softmax_lse: bool = False,
) -> Any:
    """Attention on `(tokens, heads, head size)`, where `cu_seqlens_*` delimit the sequences.

    The longest lengths are not needed. `lse` is `(heads, tokens)`.

    Args:
        block_table: `(sequences, pages)`. `k` and `v` are then pools of `(pages, page size, heads,
            head size)` with any strides, and there is no gradient.
        seqused_k: how many keys each sequence has, if not all that `cu_seqlens_k` gives it.
        q_descale: see `flash_attn_with_kvcache`.
        k_descale: likewise.
        v_descale: likewise.
        s_aux: a sink for each head.
        out: receives the result.
        return_softmax_lse: makes the result `(out, lse)`.
    """
    expect_dims("tokens, heads, head size", q=q)
    count = cu_seqlens_q.size(0) - 1
    query_offsets = read_indices("cu_seqlens_q", cu_seqlens_q, count + 1)
    offsets = (
        None if cu_seqlens_k is None else read_indices("cu_seqlens_k", cu_seqlens_k, count + 1)
    )
    lengths = None if seqused_k is None else read_indices("seqused_k", seqused_k, count)
    if block_table is None:
        expect_dims("tokens, heads, head size", k=k, v=v)
        if offsets is None:
            raise ValueError("cu_seqlens_k is needed without a block_table")
    else:
        expect_dims("pages, page size, heads, head size", k=k, v=v)
        block_table = read_indices("block_table", block_table, count, dims=2)
        if lengths is None:
            if offsets is None:
                raise ValueError("a block_table needs seqused_k or cu_seqlens_k")
            lengths = offsets.diff()
        offsets = None
    scales = read_scales(k, count, k_descale, v_descale)
    storage = Storage(query_offsets, offsets, lengths, block_table, *scales)
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    variant = Variant(*options, s_aux, q_descale=q_descale)
    result, lse = _attend(q, k, v, variant, storage, return_attn_probs)
    if out is not None:
        result = out.copy_(result)
    if return_attn_probs:
        return result, lse, None
    return (result, lse) if return_softmax_lse else result


def flash_attn_qkvpacked_func(qkv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """`flash_attn_func` on `(batch, tokens, 3, heads, head size)`."""
    q, k, v = _unpack("qkv", qkv, 3)
    return flash_attn_func(q, k, v, *arguments, **keywords)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """`flash_attn_func`, with `kv` as `(batch, tokens, 2, heads, head size)`."""
    k, v = _unpack("kv", kv, 2)
    return flash_attn_func(q, k, v, *arguments, **keywords)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int | None = None, *arguments: Any, **keywords: Any
) -> Any:
    """`flash_attn_varlen_func` on `(tokens, 3, heads, head size)`."""
    q, k, v = _unpack("qkv", qkv, 3)
    lengths = cu_seqlens, cu_seqlens, max_seqlen, max_seqlen
    return flash_attn_varlen_func(q, k, v, *lengths, *arguments, **keywords)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """`flash_attn_varlen_func`, with `kv` as `(tokens, 2, heads, head size)`."""
    k, v = _unpack("kv", kv, 2)
    return flash_attn_varlen_func(q, k, v, *arguments, **keywords)
