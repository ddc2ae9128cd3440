"""Compiles the programs of a model without running them."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

# That of the innermost block comes last. Autograd has threads of its own, so all threads share it.
_targets: list[str] = []


@contextlib.contextmanager
def compile_ahead(device: str | torch.device) -> Iterator[None]:
    """Inside, attention on meta tensors compiles what it would run on such a device.

    The programs go to the cache, and serve any batch size and length.
    """
    target = torch.device(device).type
    if target not in ("cpu", "cuda"):
        raise ValueError(f"device must be a CPU or a CUDA device, but is {device!r}")
    _targets.append(target)
    try:
        yield
    finally:
        _targets.pop()


def is_ahead(x: Tensor) -> bool:
    """The fake tensors of a tracer are of a subclass."""
    return bool(_targets) and type(x) in (Tensor, torch.nn.Parameter) and x.is_meta


def find_target(x: Tensor) -> str:
    return _targets[-1] if x.is_meta else x.device.type
