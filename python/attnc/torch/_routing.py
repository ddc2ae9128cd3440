"""Sends PyTorch's own scaled_dot_product_attention to ours, for code that cannot be changed."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from ._attention import scaled_dot_product_attention


class _Route:
    """The dispatcher has our kernels for as long as anyone is inside a block."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.blocks = 0
        self.library: Any = None
        self.had_fast_path = True

    def enter(self) -> None:
        with self.lock:
            if self.blocks == 0:
                self.library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
                for key in "AutogradCPU", "AutogradCUDA", "CPU", "CUDA":
                    self.library.impl(
                        "scaled_dot_product_attention", scaled_dot_product_attention, key
                    )
                # That path of nn.MultiheadAttention has its own attention.
                self.had_fast_path = torch.backends.mha.get_fastpath_enabled()
                torch.backends.mha.set_fastpath_enabled(False)
            self.blocks += 1

    def leave(self) -> None:
        with self.lock:
            self.blocks -= 1
            if self.blocks == 0:
                self.library._destroy()
                torch.backends.mha.set_fastpath_enabled(self.had_fast_path)


_route = _Route()


@contextlib.contextmanager
def route_attention() -> Iterator[None]:
    """Inside, attnc computes PyTorch's `scaled_dot_product_attention`, on all threads.

    That includes `nn.MultiheadAttention` with `need_weights=False`, and so the layers of
    `nn.Transformer`. With checkpointing, the backward pass belongs in the block too.
    """
    _route.enter()
    try:
        yield
    finally:
        _route.leave()
