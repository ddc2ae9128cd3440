"""The op `attnc::update_pages`, which writes new keys and values into their pools in place."""

import functools
from typing import Any

import torch
from torch import Tensor

from .._library import Entry
from .._writer import TensorSpec, write_page_updates
from ._native import launch
from ._prepared import Layout, PreparedCall, compile_main
from ._signature import describe_open


@functools.cache
def _compile(specs: tuple[tuple[str, TensorSpec], ...], device_type: str) -> Entry:
    return compile_main(write_page_updates(dict(specs)), device_type, "a write to pages")


@functools.lru_cache(maxsize=256)
def _prepare(layouts: tuple[tuple[str, Layout], ...]) -> PreparedCall:
    """Apart from heads and their sizes, all extents are dynamic, and the program compares them."""
    specs, device = [], layouts[0][1][2]
    for name, (shape, dtype, place) in layouts:
        if place != device:
            raise RuntimeError(f"cache_seqlens is on {device}, but {name} is on {place}")
        specs.append((name, describe_open(shape, dtype, (1, 3) if len(shape) == 4 else ())))
    entry = _compile(tuple(specs), device.type)
    return PreparedCall(entry, entry.extents([shape for _, (shape, *_) in layouts]), None)


def _run(starts: Tensor, pages: Tensor, offsets: Tensor | None, *sides: Any) -> None:
    tensors = {"starts": starts, "table": pages if pages.dim() == 2 else pages.unsqueeze(1)}
    if offsets is not None:
        tensors["offsets"] = offsets
    results = []
    for name, (pool, rows, head_scales, token_scales) in ("k", sides[:4]), ("v", sides[4:]):
        if pool is None:
            continue
        results.append(pool.transpose(1, 2))
        tensors[f"{name}_pool"] = results[-1]
        tensors[name] = (rows if offsets is None else rows.unsqueeze(0)).transpose(1, 2)
        if head_scales is not None and rows.dtype != pool.dtype:
            tensors[f"{name}_head_scales"] = head_scales
        if token_scales is not None:
            if rows.dtype == pool.dtype:
                raise ValueError(f"{name} is quantised already, so its scales cannot be found")
            results.append(token_scales)
            tensors[f"{name}_token_scales"] = token_scales
    layouts = tuple([(name, (x.shape, x.dtype, x.device)) for name, x in tensors.items()])
    launch(_prepare(layouts), [*tensors.values(), *results])


_SIDE = (
    "Tensor({0}!)? {0}_pool, Tensor? {0}, Tensor? {0}_head_scales, Tensor({1}!)? {0}_token_scales"
)
_library: Any = torch.library.Library("attnc", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define(
    "update_pages(Tensor starts, Tensor pages, Tensor? offsets, "
    f"{_SIDE.format('k', 'a')}, {_SIDE.format('v', 'b')}) -> ()"
)
_library.impl("update_pages", _run, "CPU")
_library.impl("update_pages", _run, "CUDA")
torch.library.register_fake("attnc::update_pages", lambda *_: None, lib=_library)


def update_pages(
    k_pool: Tensor,
    v_pool: Tensor | None,
    k: Tensor,
    v: Tensor | None,
    starts: Tensor,
    pages: Tensor,
    offsets: Tensor | None,
    k_scales: Tensor | None,
    v_scales: Tensor | None,
) -> None:
    """Pools and rows have their tokens before their heads. The rest is as for attention's op."""
    sides: list[Tensor | None] = []
    for pool, rows, scales in (k_pool, k, k_scales), (v_pool, v, v_scales):
        scales = None if pool is None else scales
        is_by_token = scales is not None and scales.dim() == 3
        sides += pool, rows, None if is_by_token else scales, scales if is_by_token else None
    torch.ops.attnc.update_pages(starts, pages, offsets, *sides)
