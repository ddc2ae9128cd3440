"""Keeps a module's weights split over the ranks for as long as they do not change."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._call import Operand
from .._function import Function
from .._split import SplitArray
from .._tensors import view_of

_SAMPLES = 64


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
    def __init__(self, tensor: Tensor, parts: SplitArray) -> None:
        self.parts = parts
        # It keeps the memory alive, so no other tensor gets that address.
        self._array = view_of(tensor.detach(), "a weight").as_array()
        self._stamp = self._take_stamp(tensor)

    def _take_stamp(self, tensor: Tensor) -> tuple[Any, ...]:
        """PyTorch does not count a change through `.data`, so some elements are compared too."""
        version = None if tensor.is_inference() else tensor._version
        samples = self._array.flat[:: self._array.size // _SAMPLES | 1].tobytes()
        return _locate(tensor), version, samples

    def is_current(self, tensor: Tensor) -> bool:
        return self._stamp == self._take_stamp(tensor)

    def write_back(self, tensor: Tensor) -> None:
        self.parts._join_into(self._array)
        self._stamp = self._take_stamp(tensor)


class Weights:
    """They are the arguments of `function` from `first` on."""

    def __init__(self, function: Function, first: int) -> None:
        self._function, self._first = function, first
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
                split[at] = _SplitWeight(tensors[at], call.split(at, copy=at in written))
                call.operands[at] = split[at].parts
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
