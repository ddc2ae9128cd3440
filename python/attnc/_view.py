"""Strided memory on the host or on a GPU."""

import functools
import math
import threading
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native as native
from ._context import Context, release_with
from ._library import Shape


@dataclass(frozen=True, eq=False)
class View:
    address: int
    shape: Shape
    # In elements.
    strides: Shape
    dtype: np.dtype[Any]
    # None for the host.
    gpu: int | None
    is_writable: bool
    # Keeps the memory alive.
    owner: object = field(repr=False)

    @staticmethod
    def of(array: NDArray[Any]) -> "View":
        if any(stride % array.itemsize for stride in array.strides):
            # A field of a record. Writing to this copy would be in vain.
            array = array.copy()
            array.flags.writeable = False
        strides = tuple([stride // array.itemsize for stride in array.strides])
        is_writable = array.flags.writeable
        return View(array.ctypes.data, array.shape, strides, array.dtype, None, is_writable, array)

    def as_array(self) -> NDArray[Any]:
        """Shares the memory. The elements of a GPU's view must not be touched."""
        size = self.dtype.itemsize
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        interface = {
            "version": 3,
            "data": (self.address, not self.is_writable),
            "shape": self.shape,
            "strides": tuple([stride * size for stride in self.strides]),
            "typestr": f"=u{size}",
        }
        array = np.asarray(SimpleNamespace(__array_interface__=interface, view=self))
        return array.view(self.dtype)

    @functools.cached_property
    def bounds(self) -> tuple[int, int]:
        """Addresses between which all of its bytes lie."""
        size = self.dtype.itemsize
        spans = [(n - 1) * step * size for n, step in zip(self.shape, self.strides, strict=True)]
        below, above = sum(x for x in spans if x < 0), sum(x for x in spans if x > 0)
        return self.address + below, self.address + above + size

    def overlaps(self, other: "View") -> bool:
        return self.gpu == other.gpu and np.shares_memory(self.as_array(), other.as_array())

    def to_host(self) -> NDArray[Any]:
        """A GPU's view must be dense."""
        if self.gpu is None:
            return self.as_array()
        array = np.empty(self.shape, self.dtype)
        _transfer("attn_memory_download", self.gpu, array.ctypes.data, self.address, array.nbytes)
        return array


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def allocate(shape: Shape, dtype: np.dtype[Any], gpu: int | None) -> View:
    if gpu is None:
        return View.of(np.empty(shape, dtype))
    size = c_size_t(math.prod(shape) * dtype.itemsize)
    with _memory_lock:
        context = _memory_context(gpu).handle
        data = native.ask(c_void_p, "attn_memory_allocate", context, size)
    view = View(data.value or 0, shape, dense_strides(shape), dtype, gpu, True, None)
    release_with(view, "attn_memory_free", context, data)
    return view


def upload(array: NDArray[Any], gpu: int) -> View:
    view, dense = allocate(array.shape, array.dtype, gpu), np.ascontiguousarray(array)
    _transfer("attn_memory_upload", gpu, view.address, dense.ctypes.data, dense.nbytes)
    return view


_memory_lock = threading.RLock()


@functools.cache
def _memory_context(gpu: int) -> Context:
    """Memory has contexts of its own, since those of calls are replaced after a failure."""
    return Context(gpu)


def _transfer(function: str, gpu: int, destination: int, source: int, size: int) -> None:
    with _memory_lock:
        arguments = c_void_p(destination), c_void_p(source), c_size_t(size)
        native.check(getattr(native.runtime(), function)(_memory_context(gpu).handle, *arguments))
