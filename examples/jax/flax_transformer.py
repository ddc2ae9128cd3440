"""A Flax transformer's loss and gradients on tp=2 x cp=2, by both routes into attnc.

Under jit, attnc.jax runs the attention and XLA the rest. attnc.from_jax compiles all of the step.
"""

import sys
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import attnc

VOCABULARY, WIDTH, HEADS, GROUPS, HEAD_SIZE = 96, 64, 4, 2, 16


class Transformer(nn.Module):
    attend: Callable[..., jax.Array]

    @nn.compact
    def __call__(self, ids: jax.Array) -> Any:
        x = (embedding := nn.Embed(VOCABULARY, WIDTH))(ids)
        for layer in range(2):
            y = nn.LayerNorm()(x)
            q, k, v = (
                nn.DenseGeneral((heads, HEAD_SIZE), name=f"{name}{layer}")(y)
                for name, heads in (("q", HEADS), ("k", GROUPS), ("v", GROUPS))
            )
            x += nn.DenseGeneral(WIDTH, axis=(-2, -1))(self.attend(q, k, v, is_causal=True))
            x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH, name=f"up{layer}")(nn.RMSNorm()(x))))
        return embedding.attend(x)


def define_step(attend: Callable[..., jax.Array]) -> Any:
    def find_loss(weights: Any, ids: jax.Array, labels: jax.Array) -> jax.Array:
        logits: Any = Transformer(attend).apply(weights, ids)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()

    return jax.value_and_grad(find_loss)


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 4)
    mesh = jax.make_mesh((2, 2), ("tp", "cp"), (AxisType.Auto,) * 2, devices=jax.devices("cpu"))
    ids, labels = jax.random.randint(jax.random.key(0), (2, 2, 128), 0, VOCABULARY)
    weights = Transformer(jax.nn.dot_product_attention).init(jax.random.key(1), ids)

    def split(path: Any, _: Any) -> NamedSharding:
        layer, name = (key.key for key in path[-2:])
        is_split = name == "kernel" and layer.startswith(("q", "k", "v", "up"))
        return NamedSharding(mesh, PartitionSpec(None, "tp") if is_split else PartitionSpec())

    tokens = NamedSharding(mesh, PartitionSpec(None, "cp"))
    shardings = jax.tree.map_with_path(split, weights), tokens, tokens
    plain = jax.jit(define_step(jax.nn.dot_product_attention), in_shardings=shardings)
    routes: dict[str, Any] = {
        "attnc.jax": jax.jit(define_step(attnc.jax.dot_product_attention), in_shardings=shardings),
        "attnc.from_jax": (program := attnc.from_jax(plain.lower(weights, ids, labels))),
    }
    expected = plain(weights, ids, labels)
    print(f"JAX: the loss is {expected[0]:.5f}")
    for name, step in routes.items():
        actual = step(weights, ids, labels)
        errors = jax.tree.map(
            lambda x, y: abs(x.__array__() - y.__array__()).max(), actual, expected
        )
        error = max(jax.tree.leaves(errors))
        print(
            f"{name}: the loss is {actual[0]:.5f}, and no gradient is off by more than {error:.0e}"
        )
        if not error < 1e-5:
            sys.exit("error: the results differ from JAX's")
    backward = program.source.count("attn.sdpa_backward")
    print(
        f"It has {backward} backward ops, and the collectives {program.statistics[0].collectives}"
    )


if __name__ == "__main__":
    main()
