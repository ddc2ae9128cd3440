"""The kinds of tensor that a call takes and returns."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _dlpack
from ._library import Shape
from ._view import View


def _is_torch(value: object) -> bool:
    # Nobody holds a PyTorch tensor without having imported it.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def view_of(value: Any, name: str) -> View:
    if isinstance(value, np.ndarray | np.generic):
        return View.of(np.asarray(value))
    if not hasattr(value, "__dlpack__"):
        raise TypeError(
            f"{name} is of type {type(value).__name__}, not an array or a DLPack tensor"
        )
    scope: Any = contextlib.nullcontext()
    if _is_torch(value):
        if value.is_neg() or type(value) is not sys.modules["torch"].Tensor:
            value = _unwrap_torch(value, name)
        if value.is_cuda:
            # PyTorch exports from its current GPU only.
            scope = sys.modules["torch"].cuda.device(value.device)
    with scope:
        return _dlpack.borrow(value)


def _unwrap_torch(value: Any, name: str) -> Any:
    """DLPack would export what is stored, which is not always what the tensor stands for."""
    if hasattr(value, "__tensor_flatten__"):
        raise TypeError(f"{name} is a {type(value).__name__}, which has no memory of its own")
    return value.resolve_neg()


def new_result(
    arguments: Sequence[Any], shape: Shape, dtype: np.dtype[Any], gpu: int | None
) -> Any:
    """Returns a PyTorch tensor if an argument is one, and otherwise a NumPy array."""
    if any(map(_is_torch, arguments)):
        torch = sys.modules["torch"]
        device = "cpu" if gpu is None else f"cuda:{gpu}"
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=device)
    if gpu is not None:
        raise TypeError("results on a GPU are allocated for PyTorch only; pass them as `out`")
    return np.empty(shape, dtype)
