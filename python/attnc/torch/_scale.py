"""Gives a scale to the kernels as a tensor, so that a new one needs no new program."""

import functools
import math

import torch
from torch import Tensor

from ._signature import lse_dtype


def is_default(scale: float | None, q: Tensor) -> bool:
    """Models pass the default too, and may round it in another way."""
    return scale is None or math.isclose(scale, q.shape[3] ** -0.5, rel_tol=2**-51)


def _fill(scale: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    if not math.isfinite(scale):
        raise ValueError(f"scale is {scale}, but must be finite")
    return torch.full((), scale, dtype=lse_dtype(dtype), device=device)


@functools.lru_cache(maxsize=256)
def _remember(scale: float, dtype: torch.dtype, device: torch.device, stream: int) -> Tensor:
    """Another stream could read the tensor before it is filled, or after it is freed."""
    return _fill(scale, dtype, device)


def hold_scale(scale: float, q: Tensor) -> Tensor:
    if not q.is_cuda:
        return _remember(scale, q.dtype, q.device, 0)
    # A graph would outlive the cache's entry.
    if torch.cuda.is_current_stream_capturing():
        return _fill(scale, q.dtype, q.device)
    return _remember(scale, q.dtype, q.device, torch._C._cuda_getCurrentRawStream(q.get_device()))
