"""attnc.jax.dot_product_attention stands in for JAX's own, alone and on four devices."""

import re
from functools import partial

import numpy as np
import pytest

import attnc
from harness.jax_checks import assert_close, draw, jax, split, with_gradients

jnp = jax.numpy
ours, theirs = attnc.jax.dot_product_attention, jax.nn.dot_product_attention
QKV = (2, 16, 4, 8), (2, 16, 2, 8), (2, 16, 2, 8)
LENGTHS = np.int32([0, 9])

KEYWORDS = {
    "plain": {},
    "causal": {"is_causal": True, "scale": 0.7},
    "window": {"local_window_size": (3, 1)},
    "mask": {"mask": np.random.default_rng(0).random((2, 1, 16, 16)) < 0.1},
    "lengths": {"key_value_seq_lengths": LENGTHS, "query_seq_lengths": LENGTHS[::-1]},
}


def run(function, arrays, shardings=None):
    """Returns the results, and the collectives of XLA's that move arrays."""
    if shardings is not None:
        arrays = jax.device_put(arrays, shardings)
    compiled = jax.jit(with_gradients(function, len(arrays))).lower(*arrays).compile()
    moves = re.findall(r"(all-gather|all-to-all|collective-permute)\(", compiled.as_text())
    return compiled(*arrays), moves


@pytest.mark.parametrize("sharding", [None, (None, "cp", "tp")], ids=["alone", "split"])
@pytest.mark.parametrize("name", KEYWORDS)
def test_keywords_of_jax(name, sharding):
    arrays = draw(*QKV)
    actual, moves = run(partial(ours, **KEYWORDS[name]), arrays, sharding and split(*sharding))
    assert_close(actual, run(partial(theirs, **KEYWORDS[name]), arrays)[0])
    assert not moves


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("strategy", ["auto", "ring", "all_gather", "all_to_all", "split_kv"])
def test_a_split_sequence_runs_our_strategies(strategy, kind):
    arrays, sharding = draw(*QKV), split(None, "cp", kind=kind, cp=4)
    actual, moves = run(partial(ours, is_causal=True, strategy=strategy), arrays, sharding)
    assert_close(actual, run(partial(theirs, is_causal=True), arrays)[0])
    assert not moves
    assert all(x.sharding.is_equivalent_to(sharding, 4) for x in jax.tree.leaves(actual))


SPLITS = {
    "batch-and-heads": (QKV, ("cp", None, "tp"), ("cp", None, "tp")),
    "batch-and-sequence": (QKV, ("tp", "cp"), ("tp", "cp")),
    "fewer-groups-than-ranks": (QKV, (None, None, ("tp", "cp")), ()),
    "cache": (((2, 1, 4, 8), (2, 40, 1, 8), (2, 40, 1, 8)), (), (None, ("tp", "cp"))),
}


@pytest.mark.parametrize("name", SPLITS)
def test_splits_with_a_shared_bias(name):
    shapes, queries, keys = SPLITS[name]
    arrays = draw(*shapes, (1, 4, shapes[0][1], shapes[1][1]))
    shardings = [split(*queries), split(*keys), split(*keys), split()]
    assert_close(run(ours, arrays, shardings)[0], run(theirs, arrays)[0])


def test_our_variants():
    ids = np.int32([[0] * 7 + [1] * 9, [0] * 16])

    def reference(q, k, v, sinks):
        k, v = (jnp.repeat(x, 2, 2) for x in (k, v))
        scores = 2 * jnp.tanh(jnp.einsum("bihd,bjhd->bhij", q, k) / 8**0.5 / 2)
        weights = jnp.exp(scores) * (ids[:, None, :, None] == ids[:, None, None])
        weights /= weights.sum(-1, keepdims=True) + jnp.exp(sinks)[:, None, None]
        return jnp.einsum("bhij,bjhd->bihd", weights, v)

    def variant(q, k, v, sinks):
        return ours(q, k, v, softcap=2.0, sinks=sinks, documents=ids)

    arrays = draw(*QKV, 4)
    actual, _ = run(variant, arrays, [split("tp", "cp")] * 3 + [split()])
    assert_close(actual, run(reference, arrays)[0])


@pytest.mark.parametrize("name", ["dropout", "dilation"])
def test_what_depends_on_global_indices_does_not_on_the_split(name):
    keywords = {
        "dropout": {"dropout_rate": 0.5, "dropout_rng": jax.random.key(3)},
        "dilation": {"dilation": [(8, 1), (16, 4)]},
    }
    arrays, function = draw(*QKV), partial(ours, **keywords[name])
    alone, _ = run(function, arrays)
    assert_close(run(function, arrays, split("cp", None, "tp"))[0], alone)
    assert np.abs(alone[1] - ours(*arrays)).max() > 0.1


def test_habits():
    q, k, v = draw(*QKV, dtype="bfloat16")
    for call in [
        lambda f: f(q[0], k[0], v[0], return_residual=True),
        lambda f: jax.vmap(with_gradients(f), (0, None, None))(q, k[0], v[0]),
        lambda f: jax.jit(jax.grad(lambda s: f(q, k, v, scale=s).astype(float).mean() + s))(0.3),
        lambda f: with_gradients(jax.checkpoint(f), count=1)(q, k, v),
    ]:
        assert_close(call(ours), call(theirs), 2**-6)


def test_independent_calls_in_a_loop():
    def layers(attend, q, k, v):
        def layer(x, _):
            return attend(x, k, v) + attend(-x, v, k, is_causal=True), None

        return jax.lax.scan(layer, q, length=20)[0]

    arrays = draw(*QKV)
    actual, _ = run(partial(layers, ours), arrays, split(None, "cp", cp=4))
    assert_close(actual, run(partial(layers, theirs), arrays)[0], 1e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mask": np.ones((16, 16))}, "mask must be bool"),
        ({"bias": np.ones((3, 16, 16))}, "does not broadcast"),
        ({"strategy": "star"}, "strategy is 'star'"),
        ({"dropout_rate": 0.1}, "needs dropout_rng"),
        ({"local_window_size": -1}, "local_window_size"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        ours(*draw(*QKV), **keywords)
