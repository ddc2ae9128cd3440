"""How a call follows the shardings of its arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ._launch import launch
from ._signature import BROADCAST, Signature, Tensor

Axes = tuple[str, ...]


def _list_axes(array: Any) -> list[Axes]:
    spec = tuple(getattr(array.sharding, "spec", ()))
    entries = (*spec, *[None] * (array.ndim - len(spec)))
    return [(each,) if isinstance(each, str) else each or () for each in entries]


class _Plan:
    """Q says how the work is split. Where ranks need nothing of each other, as along the batch,
    XLA's parts are whole calls. The other axes are the mesh of our program."""

    def __init__(self, signature: Signature, mesh: Mesh, arrays: Sequence[Any]) -> None:
        self.signature, self.mesh = signature, mesh
        given = dict(zip(signature.arguments, map(_list_axes, arrays), strict=True))
        _, groups, keys, _ = arrays[signature.arguments.index("k")].shape
        batch, heads, queries, _ = given["q"]
        of_keys = tuple(axis for axis in given["k"][2] if axis not in batch + heads) or queries
        self.axes = {
            "b": batch,
            "h": heads,
            "g": () if groups % self._count(heads) else heads,
            "q": queries,
            "k": () if keys % self._count(of_keys) else of_keys,
        }
        attributes, shared = signature.attributes, {*queries, *self.axes["k"]}
        # Dropout and dilation depend on the numbers that heads and entries have in the whole.
        if self.axes["g"] != heads or attributes.dropout or attributes.dilation:
            shared.update(heads)
        if attributes.dropout:
            shared.update(batch)
        self.own = [axis for axis in mesh.axis_names if axis in shared and mesh.shape[axis] > 1]

    def _count(self, axes: Sequence[str]) -> int:
        return math.prod(self.mesh.shape[axis] for axis in axes)

    def _split(self, tensor: Tensor) -> list[Axes]:
        return [self.axes.get(letter, ()) for letter in tensor.dims]

    def shard(self, tensors: Sequence[Tensor]) -> tuple[NamedSharding, ...]:
        specs = (PartitionSpec(*(axes or None for axes in self._split(x))) for x in tensors)
        return tuple(NamedSharding(self.mesh, spec) for spec in specs)

    def _list_teams(self) -> list[int]:
        """The ordinals of this process's devices: of one team after the other, by rank."""
        places = [self.mesh.axis_names.index(axis) for axis in self.own]
        devices = np.moveaxis(self.mesh.devices, places, range(-len(places), 0))
        ordinals: list[int] = []
        for team in devices.reshape(-1, self._count(self.own)):
            if len({device.process_index for device in team}) > 1:
                raise NotImplementedError(
                    f"attention exchanges data along {self.own}, which spans several processes"
                )
            if team[0].process_index == jax.process_index():
                ordinals += [device.local_hardware_id for device in team]
        return ordinals

    def _spell(self, tensor: Tensor) -> str:
        names = (
            ", ".join(f"axis{self.own.index(axis)}" for axis in axes if axis in self.own)
            for axes in self._split(tensor)
        )
        return f"<@mesh, [{', '.join(f'{{{each}}}' for each in names)}]>"

    def _narrow(self, tensor: Tensor) -> Tensor:
        """The part of it that one team has."""
        parts = (
            self._count([a for a in axes if a not in self.own]) for axes in self._split(tensor)
        )
        shape = (n and n // count for n, count in zip(tensor.shape, parts, strict=True))
        return tensor._replace(shape=tuple(shape))

    def run(self, *arrays: jax.Array) -> tuple[jax.Array, ...]:
        attributes, operands, results = self.signature
        team = Signature(attributes, *(tuple(map(self._narrow, x)) for x in (operands, results)))
        if self.own:
            sizes = (f"axis{at} = {self.mesh.shape[axis]}" for at, axis in enumerate(self.own))
            shardings = {x.name: self._spell(x) for x in (*operands, *results)}
            shapes: list[Any] = [
                s.shard_shape(tuple(n or 0 for n in x.shape))
                for s, x in zip(self.shard(results), results, strict=True)
            ]
            source = team.write_program(f"attn.mesh @mesh <{', '.join(sizes)}>", shardings)
            parts = launch(team, arrays, source, shapes, self._list_teams())
        else:
            parts = launch(team, arrays)
        return tuple(map(self._add_across_teams, results, parts))

    def _add_across_teams(self, result: Tensor, part: jax.Array) -> jax.Array:
        """Each team has a term of the gradient of what they share, such as a bias."""
        covered = {*self.own, *(axis for axes in self._split(result) for axis in axes)}
        axes = tuple(axis for axis in self.axes["b"] + self.axes["h"] if axis not in covered)
        wide = jnp.promote_types(part.dtype, jnp.float32)
        return jax.lax.psum(part.astype(wide), axes).astype(part.dtype) if axes else part


def _write_rule(signature: Signature) -> tuple[str, dict[str, int]]:
    """Returns Shardy's rule, and the sizes of the factors that it cannot infer."""
    q, k = signature.find("q").shape, signature.find("k").shape
    group = (q[1] or 1) // (k[1] or 1)
    factors = {"h": "g" if group == 1 else "h" if k[1] == 1 else "(g r)"}
    factors["k"] = "q" if q[2] == k[2] else "k"

    def spell(dims: str) -> str:
        return " ".join(
            f"one{at}" if x == BROADCAST else factors.get(x, x) for at, x in enumerate(dims)
        )

    sides = signature.operands, signature.results
    rule = " -> ".join(", ".join(spell(tensor.dims) for tensor in side) for side in sides)
    return rule, {"r": group} if "(" in rule else {}


def partition(signature: Signature) -> Callable[..., Any]:
    def run_whole(*arrays: jax.Array) -> tuple[jax.Array, ...]:
        return launch(signature, arrays)

    def follow(mesh: Mesh, arrays: Sequence[Any], results: Sequence[Any]) -> Any:
        if mesh.empty:
            return mesh, run_whole, *(tuple(x.sharding for x in each) for each in (results, arrays))
        plan = _Plan(signature, mesh, arrays)
        return mesh, plan.run, plan.shard(signature.results), plan.shard(signature.operands)

    op: Any = custom_partitioning(run_whole)
    rule, sizes = _write_rule(signature)
    op.def_partition(follow, sharding_rule=rule, **sizes)
    return op  # type: ignore[no-any-return]
