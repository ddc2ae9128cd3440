"""Four CPU devices for JAX, and comparisons of its trees."""

import numpy as np
import pytest

jax = pytest.importorskip("jax")
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)


def split(*spec, kind="Auto", **axes):
    axes = axes or {"tp": 2, "cp": 2}
    kinds = (getattr(jax.sharding.AxisType, kind),) * len(axes)
    mesh = jax.make_mesh(tuple(axes.values()), tuple(axes), axis_types=kinds)
    return jax.NamedSharding(mesh, jax.P(*spec))


def draw(*shapes, dtype="float32"):
    random = np.random.default_rng(0)
    return [jax.numpy.asarray(random.standard_normal(shape), dtype) for shape in shapes]


def with_gradients(function, count=3):
    """The result, and the gradients of a loss by the first `count` arguments."""

    def find_loss(*arguments):
        result = function(*arguments)
        return jax.numpy.sin(result.astype("float32")).sum(), result

    return jax.grad(find_loss, tuple(range(count)), has_aux=True)


def assert_close(actual, expected, tolerance=1e-5):
    """The tolerance is relative to the largest element of all."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    pairs = list(zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True))
    largest = max(np.abs(np.asarray(y, np.float64)).max(initial=0) for _, y in pairs)
    for x, y in pairs:
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        wide = np.asarray(x, np.float64), np.asarray(y, np.float64)
        np.testing.assert_allclose(*wide, rtol=0, atol=tolerance * largest, equal_nan=False)
