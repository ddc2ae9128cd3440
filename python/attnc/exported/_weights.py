"""Keeps a module's weights split over the ranks for as long as they do not change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from .._call import Operand
from .._function import Function
from .._split import SplitArray
from .._tensors import view_of


def _locate(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


class _WholeWeight:
    """A single rank uses it where it lies."""

    def __init__(self, tensor: Tensor, parts: Operand) -> None:
        self.parts, self._place = parts, _locate(tensor)

    def is_current(self, tensor: Tensor) -> bool:
        return self._place == _locate(tensor)

    def write_back(self, tensor: Tensor) -> None:
        pass


class _SplitWeight:
    def __init__(self, tensor: Tensor, parts: SplitArray, trust_versions: bool) -> None:
        self.parts = parts
        # It keeps the memory alive, so no other tensor gets that address.
        self._array = view_of(tensor.detach(), "a weight").as_array()
        # PyTorch counts no write through `.data` or NumPy, and none to an inference tensor.
        is_counted = trust_versions and not tensor.is_inference()
        self._is_hashed = not is_counted and not parts._lies_in(self._array)
        self._stamp = self._take_stamp(tensor)

    def _take_stamp(self, tensor: Tensor) -> tuple[Any, ...]:
        version = None if tensor.is_inference() else tensor._version
        digest = None
        if self._is_hashed:
            digest = xxhash.xxh3_128_digest(self._array.ravel("K").view(np.uint8).data)
        return _locate(tensor), version, digest

    def is_current(self, tensor: Tensor) -> bool:
        return self._stamp == self._take_stamp(tensor)

    def write_back(self, tensor: Tensor) -> None:
        self.parts._join_into(self._array)
        self._stamp = self._take_stamp(tensor)


class Weights:
    """They are the arguments of `function` from `first` on."""

    def __init__(self, function: Function, first: int, trust_versions: bool) -> None:
        self._function, self._first, self._trust_versions = function, first, trust_versions
        self._split: dict[int, _SplitWeight | _WholeWeight] = {}

    def call(self, tensors: Sequence[Tensor], written: Sequence[int]) -> list[Tensor]:
        """The last results are the `written` arguments, which are not returned."""
        split, self._split = self._split, {}
        split = {at: weight for at, weight in split.items() if weight.is_current(tensors[at])}
        arguments = [split[at].parts if at in split else x.detach() for at, x in enumerate(tensors)]
        call = self._function._start(arguments)
        for at in range(self._first, len(tensors)):
            if at in split:
                continue
            if call.devices != (call.gpu,):
                # On the CPU, a part that is one block of a weight needs no copy.
                call.operands[at] = parts = call.split(at, copy=at in written)
                split[at] = _SplitWeight(tensors[at], parts, self._trust_versions)
            # Borrowing the first tensor anew orders the call after PyTorch's stream.
            elif at > 0:
                split[at] = _WholeWeight(tensors[at], call.operands[at])
        results = self._function._finish(call)
        for at in written:
            if not tensors[at].is_inference():
                torch.autograd.graph.increment_version(tensors[at])
            if at in split:
                split[at].write_back(tensors[at])
        # A call that fails may have written to some parts, so none is kept then.
        self._split = split
        return [torch.as_tensor(each) for each in results[: len(results) - len(written)]]
