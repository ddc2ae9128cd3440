"""Tensors as the ranks of one process hold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._library import Part, Shape
from ._team import Devices
from ._view import View, allocate, upload

# The mesh and the sharding, which with the shape decide who holds what.
Layout = tuple[tuple[tuple[str, int], ...], str]


class SplitArray:
    """A tensor whose parts stay on the ranks' devices between calls. See `Function.split`."""

    def __init__(self, layout: Layout, parts: Sequence[Part], views: Sequence[View]) -> None:
        self.shape: Shape = parts[0].whole_shape
        self.dtype: np.dtype[Any] = views[0].dtype
        self._layout, self._parts, self._views = layout, parts, views
        self._devices: Devices = tuple(view.gpu for view in views)

    def __repr__(self) -> str:
        return f"SplitArray(shape={self.shape}, dtype={self.dtype}, sharding={self._layout[1]!r})"

    def part(self, rank: int) -> NDArray[Any]:
        """Returns what a rank holds: its own memory on the CPU, and a copy from a GPU."""
        return self._views[rank].to_host()

    def positions(self, rank: int) -> tuple[NDArray[np.int64], ...]:
        """Returns the global positions of a rank's part along each dimension."""
        return tuple(each.to_array() for each in self._parts[rank].positions)

    def join(self) -> NDArray[Any]:
        """Returns a copy of the whole tensor."""
        whole = np.empty(self.shape, self.dtype)
        self._join_into(whole)
        return whole

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a SplitArray cannot be joined without a copy")
        return np.asarray(self.join(), dtype)

    def _lies_in(self, whole: NDArray[Any]) -> bool:
        """Whether no part is a copy, so that the ranks see every write to `whole`."""
        return all(
            0 in view.shape or (view.gpu is None and np.may_share_memory(view.as_array(), whole))
            for view in self._views
        )

    def _join_into(self, whole: NDArray[Any]) -> None:
        # Of the ranks that hold the same part, one is read.
        for part, view in dict(zip(self._parts, self._views, strict=True)).items():
            if not part.is_empty:
                whole[part.index] = view.to_host()


def allocate_parts(parts: Sequence[Part], dtype: np.dtype[Any], devices: Devices) -> list[View]:
    return [allocate(part.shape, dtype, gpu) for part, gpu in zip(parts, devices, strict=True)]


def scatter(whole: NDArray[Any], parts: Sequence[Part], devices: Devices, copy: bool) -> list[View]:
    """Unless `copy` is set, a part that is one block of host memory stays where it is."""

    def place(part: Part, gpu: int | None) -> View:
        if part.is_empty:
            return allocate(part.shape, whole.dtype, gpu)
        if gpu is not None:
            return upload(whole[part.index], gpu)
        return View.of(whole[part.index].copy() if copy else whole[part.index])

    return [place(part, gpu) for part, gpu in zip(parts, devices, strict=True)]
