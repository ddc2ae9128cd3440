"""The arguments of the op `attnc::attention`, which the dispatcher passes by position."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._writer import OFFSETS, Attributes

# Under PyTorch's tracers, these integers may be symbols.
Sizes = tuple[int, ...] | list[int]
_NAMED_ALIKE = (
    *("sinks", "query_ids", "key_ids", "key_lengths", "seed", *OFFSETS),
    *("query_offsets", "key_offsets", "pages", "key_blocks"),
)


class Inputs(NamedTuple):
    """New ones come last, since exported programs pass them by position too."""

    query: Tensor
    key: Tensor
    value: Tensor
    causal: bool = False
    scale: float | None = None
    mask: Tensor | None = None
    sinks: Tensor | None = None
    query_ids: Tensor | None = None
    key_ids: Tensor | None = None
    seed: Tensor | None = None
    bottom_right: bool = False
    window: Sequence[int] = ()
    dilation: Sequence[int] = ()
    softcap: float | None = None
    dropout: float = 0.0
    # See `_sharding.encode`. It is empty for a call without a mesh.
    sharding: str = ""
    # On a mesh: the global B, H, G, Sq and Sk, and then the global shape of the mask.
    whole: Sizes = ()
    key_lengths: Tensor | None = None
    # On a mesh: one of `_writer.OFFSETS`, which stay on the host.
    offsets: Tensor | None = None
    layout_offsets: Tensor | None = None
    deterministic: bool = False
    # The IR of `score` and `where`, for captures whose extents are all dynamic.
    regions: str = ""
    captures: Sequence[Tensor] | None = None
    query_offsets: Tensor | None = None
    key_offsets: Tensor | None = None
    # A table, or one page for each sequence.
    pages: Tensor | None = None
    # By sequence and head, or for each token.
    k_scales: Tensor | None = None
    v_scales: Tensor | None = None
    key_blocks: Tensor | None = None
    # R and C, and then the heads of the whole `key_blocks`.
    block_size: Sequence[int] = ()
    # Whether the second result is a stack of `lse` and the largest scores.
    maxima: bool = False
    eight_bit_products: bool = False

    def name_tensors(self, saved: dict[str, Tensor], mask_name: str) -> dict[str, Tensor]:
        """Returns the arguments of the op's program, by their names in `_writer`."""
        if (self.query_ids is None) != (self.key_ids is None):
            raise ValueError("query_ids and key_ids must both be given if one is")
        tensors = {"q": self.query, "k": self.key, "v": self.value, **saved}
        if self.mask is not None:
            tensors[mask_name] = self.mask
        for name in _NAMED_ALIKE:
            if (tensor := getattr(self, name)) is not None:
                tensors[name] = tensor
        tensors |= {f"capture{index}": x for index, x in enumerate(self.captures or ())}
        for name, scales in ("k", self.k_scales), ("v", self.v_scales):
            if scales is not None:
                tensors[f"{name}_{'token' if scales.dim() == 3 else 'head'}_scales"] = scales
        return tensors

    def list_attributes(self, scale: float | None, may_vary: bool) -> Attributes:
        """`may_vary` says that the op's bits could differ from run to run."""
        return Attributes(
            causal=self.causal,
            scale=scale,
            bottom_right=self.bottom_right,
            window=tuple(self.window),
            dilation=tuple(self.dilation),
            softcap=self.softcap,
            dropout=self.dropout,
            block_size=tuple(self.block_size[:2]),
            deterministic=self.deterministic
            or (may_vary and torch.are_deterministic_algorithms_enabled()),
            eight_bit_products=self.eight_bit_products,
        )


CAPTURES = Inputs._fields.index("captures")
# The gradients that the backward op can give before those of the captures, with their inputs.
GRADIENTS = {"dq": "query", "dk": "key", "dv": "value", "dbias": "mask", "dsinks": "sinks"}


def name_gradients(wanted: Sequence[bool]) -> list[str]:
    """`wanted` is the backward op's."""
    captures = (f"dcapture{index}" for index in range(len(wanted) - len(GRADIENTS)))
    return list(compress([*GRADIENTS, *captures], wanted))


def flatten(inputs: Sequence[Any]) -> Sequence[Any]:
    """Moves the captures to the end, since autograd does not look into a list."""
    if len(inputs) <= CAPTURES or not inputs[CAPTURES]:
        return inputs
    return *Inputs(*inputs)._replace(captures=None), *inputs[CAPTURES]


def unflatten(flat: Sequence[Any]) -> Sequence[Any]:
    count = len(Inputs._fields)
    return (
        Inputs(*flat[:count])._replace(captures=list(flat[count:])) if len(flat) > count else flat
    )


_SCHEMA_TYPES: dict[object, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    bool: "bool",
    float: "float",
    float | None: "float?",
    str: "str",
    Sequence[int]: "int[]",
    Sequence[Tensor] | None: "Tensor[]?",
    Sizes: "SymInt[]",
}


def spell_inputs() -> str:
    """Returns them as the parameters of a schema."""
    defaults = {
        name: "=" + repr(value).replace("()", "[]").replace("'", '"')
        for name, value in Inputs._field_defaults.items()
    }
    return ", ".join(
        f"{_SCHEMA_TYPES[kind]} {name}{defaults.get(name, '')}"
        for name, kind in Inputs.__annotations__.items()
    )
