"""FlexAttention's function. `_trace` records the user's functions, and `_regions` writes them."""

from ._attention import flex_attention

__all__ = ["flex_attention"]
