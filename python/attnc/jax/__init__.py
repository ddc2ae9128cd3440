"""Attention for JAX. `dot_product_attention` stands in for the one of `jax.nn`."""

from ._attention import dot_product_attention

__all__ = ["dot_product_attention"]
