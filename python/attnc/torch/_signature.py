"""The program for one kind of call. Batch size and lengths are left dynamic."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .._writer import OFFSETS, Attributes, TensorSpec, primal, write_attention
from ._sharding import SEQUENCE, Sharding, name_axis, spell_mesh, spell_sharding

_SPLIT_LIKE_Q = "q", "out", "lse", "maxima"


def lse_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def describe_open(
    shape: Sequence[int], dtype: torch.dtype, static: Sequence[int] = ()
) -> TensorSpec:
    """All extents are dynamic but those of the `static` dimensions."""
    extents = tuple(extent if dim in static else None for dim, extent in enumerate(shape))
    return TensorSpec(extents, str(dtype).removeprefix("torch."))


class Extents(NamedTuple):
    """What may change from one call of a program to the next. The default stands for any."""

    batch: int = -1
    queries: int = -1
    # With pages, those of one.
    keys: int = -1
    offsets: int = -1
    sequences: int = -1
    pages: int = -1
    table_width: int = -1
    # Of a list in `key_blocks`.
    entries: int = -1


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
    # That of K and V.
    stored: torch.dtype
    # It is None without pages, and -1 if each sequence has one page of any size.
    page_size: int | None
    # Those of `key_blocks`, if there are any.
    list_heads: int
    id_types: tuple[tuple[str, torch.dtype], ...]
    regions: str
    captures: tuple[TensorSpec, ...]

    def shape_of(self, name: str, extents: Extents) -> tuple[int, ...]:
        batch, queries, keys, offsets, sequences, pages, table_width, entries = extents
        if name in OFFSETS:
            return (offsets,)
        rows = batch, self.kv_heads, keys
        if self.page_size is not None:
            rows = pages, self.kv_heads, keys if self.page_size < 0 else self.page_size
        if name.endswith("_scales"):
            return rows if "token" in name else (sequences, self.kv_heads)
        if name.endswith("_offsets"):
            return (sequences + 1 if sequences >= 0 else -1,)
        if name == "key_blocks":
            lists = -1 if queries < 0 else -(-queries // self.attributes.block_size[0])
            return batch, self.list_heads, lists, entries
        scores = batch, self.heads, queries, keys
        if primal(name) in ("bias", "allow"):
            return tuple(1 if one else n for one, n in zip(self.broadcast, scores, strict=True))
        return {
            "q": (batch, self.heads, queries, self.head_size),
            "k": (*rows, self.head_size),
            "v": (*rows, self.value_size),
            "out": (batch, self.heads, queries, self.value_size),
            "lse": (batch, self.heads, queries),
            "maxima": (batch, self.heads, queries),
            "query_ids": (batch, queries),
            "key_ids": (batch, keys),
            "pages": (sequences, 1 if self.page_size == -1 else table_width),
            "key_lengths": (sequences,),
            "sinks": (self.heads,),
            "seed": (),
            "scale": (),
        }[primal(name)]

    def dtype_of(self, name: str) -> torch.dtype:
        if name.endswith("_scales"):
            return torch.float32
        return {
            "k": self.stored,
            "v": self.stored,
            "lse": lse_dtype(self.dtype),
            "bias": lse_dtype(self.dtype) if self.has_wide_bias else self.dtype,
            "scale": lse_dtype(self.dtype),
            "allow": torch.bool,
            "maxima": lse_dtype(self.dtype),
            **dict(self.id_types),
            **dict.fromkeys((*OFFSETS, "query_offsets", "key_offsets", "pages"), torch.int32),
            "sinks": torch.float32,
            "seed": torch.int64,
        }.get(primal(name), self.dtype)

    def _describe(self, name: str) -> TensorSpec:
        if name.startswith("capture"):
            return self.captures[int(name.removeprefix("capture"))]
        shape = [None if extent < 0 else extent for extent in self.shape_of(name, Extents())]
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

    def summarize(self) -> str:
        """For the log."""
        usual = "q", "k", "v", "out", "lse", "dout", "scale"
        features = [name for name, value in self.attributes._asdict().items() if value]
        features += [name for name in self.arguments if name not in usual]
        features += ["functions"] * bool(self.regions) + ["a mesh"] * bool(self.sharding)
        kind = "attention's gradients" if "dout" in self.arguments else "attention"
        heads = f"{self.heads}/{self.kv_heads} heads of {self.head_size}"
        return f"{kind} ({', '.join([str(self.dtype).removeprefix('torch.'), heads, *features])})"

    def write_program(self) -> str:
        strategies = enumerate(self.sharding.strategies if self.sharding else ())
        return write_attention(
            tensors={
                n: self._describe(n)
                for n in map(primal, (*self.arguments, "v", "out", "lse", *self.results))
            },
            arguments=self.arguments,
            results=self.results,
            attributes=self.attributes._replace(
                strategies=[(name_axis(axis), strategy) for axis, strategy in strategies]
            ),
            mesh=spell_mesh(self.sharding.sizes) if self.sharding else "",
            captures=[name for name in self.arguments if name.startswith("capture")],
            regions=self.regions,
        )
