"""How the tensors of one call are split, in a form that an op can take as a string."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch.distributed.device_mesh import DeviceMesh

from ._peers import register_mesh

BATCH, HEADS, SEQUENCE = 0, 1, 2
STRATEGIES = "auto", "all_gather", "ring", "all_to_all", "split_kv"

Strategy = str | Mapping[str, str]
# For each axis of the mesh, the dimension that it splits, if any.
Dims = Sequence[int | None]


def spell_layout(layout: str) -> str:
    """Returns what follows the axes in a sharding."""
    forms = r"contiguous|zigzag|balanced|striped( [0-9]+)?|weights \[[0-9]+(, ?[0-9]+)*\]"
    if not isinstance(layout, str) or not re.fullmatch(forms, layout):
        raise ValueError(
            f"layout is {layout!r}, but must be like 'contiguous', 'zigzag', 'striped', "
            "'striped 64', 'weights [3, 1]' or 'balanced'"
        )
    return "" if layout == "contiguous" else f" {layout}"


def name_axis(axis: int) -> str:
    """Axes are named by their number, since PyTorch's names may be any text."""
    return f"axis{axis}"


def spell_mesh(sizes: Sequence[int]) -> str:
    axes = ", ".join(f"{name_axis(axis)} = {size}" for axis, size in enumerate(sizes))
    return f"attn.mesh @mesh <{axes}>"


def spell_sharding(dims: Dims, dim_count: int, layout: str, sequence_dim: int) -> str:
    def spell(dim: int) -> str:
        axes = ", ".join(name_axis(axis) for axis, split in enumerate(dims) if split == dim)
        return f"{{{axes}}}" + (spell_layout(layout) if axes and dim == sequence_dim else "")

    return f"<@mesh, [{', '.join(map(spell, range(dim_count)))}]>"


def check_strategy(strategy: Strategy) -> None:
    for name in [strategy] if isinstance(strategy, str) else strategy.values():
        if name not in STRATEGIES:
            raise ValueError(f"strategy is {name!r}, but must be one of {STRATEGIES}")


def by_axis(values: Strategy, mesh: DeviceMesh, default: str) -> list[str]:
    """Spreads one value, or values by the names of axes, over a mesh."""
    if isinstance(values, str):
        return [values] * mesh.ndim
    names = mesh.mesh_dim_names or ()
    if unknown := [name for name in values if name not in names]:
        raise ValueError(f"the mesh has no dimension {unknown[0]!r}; its names are {names}")
    return [values.get(name, default) for name in names] or [default] * mesh.ndim


@dataclass(frozen=True, eq=False)
class Sharding:
    mesh: str
    sizes: Sequence[int]
    # By the name of each argument of the forward pass.
    stored: Mapping[str, Dims]
    stored_layout: str
    # How the queries are split during the call, if not as they are stored.
    working: Dims | None
    working_layout: str
    strategies: Sequence[str]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def encode(
    mesh: DeviceMesh,
    stored: Mapping[str, Dims],
    stored_layout: str,
    working: Dims | None,
    working_layout: str,
    strategy: Strategy,
) -> str:
    spell_layout(stored_layout)
    strategies = by_axis(strategy, mesh, "auto")
    splits = dict(stored), stored_layout, working, working_layout
    return json.dumps([register_mesh(mesh), mesh.shape, *splits, strategies])


@functools.cache
def decode(text: str) -> Sharding:
    return Sharding(*json.loads(text))


def find_sharding(arguments: Sequence[object]) -> str:
    """Returns the one string among an op's arguments. It is empty for a call without a mesh."""
    return next((each for each in arguments if isinstance(each, str)), "")
