"""Attention for PyTorch: a drop-in function, modules, and helpers for a split sequence."""

from ._attention import scaled_dot_product_attention
from ._batches import restore_sequence, split_batch, split_sequence
from ._modules import DilatedAttention, FlashAttention

__all__ = [
    "DilatedAttention",
    "FlashAttention",
    "restore_sequence",
    "scaled_dot_product_attention",
    "split_batch",
    "split_sequence",
]
