"""Runs a plan on PyTorch's tensors, with its current stream and its allocator."""

import os
import threading
from collections.abc import Sequence

import torch

from .._context import Context
from .._native import LEGACY_STREAM
from ._peers import find_peers
from ._plan import Plan

_WORKSPACE_ALIGNMENT = 256


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.on_gpu: dict[int, Context] = {}
        self.on_cpu: tuple[int, Context] | None = None


_contexts = _Contexts()
os.register_at_fork(after_in_child=lambda: setattr(_contexts, "on_cpu", None))


def _own_context(gpu: int) -> Context:
    if gpu >= 0:
        if gpu not in _contexts.on_gpu:
            _contexts.on_gpu[gpu] = Context(gpu, stream=LEGACY_STREAM)
        return _contexts.on_gpu[gpu]
    threads, known = torch.get_num_threads(), _contexts.on_cpu
    if known is None or known[0] != threads:
        known = _contexts.on_cpu = threads, Context(None, threads=threads)
    return known[1]


def list_strides(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [stride for tensor in tensors for stride in tensor.stride()]


def launch(plan: Plan, tensors: Sequence[torch.Tensor]) -> None:
    """`tensors` are the arguments, then the results."""
    if plan.mesh is None:
        launch_alone(plan, tensors, list_strides(tensors))
        return
    peers = find_peers(plan.mesh)
    with peers.lock:
        _call(peers.context(tensors[0].device), plan, tensors, list_strides(tensors))


def launch_alone(plan: Plan, tensors: Sequence[torch.Tensor], strides: list[int]) -> None:
    _call(_own_context(tensors[0].get_device()), plan, tensors, strides)


def _call(
    context: Context, plan: Plan, tensors: Sequence[torch.Tensor], strides: list[int]
) -> None:
    frame, first = context.frame(plan.entry), tensors[0]
    frame.fill(plan.extents, [tensor.data_ptr() for tensor in tensors], strides)
    address, size = 0, frame.workspace_bytes()
    if size:
        workspace = first.new_empty(size + _WORKSPACE_ALIGNMENT, dtype=torch.uint8)
        address = workspace.data_ptr()
        address += -address % _WORKSPACE_ALIGNMENT
    stream = 0
    if first.is_cuda:
        # torch.cuda.current_stream takes several microseconds to wrap this in an object.
        stream = torch._C._cuda_getCurrentRawStream(first.get_device()) or LEGACY_STREAM
    frame.call_with(stream, address, size)
