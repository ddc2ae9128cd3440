"""Importing this module registers the attention back end `"attnc"` with Hugging Face Diffusers."""

from typing import Any

import torch
import torch.distributed as dist
from diffusers.models import attention_dispatch
from torch import Tensor
from torch.nn.functional import pad

from .torch import restore_sequence, scaled_dot_product_attention, split_sequence

__all__: list[str] = []

_NAME = "attnc"
_STRATEGIES = {"ring": "ring", "ulysses": "all_to_all"}


def _add_name() -> Any:
    """Diffusers takes only the members of its enum."""
    names: Any = attention_dispatch.AttentionBackendName
    member = str.__new__(names, _NAME)
    member._name_, member._value_ = _NAME.upper(), _NAME
    names._member_map_[member._name_] = names._value2member_map_[_NAME] = member
    names._member_names_.append(member._name_)
    return member


def _count_rows(q: Tensor, k: Tensor, config: Any) -> Tensor:
    """Returns each rank's numbers of queries and keys, on the host."""
    own, mesh = torch.tensor([[q.size(2), k.size(2)]], device="cpu"), config._flattened_mesh
    if not (config.ring_anything or config.ulysses_anything):
        return own.expand(mesh.size(), 2)
    counts = own.new_empty(mesh.size(), 2, device=q.device)
    dist.all_gather_into_tensor(counts, own.to(q.device), group=mesh.get_group())
    return counts.cpu()


def _pad_rows(x: Tensor, length: int) -> Tensor:
    return x if x.size(2) == length else pad(x, (0, 0, 0, length - x.size(2)))


def _localize_mask(mask: Tensor, counts: Tensor, mesh: Any) -> Tensor:
    """Returns this rank's rows against all keys. Each rank's part is padded to the longest."""
    rank, (queries, keys) = mesh.get_local_rank(), counts.T.tolist()
    if mask.size(2) == sum(queries) > 1:
        mask = mask.narrow(2, sum(queries[:rank]), queries[rank])
    if mask.size(3) == sum(keys):
        parts = [pad(part, (0, max(keys) - part.size(3))) for part in torch.split(mask, keys, 3)]
        mask = torch.cat(parts, 3)
    elif mask.size(2) == 1 and mask.size(3) == keys[rank]:
        mask = pad(mask, (0, max(keys) - keys[rank]))
        mask = restore_sequence(mask, mesh, seq_len=len(keys) * max(keys), dim=3)
    elif mask.size(3) != 1:
        raise ValueError(f"attn_mask has the shape {tuple(mask.shape)}, but {sum(keys)} keys exist")
    return mask if mask.size(2) == 1 else _pad_rows(mask, max(queries))


def _attend_on_ranks(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, config: Any, **keywords: Any
) -> tuple[Tensor, Tensor]:
    counts, mesh = _count_rows(q, k, config), config._mesh[tuple(_STRATEGIES)]
    rows, (queries, keys) = q.size(2), counts.amax(0).tolist()
    if mask is not None:
        mask = _localize_mask(mask[(None,) * (4 - mask.dim())], counts, config._flattened_mesh)
    if (counts != counts[0]).any():
        if keywords["is_causal"] and not torch.equal(counts[:, 0], counts[:, 1]):
            raise NotImplementedError("is_causal needs as many keys as queries on uneven ranks")
        # Padding has the id -1.
        ids = (torch.arange(keys, device="cpu") < counts[:, 1:]).flatten().int() - 1
        key_ids = split_sequence(ids.to(q.device), mesh, dim=0)
        keywords["documents"] = key_ids.new_zeros(queries), key_ids
    out, lse = scaled_dot_product_attention(
        _pad_rows(q, queries),
        _pad_rows(k, keys),
        _pad_rows(v, keys),
        mask,
        mesh=mesh,
        seq_len=(mesh.size() * queries, mesh.size() * keys),
        strategy=_STRATEGIES,
        return_lse=True,
        **keywords,
    )
    return out[:, :, :rows], lse[:, :, :rows]


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    _parallel_config: Any = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """The tensors are `[B, S, H, D]`. A mask of two dimensions may be one of padding."""
    q, k, v = (x.transpose(1, 2) for x in (query, key, value))
    config = _parallel_config and _parallel_config.context_parallel_config
    is_flat = attn_mask is not None and attn_mask.dim() == 2 and len(attn_mask) == len(q)
    mask = attn_mask[:, None, None] if is_flat and attn_mask is not None else attn_mask
    keywords: dict[str, Any] = {"dropout_p": dropout_p, "is_causal": is_causal, "scale": scale}
    keywords["enable_gqa"] = enable_gqa
    if config is None:
        out, lse = scaled_dot_product_attention(q, k, v, mask, return_lse=True, **keywords)
    else:
        out, lse = _attend_on_ranks(q, k, v, mask, config, **keywords)
    return (out.transpose(1, 2), lse.transpose(1, 2)) if return_lse else out.transpose(1, 2)


attention_dispatch._AttentionBackendRegistry.register(_add_name(), supports_context_parallel=True)(
    _attend
)
