"""Calls a compiled program through XLA's foreign function interface. See runtime/xla."""

import ctypes
import functools
import itertools
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from .._compiler import Source
from .._errors import WRITTEN_PROGRAM, Error
from .._paths import prefix
from .._view import dense_strides
from .._writer import primal
from ._signature import Signature, Tensor

_TARGET = "attnc"
# JAX holds these with the heads inside the rows. XLA cancels the two transposes.
_SWAPPED = "q", "k", "v", "out"
_sites = itertools.count()


@functools.cache
def _register() -> None:
    try:
        handlers = ctypes.CDLL(str(prefix() / "lib/libattn_xla.so"))
    except OSError as error:
        raise Error(f"attnc was built without jaxlib's headers: {error}") from None
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handlers.attn_xla_cpu), platform="cpu")
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handlers.attn_xla_cuda), platform="CUDA")


def _swap(tensor: Tensor, numbers: Sequence[int]) -> list[int]:
    order = (0, 2, 1, 3) if primal(tensor.name) in _SWAPPED else range(len(numbers))
    return [numbers[dim] for dim in order]


def _transpose(tensor: Tensor, array: Array) -> Array:
    return array.transpose(_swap(tensor, range(array.ndim)))


def _loosen(tensor: Tensor) -> Tensor:
    """One program serves all batch sizes and lengths."""
    shape = zip(tensor.dims, tensor.shape, strict=True)
    return tensor._replace(shape=tuple(None if letter in "bqka" else n for letter, n in shape))


def launch(
    signature: Signature,
    arrays: Sequence[Array],
    source: str = "",
    shapes: Sequence[Sequence[int]] = (),
    teams: Sequence[int] = (),
) -> tuple[Array, ...]:
    """Without `source`, a device works alone. Otherwise `shapes` are those of its results."""
    _register()
    attributes, operands, results = signature
    extents: list[int] = []
    if not source:
        loose = Signature(attributes, tuple(map(_loosen, operands)), tuple(map(_loosen, results)))
        source, shapes = loose.write_program(), [x.shape for x in results]  # type: ignore[misc]
        for tensor, array in zip(loose.operands, arrays, strict=True):
            extents += [n for n, own in zip(array.shape, tensor.shape, strict=True) if own is None]
    targets = "cpu" if jax.default_backend() == "cpu" else "cpu,cuda"
    library = Source(source.encode(), WRITTEN_PROGRAM, title="attention for JAX").compile(targets)

    tensors = *operands, *results
    stored = list(map(_swap, tensors, [*(array.shape for array in arrays), *shapes]))
    strides = [
        _swap(x, dense_strides(tuple(shape))) for x, shape in zip(tensors, stored, strict=True)
    ]
    types = [
        jax.ShapeDtypeStruct(shape, tensor.dtype)
        for tensor, shape in zip(results, stored[len(operands) :], strict=True)
    ]
    made = jax.ffi.ffi_call(_TARGET, types)(
        *map(_transpose, operands, arrays),
        library=str(library),
        extents=np.array(extents, np.int64),
        strides=np.array(list(itertools.chain(*strides)), np.int64),
        teams=np.array(teams, np.int64),
        site=np.int64(next(_sites)),
    )
    return tuple(map(_transpose, results, made))
