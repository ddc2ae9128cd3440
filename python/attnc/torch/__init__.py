"""Attention for PyTorch: a drop-in function, modules, and helpers for a split sequence."""

from ._ahead import compile_ahead
from ._attention import scaled_dot_product_attention
from ._batches import restore_sequence, split_batch, split_sequence
from ._flex import flex_attention
from ._modules import DilatedAttention, FlashAttention
from ._routing import route_attention

__all__ = [
    "DilatedAttention",
    "FlashAttention",
    "compile_ahead",
    "flex_attention",
    "restore_sequence",
    "route_attention",
    "scaled_dot_product_attention",
    "split_batch",
    "split_sequence",
]
