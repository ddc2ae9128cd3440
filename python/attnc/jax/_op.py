"""Attention on `[B, H, S, D]` arrays as an op of JAX, with its gradient."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array
from jax.sharding import PartitionSpec

from .._writer import DIFFERENTIABLE, Attributes
from ._partitioning import partition
from ._signature import Signature

Tensors = dict[str, Array]


@functools.lru_cache(maxsize=1024)
def _define(signature: Signature) -> Any:
    """XLA runs the decomposition of a composite, and `attnc.from_jax` takes its source."""
    partitioned = partition(signature)

    def attention(*arguments: Array, **_: str) -> Any:
        return partitioned(*arguments)

    composite = jax.lax.composite(attention, name="attnc.attention")
    source = {"attnc.source": signature.write_program()}
    return jax.jit(jax.custom_batching.sequential_vmap(lambda *x: composite(*x, **source)))


def _call(attributes: Attributes, tensors: Tensors, results: Sequence[str]) -> Tensors:
    signature = Signature.of(attributes, tensors, results)
    run = _define(signature)
    shardings = {name: jax.typeof(x).sharding for name, x in tensors.items()}
    if explicit := next((each for each in shardings.values() if each.mesh.explicit_axes), None):
        # The results' types must say how they are split, and only then may the op choose.
        rows = explicit.update(spec=PartitionSpec(*shardings["q"].spec[:3]))
        wanted = tuple(
            explicit.update(spec=shardings[name[1:]].spec) if name.startswith("d") else rows
            for name in results
        )
        run = jax.sharding.auto_axes(run, out_sharding=wanted)
    return dict(zip(results, run(*(tensors[name] for name in signature.arguments)), strict=True))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def attend(attributes: Attributes, tensors: Tensors) -> tuple[Array, Array]:
    """Returns `out`, and an `lse` without a gradient. The tensors are named as in `_writer`."""
    results = _call(attributes, tensors, ("out", "lse"))
    return results["out"], results["lse"]


def _forward(attributes: Attributes, primals: dict[str, Any]) -> tuple[Any, Any]:
    tensors = {name: primal.value for name, primal in primals.items()}
    out, lse = attend(attributes, tensors)
    # Only its keys matter: a gradient that is not wanted costs nothing.
    wanted = {name: None for name in DIFFERENTIABLE if name in primals and primals[name].perturbed}
    return (out, lse), (tensors, out, lse, wanted)


def _backward(attributes: Attributes, saved: Any, incoming: Any) -> tuple[dict[str, Any]]:
    tensors, out, lse, wanted = saved
    gradients = {}
    if wanted and not isinstance(incoming[0], jax.custom_derivatives.SymbolicZero):
        operands = {**tensors, "out": out, "lse": lse, "dout": incoming[0]}
        gradients = _call(attributes, operands, [f"d{name}" for name in wanted])
    return ({name: gradients.get(f"d{name}") for name in tensors},)


attend.defvjp(_forward, _backward, symbolic_zeros=True)
