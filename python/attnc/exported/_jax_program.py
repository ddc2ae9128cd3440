"""A function that JAX has lowered to StableHLO."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._program import compile
from ._program import ExportedProgram


def _to_host(value: Any, declared: Any, name: str) -> Any:
    """The IR has no unsigned types, so those travel as their bits."""
    if jnp.issubdtype(declared.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    else:
        # As under jit, a Python number takes the declared type, and 64 bits may become 32.
        is_number = isinstance(value, bool | int | float)
        value = np.asarray(value, declared.dtype if is_number else None)
        dtype = jax.dtypes.canonicalize_dtype(value.dtype)
        if (value.shape, dtype) != (declared.shape, declared.dtype):
            raise TypeError(
                f"{name} was lowered as {declared.dtype}{list(declared.shape)}, "
                f"but is {dtype}{list(value.shape)}"
            )
        value = value.astype(dtype, copy=False)
    array = np.asarray(value)
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array


def _to_jax(array: Any, declared: Any) -> Any:
    if jnp.issubdtype(declared.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(array.view(np.uint32), dtype=declared.dtype)
    return jax.device_put(array.view(declared.dtype))


class JaxProgram(ExportedProgram):
    def __init__(self, lowered: Any, target: str | Sequence[str] | None) -> None:
        if not isinstance(lowered, jax.stages.Lowered):
            raise TypeError(
                f"from_jax takes jax.jit(f).lower(...), but got a {type(lowered).__name__}"
            )
        super().__init__(compile(lowered.as_text(debug_info=True), target=target))
        self._arguments, self._in_tree = jax.tree.flatten_with_path(lowered.args_info)
        self._results, self._out_tree = jax.tree.flatten(lowered.out_info)
        # JAX leaves out the arguments that nothing uses, and has no public list of them.
        self._used = sorted(lowered._lowering.compile_args["kept_var_idx"])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tree: Any
        values, tree = jax.tree.flatten((args, kwargs))
        if tree != self._in_tree:
            raise TypeError(f"the arguments were lowered as {self._in_tree}, but are {tree}")
        arrays = []
        for index in self._used:
            path, declared = self._arguments[index]
            name = f"argument {jax.tree_util.keystr(path[1:])}"
            arrays.append(_to_host(values[index], declared, name))
        results = self._function(*arrays)
        results = results if isinstance(results, tuple) else (results,)
        return jax.tree.unflatten(self._out_tree, map(_to_jax, results, self._results))
