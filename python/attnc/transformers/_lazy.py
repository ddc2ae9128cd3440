"""An object that turns into a tensor when code computes with it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


class LazyTensor:
    """Tells its shape, type and device for free. Everything else is asked of `materialize()`."""

    requires_grad = False

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> None:
        self.shape, self.ndim = torch.Size(shape), len(shape)
        self.dtype, self.device = dtype, device

    def materialize(self) -> Tensor:
        raise NotImplementedError

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def contiguous(self) -> "LazyTensor":
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(name)
        return getattr(self.materialize(), name)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        arguments, keywords = tree_map_only(
            LazyTensor, lambda lazy: lazy.materialize(), (arguments, keywords or {})
        )
        return function(*arguments, **keywords)


def _delegate(name: str) -> None:
    def method(self: LazyTensor, *arguments: Any) -> Any:
        return getattr(self.materialize(), name)(*arguments)

    setattr(LazyTensor, name, method)


# Python looks operators up on the class, so `__getattr__` never sees them.
for _name in "add sub mul truediv and or xor pow".split():  # noqa: SIM905
    _delegate(f"__{_name}__")
    _delegate(f"__r{_name}__")
for _name in "eq ne lt le gt ge neg invert abs getitem setitem len".split():  # noqa: SIM905
    _delegate(f"__{_name}__")
