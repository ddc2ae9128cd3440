"""All that follows from a call's shapes and types, worked out and checked once for each."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import torch

from .._compiler import Source
from .._errors import WRITTEN_PROGRAM
from .._library import Entry, Library, Shape
from .._writer import IDS, OFFSETS, Attributes
from ._peers import find_peers
from ._sharding import decode
from ._signature import Extents, Signature, describe_open

Layout = tuple[torch.Size, torch.dtype, torch.device]

_USERS_NAMES = {
    "q": "query",
    "k": "key",
    "v": "value",
    "bias": "attn_mask",
    "allow": "attn_mask",
    "query_ids": "documents",
    "key_ids": "documents",
}


class PreparedCall(NamedTuple):
    entry: Entry
    # Without the offsets of documents, so that it serves all of their number.
    extents: Shape
    # The name of the mesh, if there is one.
    mesh: str | None


@functools.cache
def compile_main(program: str, target: str, title: str) -> Entry:
    source = Source(program.encode(), WRITTEN_PROGRAM, title=title)
    return Library(source.compile(target)).entries["main"]


@functools.cache
def _compile(signature: Signature, device_type: str) -> Entry:
    return compile_main(signature.write_program(), device_type, signature.summarize())


@functools.lru_cache(maxsize=1024)
def prepare_call(
    arguments: tuple[str, ...],
    results: tuple[str, ...],
    layouts: tuple[Layout, ...],
    attributes: Attributes,
    sharding_text: str,
    whole: Shape,
    value_size: int,
    regions: str,
    has_table: bool,
    list_heads: int,
    target: str,
) -> PreparedCall:
    """`layouts` describe the arguments. `sharding_text` and `whole` are the op's."""
    tensors = dict(zip(arguments, layouts, strict=True))
    sharding = decode(sharding_text) if sharding_text else None
    (q, dtype, device), (k, stored, _) = layouts[:2]
    if not whole:
        mask = tensors.get("bias", tensors.get("allow", [()]))[0]
        whole = q[0], q[1], k[1], q[2], k[2], *mask
    batch, heads, kv_heads, queries, keys, *mask_shape = whole
    scores = batch, heads, queries, keys
    broadcast = tuple(n == 1 != full for n, full in zip(mask_shape, scores, strict=False))
    sizes = heads, kv_heads, q[3], value_size
    masks = broadcast, "bias" in tensors and tensors["bias"][1] != dtype
    captures = {name: tensors.pop(name) for name in arguments if name.startswith("capture")}
    signature = Signature(
        dtype,
        *sizes,
        *masks,
        attributes,
        sharding,
        arguments,
        results,
        stored,
        page_size=(keys if has_table else -1) if "pages" in tensors else None,
        list_heads=list_heads,
        id_types=tuple((name, tensors[name][1]) for name in IDS if name in tensors),
        regions=regions,
        captures=tuple(describe_open(*layout[:2]) for layout in captures.values()),
    )
    for _, _, place in captures.values():
        if place != device:
            raise RuntimeError(f"the query is on {device}, but a captured tensor is on {place}")
    entry = _compile(signature, target)

    offsets = 0 if entry.documents is None else layouts[entry.documents][0].numel()
    sequences = tensors["query_offsets"][0].numel() - 1 if "query_offsets" in tensors else batch
    width = tensors["pages"][0][-1] if "pages" in tensors else 0
    entries = tensors["key_blocks"][0][-1] if list_heads else 0
    given = Extents(batch, queries, keys, offsets, sequences, k[0], width, entries)
    shapes = [
        tuple(captures[name][0]) if name in captures else signature.shape_of(name, given)
        for name in arguments
    ]
    extents, where = entry.extents(shapes), ""
    if sharding:
        rank = find_peers(sharding.mesh).rank
        # Documents decide which positions a rank has, and not how many.
        anywhere = extents + (0,) * offsets
        shapes = [entry.part(tensor, anywhere, rank).shape for tensor in range(len(arguments))]
        where = f" on rank {rank} of the mesh, for {queries} queries and {keys} keys in all"
    _check(signature, tensors, dict(zip(arguments, shapes, strict=True)), where)
    return PreparedCall(entry, extents, sharding.mesh if sharding else None)


def _check(
    signature: Signature, tensors: Mapping[str, Layout], shapes: Mapping[str, Shape], where: str
) -> None:
    """The runtime sees only addresses, so this is all that keeps it inside the tensors."""
    for name, (shape, dtype, device) in tensors.items():
        place = torch.device("cpu") if name in OFFSETS else tensors["q"][2]
        expected = shapes[name], signature.dtype_of(name), place
        for found, wanted in zip((tuple(shape), dtype, device), expected, strict=True):
            if found != wanted:
                called = _USERS_NAMES.get(name, name)
                raise RuntimeError(f"expected {wanted} for {called}{where}, but got {found}")
