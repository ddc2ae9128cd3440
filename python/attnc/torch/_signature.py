"""The program for one kind of call. Batch size and lengths are left dynamic."""

from typing import NamedTuple

import torch

from .._writer import OFFSETS, Attributes, TensorSpec, primal, write_attention
from ._sharding import SEQUENCE, Sharding, name_axis, spell_mesh, spell_sharding

_SPLIT_LIKE_Q = "q", "out", "lse"


def lse_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


class Signature(NamedTuple):
    """All that a program depends on."""

    dtype: torch.dtype
    heads: int
    kv_heads: int
    head_size: int
    value_size: int
    # Whether each dimension of the mask is a static 1.
    broadcast: tuple[bool, ...]
    # Whether the bias has the type of lse, and not that of the queries.
    has_wide_bias: bool
    attributes: Attributes
    sharding: Sharding | None
    arguments: tuple[str, ...]
    results: tuple[str, ...]

    def shape_of(
        self, name: str, batch: int, queries: int, keys: int, offsets: int
    ) -> tuple[int, ...]:
        if name in OFFSETS:
            return (offsets,)
        scores = batch, self.heads, queries, keys
        if primal(name) in ("bias", "allow"):
            return tuple(1 if one else n for one, n in zip(self.broadcast, scores, strict=True))
        return {
            "q": (batch, self.heads, queries, self.head_size),
            "k": (batch, self.kv_heads, keys, self.head_size),
            "v": (batch, self.kv_heads, keys, self.value_size),
            "out": (batch, self.heads, queries, self.value_size),
            "lse": (batch, self.heads, queries),
            "query_ids": (batch, queries),
            "key_ids": (batch, keys),
            "key_lengths": (batch,),
            "sinks": (self.heads,),
            "seed": (),
            "scale": (),
        }[primal(name)]

    def dtype_of(self, name: str) -> torch.dtype:
        return {
            "lse": lse_dtype(self.dtype),
            "bias": lse_dtype(self.dtype) if self.has_wide_bias else self.dtype,
            "scale": lse_dtype(self.dtype),
            "allow": torch.bool,
            "query_ids": torch.int32,
            "key_ids": torch.int32,
            "key_lengths": torch.int32,
            **dict.fromkeys(OFFSETS, torch.int32),
            "sinks": torch.float32,
            "seed": torch.int64,
        }.get(primal(name), self.dtype)

    def _describe(self, name: str) -> TensorSpec:
        shape = [None if extent < 0 else extent for extent in self.shape_of(name, -1, -1, -1, -1)]
        spec = TensorSpec(shape, str(self.dtype_of(name)).removeprefix("torch."))
        if (sharding := self.sharding) is None:
            return spec
        dims = sharding.stored.get("q" if name in _SPLIT_LIKE_Q else name, ())
        sequence_dim = 1 if name.endswith("_ids") else SEQUENCE
        stored, working = spell_sharding(dims, len(shape), sharding.stored_layout, sequence_dim), ""
        if sharding.working is not None and name in _SPLIT_LIKE_Q:
            working = spell_sharding(
                sharding.working, len(shape), sharding.working_layout, SEQUENCE
            )
        return spec._replace(sharding=stored, working_sharding=working)

    def write_program(self) -> str:
        strategies = enumerate(self.sharding.strategies if self.sharding else ())
        return write_attention(
            tensors={n: self._describe(n) for n in map(primal, (*self.arguments, "out", "lse"))},
            arguments=self.arguments,
            results=self.results,
            attributes=self.attributes._replace(
                strategies=[(name_axis(axis), strategy) for axis, strategy in strategies]
            ),
            mesh=spell_mesh(self.sharding.sizes) if self.sharding else "",
        )
