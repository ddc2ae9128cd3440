"""Runs a prepared call on PyTorch's tensors, with its current stream and its allocator."""

import os
from collections import defaultdict
from collections.abc import Sequence

import torch

from .._context import Context
from .._native import LEGACY_STREAM
from ._peers import find_peers
from ._prepared import PreparedCall

_WORKSPACE_ALIGNMENT = 256

# By GPU and number of threads. They belong to the process and not to a thread: a GPU's kernels are
# unloaded with its last context, and a CUDA graph may outlive the thread that captured it.
_idle_contexts: dict[tuple[int, int], list[Context]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle_contexts.clear)


def list_strides(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [stride for tensor in tensors for stride in tensor.stride()]


def launch(prepared: PreparedCall, tensors: Sequence[torch.Tensor]) -> None:
    """`tensors` are the arguments, then the results."""
    if prepared.mesh is None:
        launch_alone(prepared, tensors, list_strides(tensors))
        return
    peers = find_peers(prepared.mesh)
    with peers.lock:
        _call(
            peers.begin_call(tensors[0].device, prepared.entry),
            prepared,
            tensors,
            list_strides(tensors),
        )


def launch_alone(
    prepared: PreparedCall, tensors: Sequence[torch.Tensor], strides: list[int]
) -> None:
    gpu = tensors[0].get_device()
    threads = torch.get_num_threads() if gpu < 0 else 0
    idle = _idle_contexts[gpu, threads]
    try:
        context = idle.pop()
    except IndexError:
        context = Context(None if gpu < 0 else gpu, threads=threads, stream=LEGACY_STREAM)
    try:
        _call(context, prepared, tensors, strides)
    finally:
        idle.append(context)


def _call(
    context: Context, prepared: PreparedCall, tensors: Sequence[torch.Tensor], strides: list[int]
) -> None:
    entry, extents, _ = prepared
    if entry.documents is not None:
        extents += tuple(tensors[entry.documents].tolist())
    frame, first = context.frame(entry, len(extents)), tensors[0]
    frame.fill(extents, [tensor.data_ptr() for tensor in tensors], strides)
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
